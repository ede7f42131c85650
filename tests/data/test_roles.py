"""Which column is what, in tables with names of their own."""

import shlex
import time

import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.cli.main import main
from acme_ext.data import summarize
from acme_ext.errors import InputError
from tests.data.test_episodes import walk

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

LOG = walk().drop(columns="timestamp")


@pytest.mark.parametrize(
    "pair",
    [
        *("state state_after", "state_before state_after", "state_t state_t+1", "state(t) state(t+1)", "s_t s_tp1"),
        *("state state_new", "old_state new_state", "prev_state next_state", "stock_before stock_after"),
    ],
)
def test_the_next_state_under_another_name(pair):
    renamed = LOG.rename(columns=dict(zip(("obs", "next_obs"), pair.split(), strict=True)))
    assert load_dataset(renamed).fingerprint() == load_dataset(LOG).fingerprint()


@pytest.mark.parametrize(
    ("pair", "columns"),
    [
        ("prev_state state", {}),
        ("state_t-1 state_t", {}),
        ("x_1 x_1_after", {"observation": "x_*"}),
        ("state_from state_to", {}),
        ("state_t state_t1", {}),
    ],
)
def test_two_times_of_one_quantity_are_asked_about(pair, columns):
    earlier, later = pair.split()
    renamed = LOG.rename(columns={"obs": earlier, "next_obs": later})
    with pytest.raises(InputError, match=f"--columns=observation={earlier} --columns=next_observation={later}"):
        load_dataset(renamed, columns=columns)
    answer = {"observation": earlier, "next_observation": later}
    assert load_dataset(renamed, columns=answer).fingerprint() == load_dataset(LOG).fingerprint()
    assert load_dataset(renamed, columns={"observation": [earlier, later]}).observations.shape[1] == 2


@pytest.mark.parametrize(
    "columns",
    [
        {"observation": "obs,terminated"},
        {"observation": "obs,churned", "terminated": "churned"},
        {"observation": "obs,reward", "reward": "reward"},
        {"observation": "*"},
    ],
)
def test_what_a_step_brings_is_no_feature(columns):
    with pytest.raises(InputError, match="is in the observation, but has the role"):
        load_dataset(LOG.assign(churned=LOG.terminated), columns=columns)


def test_one_error_names_every_missing_role_with_a_line_that_works(tmp_path, capsys):
    rng = np.random.default_rng(0)
    weeks = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * LOG.step, "D")
    columns = {"Row ID": LOG.index, "Customer ID": LOG.episode, "signed_up": "2023-05-01", "week_start": weeks}
    columns |= {"Plan type": rng.choice(["a", "b"], 58), "usage": LOG.obs, "offer": rng.choice(["none", "call"], 58)}
    columns |= {"offer_prob": 0.5, "cost": 1.0, "profit": LOG.reward, "churned": LOG.terminated}
    pd.DataFrame(columns)[::-1].to_csv(path := tmp_path / "export.csv", index=False)
    assert main(["inspect", f"--data={path}"]) == 2
    said = capsys.readouterr().err
    assert "no observation column and no action column and no reward column" in said
    flags = shlex.split(next(line for line in said.splitlines() if line.startswith("  ")))
    proposed = dict(flag.removeprefix("--columns=").split("=") for flag in flags)
    assert proposed == {
        "episode": "Customer ID",
        "time": "week_start",
        "observation": "Plan type,usage",
        "action": "offer",
        "action_prob": "offer_prob",
        "reward": "profit",
        "terminated": "churned",
    }
    assert load_dataset(path, columns=proposed).num_episodes == 6


@pytest.mark.parametrize("name", ["action_log_prob", "action_logp", "infos/action_log_probs"])
def test_logarithms_of_probabilities(name):
    np.testing.assert_allclose(load_dataset(LOG.assign(**{name: np.log(0.25)})).action_probs, 0.25)
    with pytest.raises(InputError, match="--columns=action_log_prob=action_prob"):
        load_dataset(LOG.assign(action_prob=np.log(0.25)))


def test_a_duration_counts_only_where_it_is_named():
    frame = LOG.assign(duration=2, reward=1)
    assert load_dataset(frame).returns(0.5)[0] == pytest.approx(sum(0.5**t for t in range(7)))
    log = load_dataset(frame, columns={"duration": "duration"})
    assert log.returns(0.5)[0] == pytest.approx(sum(0.25**t for t in range(7)))
    with pytest.raises(InputError, match="impossible duration -1"):
        load_dataset(frame.assign(duration=-1), columns={"duration": "duration"})


def test_no_features():
    bare = LOG.drop(columns=["obs", "next_obs"])
    for log in (load_dataset(bare), load_dataset(bare.assign(note=3), columns={"observation": ""})):
        assert log.observations.tolist() == [[0]] * log.num_transitions


def test_blanks_stay_apart_from_numbers_and_categories(tmp_path):
    rows = "obs_x,obs_plan,action,reward,terminated\n0,a,0,1,1\n,b,1,1,1\nn/a,,0,1,1\n"
    (tmp_path / "log.csv").write_text(rows)
    log = load_dataset(tmp_path / "log.csv")
    np.testing.assert_array_equal(log.observations, [[0, 1, 0, 0], [np.nan, 0, 1, 0], [np.nan, 0, 0, 1]])
    assert summarize(log).observations[0].labels[-1] == "obs_plan=(blank)"


def test_a_blank_next_observation_is_a_cut():
    shifted = LOG.assign(next_obs=LOG.groupby("episode").obs.shift(-1))
    log = load_dataset(shifted)
    assert log.fingerprint() == load_dataset(LOG.drop(columns="next_obs")).fingerprint() and log.num_cut_steps == 2


@pytest.mark.parametrize("actions", [np.arange(50_000), [f"item{i}" for i in range(50_000)]])
def test_too_many_actions_are_refused_at_once(actions):
    start = time.process_time()
    with pytest.raises(InputError, match="over 10,000 discrete actions"):
        load_dataset({"obs": np.zeros(50_000), "action": actions, "reward": np.zeros(50_000)})
    assert time.process_time() - start < 2
    with pytest.raises(InputError, match="over 10,000"):
        load_dataset(LOG, num_actions=10_001)


def test_a_feature_with_a_word_for_time_in_its_name_is_never_dropped():
    frame = LOG.drop(columns=["obs", "next_obs"]).assign(obs_tax=1, obs_post_tax=2, obs_z=3)
    for columns in ({}, {"next_observation": ""}):
        with pytest.raises(InputError, match="--columns=observation=NAME,NAME"):
            load_dataset(frame, columns=columns)


def test_a_name_may_hold_a_comma():
    log = load_dataset(
        LOG.assign(**{"Balance, EUR": 2}), columns={"observation": "Balance, EUR,obs", "next_observation": ""}
    )
    assert log.observations[0].tolist() == [2, 0]
