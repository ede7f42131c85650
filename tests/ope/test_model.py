"""The model of the dynamics, on a system whose values and noise are known."""

import csv
import re

import numpy as np
import pytest
import tensorflow as tf

import acme_ext
import acme_ext.ope
from acme_ext.ope.nuisances.model import dynamics, rollouts

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

DISCOUNT, EPISODES, STEPS = 0.9, 300, 30


def advance(states, actions, rng):
    """One jolt moves both features, the same way where the first is positive, and opposite ways elsewhere."""
    first, second = states.T
    jolt = rng.normal(0, 0.3, len(states))
    following = [0.6 * first + 0.5 * actions[:, 0] + jolt, 0.5 * second + 0.3 * np.sin(first) + np.sign(first) * jolt]
    return np.column_stack(following), first - second**2


def push(states):
    return 0.3 - 0.3 * states[:, :1]


def play(policy, episodes, steps, rng):
    states, rows = rng.normal(size=(episodes, 2)), []
    for _ in range(steps):
        actions = policy(states)
        following, rewards = advance(states, actions, rng)
        rows.append((states, actions, rewards, following))
        states = following
    return [np.stack(column, 1) for column in zip(*rows, strict=True)]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    played = play(lambda states: rng.normal(size=(len(states), 1)), EPISODES, STEPS, rng)
    states, actions, rewards, following = (each.reshape(-1, *each.shape[2:]) for each in played)
    return acme_ext.Dataset(
        observations=states,
        actions=actions,
        rewards=rewards,
        next_observations=following,
        episode_lengths=[STEPS] * EPISODES,
        terminated=[False] * EPISODES,
    )


@pytest.fixture(scope="module")
def truth():
    return np.mean(play(push, 40_000, 80, np.random.default_rng(1))[2] @ DISCOUNT ** np.arange(80))


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return acme_ext.evaluate(log, {"push": push}, discount=DISCOUNT, out=folder)["push"], folder


def test_a_model_that_is_beyond_doubt_answers_alone(run, truth):
    answer, _ = run
    assert answer.interval[0] < truth < answer.interval[1] < answer.interval[0] + 1.2
    assert "a model of the dynamics" in answer.reason
    assert "FQE" not in answer.reason


def test_its_snapshot_predicts_in_the_logs_units_and_its_noise_keeps_its_direction(run):
    model = tf.saved_model.load(str(run[1] / "snapshots/(shared)/dynamics"))
    states, actions = np.array([[1.0, 0.5], [-1.0, 0.5]]), np.array([[0.4], [-0.4]])
    found = model(states, actions)
    assert found["next_observation"].numpy() == pytest.approx(np.array([[0.8, 0.5], [-0.8, 0]]), abs=0.08)
    assert found["reward"].numpy() == pytest.approx([0.75, -1.25], abs=0.1)
    assert found["discount"].numpy().tolist() == [1, 1]

    draws = model.sample(states.repeat(2000, 0), actions.repeat(2000, 0), 0)["next_observation"].numpy()
    together, opposed = draws.reshape(2, 2000, 2)
    assert np.corrcoef(together.T)[0, 1] > 0.9
    assert np.corrcoef(opposed.T)[0, 1] < -0.9
    assert together.std(0) == pytest.approx(0.3, rel=0.2)


def test_its_held_out_loss_is_a_curve_of_the_run(run):
    with (run[1] / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["estimator"] == "dynamics_2x64"]
    assert {row["policy"] for row in rows} == {"(shared)"}
    assert float(rows[-1]["held_out_loss"]) < float(rows[0]["held_out_loss"])
    assert "The model of the dynamics" in (run[1] / "report.html").read_text()


def test_a_random_policys_own_luck_is_not_taken_for_the_models_error(log):
    """Its returns vary far more than the members do, so each must replay them with the same draws.

    With draws of their own, the gaps would vary 1.4 times as much as the values.
    """
    task = acme_ext.ope.EvaluationTask.create(log, lambda x, rng: rng.normal(push(x), 0.8), discount=DISCOUNT)
    found = rollouts.roll_out(task, dynamics.fitted(task))
    assert found.gaps.std(1, ddof=1).mean() < 0.7 * found.values.std(ddof=1)


@pytest.mark.slow
def test_a_doubtful_model_is_weighed_against_a_q_network(log, truth, monkeypatch):
    monkeypatch.setattr("acme_ext.ope.auto.combination.is_in_doubt", lambda task, model: True)
    answer = acme_ext.evaluate(log, {"push": push}, discount=DISCOUNT)["push"]
    parts = re.findall(r"(-?[\d.]+) ± ([\d.]+) \((\d+)%\)", answer.reason)
    values, errors, shares = np.array(parts, float).T
    assert len(values) == 2
    assert np.all(abs(values - truth) < 3 * errors)
    assert shares == pytest.approx(100 / errors**2 / np.sum(1 / errors**2), abs=4)
    assert answer.value == pytest.approx(shares @ values / shares.sum(), abs=0.02)
    assert answer.interval[0] < truth < answer.interval[1]


@pytest.mark.slow
def test_a_long_log_without_one_end_has_finite_odds_of_going_on():
    """In float32, the share of 160,000 rows that go on rounds to 1."""
    rng = np.random.default_rng(0)
    states = rng.normal(size=(160_001, 1))
    log = acme_ext.Dataset(
        observations=states[:-1],
        actions=rng.integers(2, size=160_000),
        num_actions=2,
        rewards=np.ones(160_000),
        next_observations=states[1:],
        episode_lengths=[1000] * 160,
        terminated=[False] * 160,
    )
    assert acme_ext.evaluate(log, "logged", estimator="model", discount=0.5)["logged"].value == pytest.approx(2)
