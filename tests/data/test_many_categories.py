"""Columns with thousands of categories, and codes such as 01234."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from acme_ext import Dataset, load_dataset
from acme_ext.cli.main import main
from acme_ext.data import stream_dataset
from acme_ext.data.storage import stream
from acme_ext.errors import InputError, InputWarning

GOLDEN = Path(__file__).parents[1] / "golden" / "log_v3.parquet"


def decisions(**columns):
    log = pd.DataFrame(columns)
    return log.assign(action=log.index % 2, reward=1.0, terminated=True)


def areas(count, prefix="AB"):
    return decisions(obs_area=[f"{prefix}{row % count}" for row in range(2 * count)], obs_age=0.5)


def as_csv(log, folder):
    log.to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def names(data, observations=None):
    feature = data.schema.features[0]
    observations = data.observations if observations is None else observations
    positions = observations[:, 0] if feature.is_coded else observations[:, : feature.shape[0]].argmax(1)
    return [feature.categories[int(position)] for position in positions]


@pytest.mark.parametrize(("count", "width"), [(256, 257), (257, 1), (20_000, 1)])
def test_many_categories_take_one_column(tmp_path, count, width):
    log = areas(count)
    log = pd.concat([log, log[:1].assign(obs_area=None)], ignore_index=True)
    data = load_dataset(as_csv(log, tmp_path))
    assert [(each.is_coded, each.shape) for each in data.schema.features] == [(width == 1, (width,)), (False, (1,))]
    assert names(data) == log.obs_area.fillna("(blank)").tolist()


@pytest.mark.parametrize("form", ["${}.50", "{}%", "{}.5-", "{} kg", "1{:03d}-03-31"])
def test_many_amounts_or_dates_as_text_are_no_categories(form):
    with pytest.raises(InputError, match="'obs_x' holds amounts or dates as text"):
        load_dataset(decisions(obs_x=[form.format(row % 300) for row in range(600)]))


@pytest.mark.parametrize("form", ["1{:03d} AB", "01{:03d}-1234", "N{} 9GU", "E{}.9"])
def test_other_codes_with_digits_are_categories(form):
    cells = [form.format(row % 300) for row in range(600)]
    assert names(load_dataset(decisions(obs_x=cells))) == cells


def test_many_categories_in_a_dict_and_in_a_rebuilt_dataset():
    nested = load_dataset(decisions(obs=[{"area": area, "at": [1, 2]} for area in areas(300).obs_area]))
    assert nested.observations["area"].ravel().tolist() == [*range(300)] * 2
    data = load_dataset(areas(300))
    kept = ("observations", "actions", "rewards", "next_observations", "episode_lengths", "terminated", "num_actions")
    rebuilt = Dataset(**{name: getattr(data, name) for name in (*kept, "observation_labels")})
    assert rebuilt.schema.features[0] == data.schema.features[0]


def test_a_saved_log_keeps_the_categories(tmp_path, capsys):
    source = as_csv(areas(300), tmp_path)
    assert main(["inspect", f"--data={source}", f"--save={tmp_path / 'saved/a.parquet'}"]) == 0
    assert "obs_area=AB11 and 288 more, obs_age" in capsys.readouterr().out
    data = load_dataset(source)
    saved = load_dataset(tmp_path / "saved")
    assert (saved.schema, saved.fingerprint()) == (data.schema, data.fingerprint())
    load_dataset(areas(300, "CD")).save(tmp_path / "saved/b.parquet")
    with pytest.raises(InputError, match="differ in their observation_labels"):
        load_dataset(tmp_path / "saved")
    with pytest.warns(InputWarning, match="no quantity"):
        data.save(tmp_path / "saved.csv")


def golden_log():
    log = areas(300)
    log = log.assign(sample_weight=1.5 * (log.index % 4), store=[f"S{x % 7}" for x in log.index], date="2024-03-31")
    return load_dataset(log, columns={"cluster": "store"})


def test_version_3_keeps_codes_weights_clusters_and_times():
    data = golden_log()
    for saved in (load_dataset(GOLDEN), stream_dataset(GOLDEN).sample):
        assert (saved.schema, saved.fingerprint()) == (data.schema, data.fingerprint())
        assert saved.episode_weights[:4].tolist() == [0, 1.5, 3, 4.5]
        assert len(set(saved.clusters)) == 7
        assert set(saved.times) == {19813}


@pytest.mark.parametrize("in_a_file", [True, False])
@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "52000", "00077"] * 3,
        ["01234", "1234", "unknown", "52000", "52000"],
        ["52000"] * 3000 + ["01234"],
        [f"{row % 300:05d}" for row in range(900)],
    ],
)
def test_codes_with_leading_zeros_are_categories(tmp_path, cells, in_a_file):
    log = decisions(obs_code=cells)
    assert names(load_dataset(as_csv(log, tmp_path) if in_a_file else log)) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "10"] * 3,
        ["0.5", "0", "2"] * 3,
        ["00.5", "01", "12"] * 3,
        ["-01", "01", "12"] * 3,
        [f"{37 * row:06d}" for row in range(200)],
    ],
)
def test_padded_amounts_are_numbers(tmp_path, cells):
    data = load_dataset(as_csv(decisions(obs_amount=cells), tmp_path))
    assert data.observations[:, 0].tolist() == list(map(float, cells))


@pytest.mark.filterwarnings("ignore:10 of 10 episodes end")
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_padded_count_of_steps_is_a_number(tmp_path, has_ids):
    episode, step = np.divmod(np.arange(120), 12)
    log = decisions(obs_shop=[f"{each:03d}" for each in episode], obs_week=[f"{each:03d}" for each in step])
    log = log.assign(terminated=step == 11)
    log = log.assign(episode=episode, step=step).sample(frac=1, random_state=0) if has_ids else log
    shop, week = load_dataset(as_csv(log, tmp_path)).schema.features
    assert len(shop.categories) == 10
    assert week.categories is None


def test_parts_that_hold_no_leading_zero_are_read_alike(tmp_path):
    cells = [f"{row // 2 * 100:05d}" for row in range(800)][::-1]
    for start in range(0, 800, 100):
        decisions(obs_code=cells[start : start + 100]).to_csv(tmp_path / f"{start}.csv", index=False)
    with mock.patch.object(stream, "PART_BYTES", 2):
        streamed = stream_dataset(tmp_path)
        assert [name for part in streamed.parts() for name in names(part)] == cells
    assert streamed.fingerprint() == load_dataset(tmp_path).fingerprint()


def last_steps(log):
    """Returns the log, and the observations before and after the cut steps in a large batch of it."""
    data = load_dataset(log.assign(action=0, reward=log.step, truncated=log.step == 3, terminated=False))
    batch = next(iter(data.as_tf_dataset(4096)))
    is_cut = batch.reward.numpy() == 3
    return data, batch.observation.numpy()[is_cut], batch.next_observation.numpy()[is_cut]


@pytest.mark.parametrize("count", [5, 300])
def test_a_cut_step_keeps_what_never_changes(count):
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(2400), 4)
    income = np.where(np.arange(600) % 7, 1e3 * rng.random(600), np.nan)
    log = pd.DataFrame({"obs_area": [f"AB{each % count}" for each in episode], "obs_income": income[episode]})
    _, before, after = last_steps(log.assign(obs_mood=rng.normal(size=2400), episode=episode, step=step))
    np.testing.assert_array_equal(after[:, :-1], before[:, :-1])
    assert (after[:, -1] != before[:, -1]).all()


def test_a_cut_step_moves_as_others_from_its_own_category_did():
    episode, step = np.divmod(np.arange(12_000), 4)
    route = np.random.default_rng(0).permutation(300)
    route[route % 3 == 0] = -1
    stops = np.zeros((3000, 4), int)
    stops[:, 0] = np.random.default_rng(1).integers(300, size=3000)
    for now in range(3):
        stops[:, now + 1] = np.where(route[stops[:, now]] < 0, stops[:, now], route[stops[:, now]])
    log = pd.DataFrame({"obs_stop": [f"S{each}" for each in stops.ravel()], "episode": episode, "step": step})
    data, before, after = last_steps(log)
    here, there = (np.array([int(name[1:]) for name in names(data, each)]) for each in (before, after))
    assert (after == after.round()).all()
    assert there.tolist() == np.where(route[here] < 0, here, route[here]).tolist()
