"""A trained policy meets other logs, tables and environments by name, and knows its own episodes."""

import json
import shutil
from pathlib import Path

import gymnasium
import hypothesis
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from acme_ext import Dataset, evaluate, load_dataset, load_policy, rollout, train
from acme_ext.cli.main import main
from acme_ext.errors import InputError, InputWarning
from tests.policies.tables import FEATURES, comfort, rooms

GOLDEN = Path(__file__).parents[1] / "golden"
TODAY = rooms(300, seed=1)
QUICK = {"estimator": "fqe", "steps": 8}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train("cql", data=rooms(), steps=400, held_out=0, out=folder)
    return folder


@pytest.fixture(scope="module")
def policy(run):
    return load_policy(run)


@pytest.fixture(scope="module")
def worth(policy):
    return evaluate(TODAY, {"p": policy}, **QUICK)["p"].value


def test_from_an_export_to_recommendations_in_three_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"obs_temp": "Temp", "obs_wind": "Wind", "obs_zone": "Zone", "action": "Setting", "reward": "Comfort"}
    rooms().rename(columns=names).to_csv("export.csv", index=False)
    TODAY.rename(columns=names)[["Zone", "Wind", "Temp"]].assign(Note="=1+1").to_csv("today.csv", index=False)
    log = "--data=export.csv --columns=observation=Temp,Wind,Zone --columns=action=Setting --columns=reward=Comfort"
    assert main(f"inspect {log}".split()) == 0
    assert main(f"train {log} --algorithm=cql --steps=400 --held_out=0 --out=run".split()) == 0
    assert main(["recommend", "--policy=run", "--data=today.csv", "--out=actions.csv"]) == 0
    assert "draws nothing" in capsys.readouterr().out
    written = pd.read_csv("actions.csv")
    best = np.max([comfort(TODAY, [action] * len(TODAY)) for action in ("cool", "heat")], axis=0)
    assert comfort(TODAY, written.Setting).mean() > 0.9 * best.mean()
    assert set(written.Note) == {"'=1+1"}
    assert json.loads(Path("run/schema.json").read_text())["actions"] == ["cool", "heat", "idle"]


@hypothesis.settings(max_examples=4)
@hypothesis.given(order=st.permutations([*TODAY, "remark"]))
def test_the_order_of_columns_and_unused_ones_change_nothing(policy, worth, order):
    table = TODAY.assign(remark="none")[order]
    assert policy.recommend(table).equals(policy.recommend(TODAY))
    assert evaluate(table, {"p": policy}, **QUICK)["p"].value == worth


def test_actions_are_matched_by_name(policy):
    log = rooms(seed=2, actions=("boost", "idle", "heat", "cool")).assign(action_prob=0.25)
    answer = evaluate(log, {"p": policy}, estimator="wis", steps=4)["p"]
    assert answer.value == pytest.approx(log.reward[policy.recommend(log) == log.action].mean())
    with pytest.raises(InputError, match="takes the action 'heat'"):
        evaluate(rooms(seed=2, actions=("cool", "idle")), policy)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TODAY.drop(columns="obs_wind"), "needs 'obs_wind'"),
        (TODAY.assign(obs_zone="north"), "'north' in column 'obs_zone'"),
        (TODAY.assign(obs_temp=TODAY.obs_temp.where(TODAY.index > 0)), "a blank in column 'obs_temp'"),
    ],
)
def test_what_training_never_saw_is_refused_by_name(policy, table, message):
    with pytest.raises(InputError, match=message):
        policy.recommend(table)
    with pytest.raises(InputError, match=message):
        evaluate(table, policy)


def test_cloning_is_valued_as_it_is_served(tmp_path):
    log = rooms(actions=("cool", "cool", "heat"))
    trained, other = train("bc", data=log, steps=200, held_out=0, out=tmp_path), load_dataset(TODAY)
    plain = tf.saved_model.load(str(tmp_path / "snapshots/policy"))(other.observations).numpy()
    served = trained.recommend(TODAY)
    assert served.tolist() == [("cool", "heat")[index] for index in plain]
    answer = evaluate(TODAY.assign(action_prob=1 / 3), {"p": tmp_path}, estimator="wis", steps=4)["p"]
    assert answer.value == pytest.approx(TODAY.reward[served == TODAY.action].mean())
    assert load_policy(tmp_path, policy_output="probabilities").recommend(TODAY).attrs["draws"]


def customers(ids, weeks, seed):
    """First rows recur, so only the ids and what follows tell the episodes apart."""
    rows = [
        (who, week, int(week and rng.integers(3)), rng.integers(2), rng.normal())
        for who in ids
        for rng in [np.random.default_rng([seed, who])]
        for week in range(weeks)
    ]
    return pd.DataFrame(rows, columns=["episode", "step", "obs", "action", "reward"])


