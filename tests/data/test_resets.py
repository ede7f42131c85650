"""Rows that a vector environment spends on a reset, and pairs of columns that may be a state and its successor."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.data import stream_dataset
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


def record(name, copies, mode="NextStep", steps=600):
    """Returns all rows, as a loop over a vector environment would log them, with a mark on those that are no steps."""
    worlds = gymnasium.make_vec(name, copies, "sync", vector_kwargs={"autoreset_mode": mode})
    worlds.action_space.seed(0)
    seen, _ = worlds.reset(seed=0)
    episode, step, ended, rows = np.arange(copies), np.zeros(copies, int), np.zeros(copies, bool), []
    for _ in range(steps):
        action = worlds.action_space.sample()
        following, reward, terminated, truncated, _ = worlds.step(action)
        columns = {"episode": episode, "step": step, "obs": seen.tolist(), "action": action, "reward": reward}
        columns |= {"terminated": terminated, "truncated": truncated, "next_obs": following.tolist()}
        rows.append(pd.DataFrame(columns | {"spent": ended & (mode == "NextStep")}))
        seen, ended = following, terminated | truncated
        episode = np.where(ended, episode.max() + np.cumsum(ended), episode)
        step = np.where(ended, 0, step + 1)
    log = pd.concat(rows, ignore_index=True)
    return log[log.groupby("episode").terminated.transform("any")].reset_index(drop=True)


@pytest.mark.parametrize(
    ("name", "copies", "without"),
    [
        ("CartPole-v1", 1, ["episode", "step"]),
        ("CartPole-v1", 1, ["episode", "step", "next_obs"]),
        ("CartPole-v1", 4, []),
        ("FrozenLake-v1", 1, ["step"]),
        ("FrozenLake-v1", 3, []),
    ],
)
def test_reset_rows_are_asked_about_and_dropped(name, copies, without):
    rows = record(name, copies)
    log = rows.drop(columns=["spent", *without])
    with pytest.raises(InputError, match="--reset_rows=drop"):
        load_dataset(log)
    clean = load_dataset(log[~rows.spent].drop(columns="step", errors="ignore"))
    dropped = load_dataset(log, reset_rows="drop")
    assert dropped.fingerprint() == clean.fingerprint()
    assert not dropped.reading.problems
    assert load_dataset(log, reset_rows="keep").num_transitions == len(log)


def test_a_stream_drops_the_same_rows(tmp_path):
    record("CartPole-v1", 1).drop(columns="spent").to_parquet(tmp_path / "log")
    whole = load_dataset(tmp_path / "log", reset_rows="drop")
    assert stream_dataset(tmp_path / "log", reset_rows="drop").fingerprint() == whole.fingerprint()


@pytest.mark.parametrize("without", [[], ["next_obs"]])
def test_a_reset_within_the_last_step_spends_no_row(without):
    """Here too an episode starts with a reward of 0, in the state to which the row before it led."""
    log = record("FrozenLake-v1", 1, "SameStep").drop(columns=["spent", *without])
    assert load_dataset(log).num_transitions == len(log)


@pytest.mark.parametrize("as_lists", [False, True])
def test_obs1_may_be_the_next_obs0(as_lists):
    log = record("CartPole-v1", 1).query("~spent").drop(columns=["spent", "step"])
    if not as_lists:
        log = log.assign(obs=log.obs.str[0], next_obs=log.next_obs.str[0])
    renamed = log.rename(columns={"obs": "obs0", "next_obs": "obs1"})
    with pytest.raises(InputError, match="--columns=observation=obs0 --columns=next_observation=obs1"):
        load_dataset(renamed)
    named = load_dataset(renamed, columns={"observation": "obs0", "next_observation": "obs1"})
    assert named.fingerprint() == load_dataset(log).fingerprint()
    if not as_lists:
        assert load_dataset(renamed.assign(obs1=renamed.obs1**2)).observations.shape[1] == 2
