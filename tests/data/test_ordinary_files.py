"""Names and layouts that are common in users' files, and differ from the library's own."""

import json

import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.data import stream_dataset
from acme_ext.errors import InputError
from tests.data.test_episodes import ENDS, LENGTHS, walk

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

LOG = walk().drop(columns="timestamp")
DONE = LOG.drop(columns=["terminated", "truncated"]).assign(done=LOG.terminated | LOG.truncated)


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="log.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


def test_one_unmarked_episode_does_not_cancel_the_time_limit():
    frame = DONE.assign(done=DONE.done & (DONE.episode != 1)).rename(columns={"done": "terminated"})
    assert load_dataset(frame, time_limit=12).terminated.tolist() == ENDS
    assert load_dataset(frame, time_limit=12, columns={"terminated": "terminated"}).truncated.sum() == 1


@pytest.mark.parametrize("name", ["TimeOut", "time_out", "trunc", "info/TimeLimit.truncated", "info"])
def test_other_names_for_a_cut(name, csv):
    cuts = [{"TimeLimit.truncated": cut} for cut in LOG.truncated] if name == "info" else LOG.truncated
    for source in (frame := DONE.assign(**{name: cuts}), csv(frame)):
        assert load_dataset(source).terminated.tolist() == ENDS


def test_an_ignored_column_that_marks_cuts_is_asked_about(csv):
    assert load_dataset(csv(DONE.assign(won=LOG.truncated))).terminated.all()
    with pytest.raises(InputError, match="--columns=truncated=hit_limit"):
        load_dataset(path := csv(DONE.assign(hit_limit=LOG.truncated)))
    assert load_dataset(path, columns={"truncated": "hit_limit"}).terminated.tolist() == ENDS
    infos = [{"TimeLimit.truncated": True} if x else {} for x in LOG.truncated]
    assert load_dataset(csv(DONE.assign(extra=infos))).terminated.tolist() == ENDS


def test_other_names_for_ids_steps_and_next_observations():
    renamed = LOG[::-1].rename(columns={"episode": "session_id", "step": "step_num", "next_obs": "obs2"})
    assert load_dataset(renamed).fingerprint() == load_dataset(LOG).fingerprint()


def test_ignored_ids_and_steps_are_asked_about_where_they_would_matter():
    frame = LOG.drop(columns=["next_obs", "step"]).rename(columns={"episode": "patient_id"})
    assert load_dataset(frame).num_episodes == 6
    with pytest.raises(InputError, match="--columns=episode=patient_id"):
        load_dataset(frame.assign(truncated=False))
    frame = LOG[::-1].drop(columns=["next_obs", "terminated", "truncated"]).rename(columns={"step": "tick"})
    with pytest.raises(InputError, match="--columns=step=tick"):
        load_dataset(frame, time_limit=12)


def test_the_last_reward_of_a_cut_episode_survives_pandas_and_csv(tmp_path):
    log = load_dataset(LOG.drop(columns="next_obs"))
    log.save(tmp_path / "log.parquet")
    log.save(tmp_path / "log.csv")
    for source in (pd.read_parquet(tmp_path / "log.parquet"), tmp_path / "log.csv"):
        assert load_dataset(source).returns().tolist() == LOG.groupby("episode").reward.sum().tolist()


def test_na_among_codes_a_short_empty_row_and_ids_with_points(csv):
    frame = LOG.drop(columns=["next_obs", "step"])
    path = csv(frame.assign(obs=["NA", "EU"] * 29, episode=frame.episode.map(lambda n: "1.1" + "0" * n)))
    path.write_text(path.read_text() + ",,\n")
    log = load_dataset(path)
    assert log.observation_labels == (("observation", ("obs=EU", "obs=NA")),)
    assert log.terminated.tolist() == ENDS


@pytest.mark.parametrize("ids", [{}, {"episode": 0}])
def test_one_file_an_episode(ids, csv, tmp_path):
    for number, rows in LOG.groupby("episode"):
        csv(rows[["obs", "action", "reward", "next_obs"]].assign(**ids), f"ep{number}.csv")
    with pytest.raises(InputError, match="--columns=episode=@file"):
        load_dataset(tmp_path, time_limit=12 if ids else None)
    for read in (load_dataset, stream_dataset):
        assert read(tmp_path, columns={"episode": "@file"}, time_limit=12).episode_lengths.tolist() == LENGTHS


@pytest.mark.parametrize(("states", "steps", "remedy"), [((9, 3), (8,), "x.:-1."), ((2, 4, 3), (2, 4), "reshape")])
def test_arrays_in_other_layouts_get_the_remedy(states, steps, remedy, tmp_path):
    np.savez(tmp_path / "log.npz", obs=np.ones(states), actions=np.zeros(steps), rewards=np.ones(steps))
    with pytest.raises(InputError, match=remedy):
        load_dataset(tmp_path / "log.npz")


def test_a_key_of_mixed_types_is_refused_only_if_it_is_used(tmp_path):
    for name, extra in (("a", {"x": 1}), ("b", "text")):
        row = {"obs": 1, "action": 0, "reward": 1, "terminated": True, "extra": extra}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(row) + "\n")
    assert load_dataset(tmp_path).num_episodes == 2
    with pytest.raises(InputError, match="same types"):
        load_dataset(tmp_path, columns={"observation": "extra"})
