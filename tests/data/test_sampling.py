"""Sample weights, clusters and calendar times."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.cli.main import main
from acme_ext.data import stream_dataset, summarize
from acme_ext.data.storage import stream
from acme_ext.errors import InputError, InputWarning

BY_STORE = {"cluster": "store"}
NEW_YEAR = 19723  # 2024-01-01.


def visits(episodes=6):
    """Three steps an episode, of which every second is cut short."""
    episode, step = np.divmod(np.arange(3 * episodes), 3)
    return pd.DataFrame(
        {
            "episode": episode,
            "step": step,
            "obs": np.sin(np.arange(len(step))),
            "action": step % 2,
            "reward": episode % 2,
            "terminated": (step == 2) & (episode % 2 == 0),
            "truncated": (step == 2) & (episode % 2 == 1),
            "sample_weight": episode % 3 * 2.5,
            "store": np.array(["north", "7", "south"])[episode // 2 % 3],
            "date": (pd.Timestamp("2024-01-01") + pd.to_timedelta(episode + step, "D")).strftime("%Y-%m-%d"),
        }
    )


def same_roles(one, other):
    pairs = [(one, other), (one.cut_steps, other.cut_steps)]
    names = ("sample_weights", "clusters", "times")
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for a, b in pairs for name in names)


def test_the_roles_are_read_and_selected(write):
    log = load_dataset(write(visits()), columns=BY_STORE)
    assert (log.sample_weights.dtype, log.clusters.dtype, log.times.dtype) == (np.float64, np.int64, np.float64)
    assert log.episode_weights.tolist() == [0, 2.5, 5] * 2
    assert pd.factorize(log.episode_clusters)[0].tolist() == [0, 0, 1, 1, 2, 2]
    one = log.select([1])
    assert (one.times - NEW_YEAR).tolist() == [1, 2]
    assert (one.cut_steps.times - NEW_YEAR).tolist() == [3]
    assert one.cut_steps.sample_weights.tolist() == [2.5]


def test_other_names_take_no_role(write):
    log = load_dataset(write(visits().rename(columns={"sample_weight": "weight", "store": "cluster"})))
    assert log.sample_weights is log.clusters is None
    assert {"weight", "cluster"} <= set(log.reading.ignored)


def test_a_cluster_may_be_a_feature(write):
    log = load_dataset(
        write(visits().rename(columns={"store": "obs_store", "obs": "obs_x"})), columns={"cluster": "obs_store"}
    )
    assert [feature.name for feature in log.schema.features] == ["obs_x", "obs_store"]
    assert len(set(log.clusters)) == 3


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("sample_weight", -1, "negative weight -1 in row 6 of .*--columns=sample_weight="),
        ("sample_weight", None, "blank or NaN in row 6 of .*--columns=sample_weight="),
        ("sample_weight", np.inf, "infinite in row 6 of"),
        ("sample_weight", 9, "changes within an episode in row 6 of .*--columns=sample_weight="),
        ("store", None, "blank or NaN in row 6 of .*needs a cluster"),
        ("store", "east", "changes within an episode in row 6 of .*--columns=cluster="),
    ],
)
def test_a_wrong_cell_is_named(write, column, value, message):
    table = visits()
    table.loc[4, column] = value
    with pytest.raises(InputError, match=message):
        load_dataset(write(table), columns=BY_STORE)


def test_some_weight_is_needed(write):
    with pytest.raises(InputError, match="0 in every row"):
        load_dataset(write(visits().assign(sample_weight=0)))


def test_the_constructor_checks_weights():
    log = load_dataset(visits()).select([0])
    for weights, message in (([-1, -1, -1], "at least 0"), ([1, 1, 2], "changes in row 2"), ([1], "shape")):
        with pytest.raises(InputError, match=message):
            dataclasses.replace(log, sample_weights=weights)


def test_a_closing_row_may_be_blank(write):
    table = visits().astype({"action": float, "reward": float})
    table.loc[table.step == 2, ["action", "reward", "sample_weight", "store", "date"]] = None
    log = load_dataset(write(table), columns=BY_STORE)
    assert log.episode_weights.tolist() == [0, 2.5, 5] * 2
    assert log.times[:2].tolist() == [NEW_YEAR, NEW_YEAR + 1]


def test_only_weights_and_clusters_change_the_fingerprint():
    table = visits()
    bare = load_dataset(table.drop(columns=["sample_weight", "date"])).fingerprint()
    assert load_dataset(table, columns={"sample_weight": ""}).fingerprint() == bare
    assert load_dataset(table).fingerprint() != bare
    assert load_dataset(table, columns={"sample_weight": "", **BY_STORE}).fingerprint() != bare


def test_the_roles_are_saved(write, tmp_path):
    log = load_dataset(write(visits()), columns=BY_STORE)
    log.save(tmp_path / "saved.parquet")
    assert same_roles(load_dataset(tmp_path / "saved.parquet"), log)
    with pytest.warns(InputWarning, match="--columns=cluster=cluster"):
        log.save(tmp_path / "saved.csv")
    assert same_roles(load_dataset(tmp_path / "saved.csv", columns={"cluster": "cluster"}), log)


def test_every_part_of_a_stream_is_read_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PART_BYTES", 100)
    table = visits(30)
    table["date"] = pd.to_datetime(table.date).dt.strftime("%d/%m/%Y")  # The first files do not show which is the day.
    for episode, rows in table.groupby("episode"):  # In some files, the stores are numbers.
        rows.to_csv(tmp_path / f"part{episode}.csv", index=False)
    whole, streamed = load_dataset(tmp_path, columns=BY_STORE), stream_dataset(tmp_path, columns=BY_STORE)
    assert len(list(streamed.parts())) > 10
    assert whole.times[:4].tolist() == [NEW_YEAR, NEW_YEAR + 1, NEW_YEAR + 2, NEW_YEAR + 1]
    assert same_roles(streamed.sample, whole)
    assert streamed.fingerprint() == whole.fingerprint()
    assert summarize(streamed).mean_return == summarize(whole).mean_return


def test_a_lone_cut_step_stays_with_its_cluster():
    table = visits()
    lone = table[-1:].assign(episode=6, step=0, obs=table.obs[0])
    log = load_dataset(pd.concat([table, lone]), columns=BY_STORE)
    is_south = log.episode_clusters == log.episode_clusters[-1]
    assert log.select(is_south).cut_steps.alone.any()
    assert not log.select(~is_south).cut_steps.alone.any()


@pytest.mark.parametrize(
    ("column", "cells", "times"),
    [
        ("date", ["2024-01-01", "2024-01-02"], [NEW_YEAR, NEW_YEAR + 1]),
        ("timestamp", ["2024-01-01 12:00", "2024-01-01 06:00"], [NEW_YEAR + 0.5, NEW_YEAR + 0.25]),
        ("date", [20240101, 20240102], [NEW_YEAR, NEW_YEAR + 1]),
        ("time", [202401, 202405], [202401, 202405]),
        ("time", [3, 7], [3, 7]),
        ("time", ["10:00", "11:00"], None),
        ("date", ["2024-01-01", None], None),
        ("date", ["01/02/2024", "03/04/2024"], None),
        ("date", ["soon", "later"], None),
    ],
)
def test_a_one_step_log_keeps_the_times_that_it_can(write, column, cells, times):
    table = pd.DataFrame({"obs": [1, 2], "action": [0, 1], "reward": 1, column: cells})
    found = load_dataset(write(table), columns={"episode": ""}).times
    assert (None if found is None else found.tolist()) == times


def test_beside_a_step_only_dates_are_times_unasked(write):
    table = visits().drop(columns="date").assign(time=lambda rows: rows.step + 5)
    assert load_dataset(write(table)).times is None
    assert load_dataset(write(table), columns={"time": "time"}).times[:3].tolist() == [5, 6, 7]
    assert load_dataset(write(visits()), columns={"time": ""}).times is None


def test_inspect_shows_the_roles_and_weights_the_mean_return(write, capsys):
    path = write(visits(4))
    assert summarize(load_dataset(path)).mean_return == pytest.approx(3 * 2.5 / 7.5)
    assert main(["inspect", f"--data={path}", "--columns=cluster=store"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"clusters 2", "cluster store", "sample_weight sample_weight"} <= set(lines)