def test_training_episodes_are_left_out_of_a_longer_export_and_of_no_other_log():
    reading = {"columns": {"terminated": ""}}
    trained = train("bc", data=customers(range(60), 4, seed=0), steps=1, held_out=0, **reading)
    with pytest.raises(InputError, match="trained on every episode"):
        evaluate(customers(range(60), 7, seed=0), trained, **reading)
    with pytest.warns(InputWarning, match="Left out 40 of 100 episodes"):
        assert evaluate(customers(range(20, 120), 7, seed=0), trained, **QUICK, **reading).left_out_episodes == 40
    assert evaluate(customers(range(60), 4, seed=1), trained, **QUICK, **reading).left_out_episodes == 0


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_policy_from_a_log_of_integers_acts_in_its_environment(name):
    env, rows = gymnasium.make(name), []
    for episode in range(600):
        state = np.ravel(env.reset(seed=episode)[0]) if name.startswith("Black") else np.array([episode % 16])
        rows.append((*state, int(state[0] < 17 if name.startswith("Black") else state[0] % 4)))
    states, actions = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    ends = {"episode_lengths": [1] * 600, "terminated": [True] * 600, "num_actions": env.action_space.n}
    log = Dataset(observations=states, actions=actions, rewards=np.zeros(600), next_observations=states, **ends)
    trained = train("bc", data=log, steps=300, held_out=0)

    def by_hand(seen):
        parts = seen.values() if isinstance(seen, dict) else [seen]
        return trained(np.column_stack([part.argmax(axis=1) for part in parts]))

    ours, theirs = (rollout(f"gymnasium:{name}", each, episodes=40) for each in (trained, by_hand))
    assert ours.episode_lengths.tolist() == theirs.episode_lengths.tolist()
    assert ours.returns.tolist() == theirs.returns.tolist()


def test_frames_are_turned_to_the_channel_order_of_training():
    frames = np.random.default_rng(0).integers(256, size=(20, 4, 16, 16), dtype=np.uint8)
    rest = {"actions": np.arange(20) % 2, "rewards": np.zeros(20), "episode_lengths": [20], "terminated": [True]}
    first, last = (
        Dataset(observations=each, next_observations=np.roll(each, -1, 0), num_actions=2, **rest)
        for each in (frames, np.moveaxis(frames, 1, 3))
    )
    trained = load_policy(train("bc", data=first, steps=2, held_out=0).network, policy_output="probabilities")
    np.testing.assert_array_equal(trained.for_log(last.schema)(last.observations), trained(frames))


def test_a_snapshot_of_version_1_goes_by_position_and_says_so(tmp_path):
    shutil.unpack_archive(GOLDEN / "runs_v1" / "cql.zip", tmp_path)
    with pytest.warns(InputWarning, match="matched_by_position"):
        evaluate(tmp_path / "discrete.parquet", tmp_path / "run", horizon=2, **QUICK)


def test_a_snapshot_of_version_2_keeps_its_names_and_its_episodes():
    stored = load_policy(GOLDEN / "snapshot_v2")
    table = pd.DataFrame({"obs_zone": ["east", "west"], "obs_wind": 0.0, "obs_temp": [2.0, -2.0]})
    assert stored.recommend(table).tolist() == ["cool", "idle"]  # As it acted when it was stored.
    with pytest.raises(InputError, match="trained on every episode"):
        evaluate(GOLDEN / "snapshot_v2" / "log.csv", stored)
    assert [feature.name for feature in stored.schema.features] == FEATURES


def test_training_rows_are_known_with_no_ids_and_in_any_order():
    log = rooms(400).assign(obs_temp=0.0, obs_wind=1.0, reward=np.random.default_rng(0).normal(size=400))
    with pytest.raises(InputError, match="trained on every episode"):
        evaluate(log[:0:-1], train("bc", data=log, steps=1, held_out=0))


def test_actions_are_never_shifted_to_fit_another_log():
    log = TODAY.assign(action=(np.arange(len(TODAY)) % 9 == 0) * (1 + np.arange(len(TODAY)) % 2))
    trained, other = train("bc", data=log, steps=50, held_out=0), rooms(seed=3, actions=(1, 2))
    with pytest.raises(InputError, match="takes the action 0.*policy_output=indices"):
        evaluate(other, trained, action_type="discrete")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_copies_other_columns_as_they_are(run, tmp_path, suffix):
    ids, file = ["+4412345", "12E3", "1.10", "-7"], tmp_path / f"today.{suffix}"
    table = TODAY[FEATURES][:4].assign(key=ids, count=pd.array([1, None, 3, 4])).astype({"obs_zone": "category"})
    getattr(table, f"to_{suffix}")(file, index=False)
    assert main(["recommend", f"--policy={run}", f"--data={file}", f"--out={tmp_path / 'out.csv'}"]) == 0
    written = pd.read_csv(tmp_path / "out.csv", dtype=str).fillna("")
    assert (written.key.tolist(), written["count"].tolist()) == (ids, ["1", "", "3", "4"])
