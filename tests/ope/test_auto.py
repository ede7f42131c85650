"""What `auto` chooses, and the model on the kinds of column that tables have."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.ope import EvaluationTask, nuisances
from tests import logs

SEEK = [[0, 1], [1, 0]]


def test_recurring_states_need_no_approximation():
    answer = acme_ext.evaluate(logs.two_states(), {"p": logs.by_state(SEEK)}, discount=0.9)["p"]
    assert answer.value == pytest.approx(logs.two_state_value(SEEK, 0.9), rel=0.02)


def test_a_short_table_whose_q_stays_a_little_off_gets_no_model():
    """No fit finds all of this reward, but over two steps the score corrects that."""
    log = wandering(lambda x, y: np.sign(np.sin(9 * x) * np.sin(9 * y)))
    answer = acme_ext.evaluate(log, {"p": lambda x: np.ones(len(x), int)}, discount=0.5)["p"]
    assert "model" not in answer.reason
    assert answer.interval[0] < 0 < answer.interval[1]


def test_a_copy_of_the_logger_is_seldom_told_from_it():
    logs_ = (logs.two_states(episodes=100, length=10, seed=seed) for seed in range(20))
    decisions = [acme_ext.evaluate(log, "uniform", discount=0.9)["uniform"].decision for log in logs_]
    assert decisions.count("cannot_tell") >= 17


def wandering(reward):
    """Each next observation is uniform on a square, so a value is the mean reward over 1 - γ."""
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1, 1, (1000, 7, 2)), rng.integers(2, size=6000)
    now = states[:, :-1].reshape(-1, 2)
    return acme_ext.Dataset(
        observations=now,
        actions=actions,
        rewards=rng.normal(reward(*now.T) * actions, 0.1),
        next_observations=states[:, 1:].reshape(-1, 2),
        episode_lengths=[6] * 1000,
        terminated=[False] * 1000,
        num_actions=2,
    )


@pytest.mark.parametrize(
    ("reward", "truth", "reason"),
    [
        (lambda x, y: x + y, 2 / 3, r"Q is a ridge basis: 0\.\d% of the variance of its residuals can be predicted"),
        (
            lambda x, y: np.cos(np.pi * (x + y)) + 0.5,
            1 / 2,
            r"Q is .*(trees|model).* a step against .* for a ridge basis",
        ),
    ],
)
def test_the_ridge_basis_serves_only_if_its_residuals_are_noise(reward, truth, reason):
    answer = acme_ext.evaluate(wandering(reward), {"p": lambda x: (x.sum(1) > 0).astype(int)}, discount=0.5)["p"]
    assert re.match(reason, answer.reason)
    assert answer.interval[0] < truth < answer.interval[1] < answer.interval[0] + 0.25


def test_the_model_keeps_categories_counts_and_blanks_as_they_are():
    """A plan never changes, an age counts up, and a reading is blank three times in ten. A blank costs 1."""
    rng, count = np.random.default_rng(0), 500 * 8
    table = pd.DataFrame({"episode": np.arange(count) // 8, "action": rng.integers(2, size=count)})
    table["obs_plan"] = np.array(["a", "b"])[table.episode % 2]
    table["obs_age"], table["obs_calls"] = table.episode % 50 + np.arange(count) % 8, rng.poisson(1, count)
    table["obs_reading"] = np.where(rng.random(count) < 0.3, np.nan, rng.normal(size=count))
    table["reward"] = table.obs_calls + (table.obs_plan == "b") * table.action - table.obs_reading.isna()
    seen = []

    def rule(rows):
        seen.append(rows)
        return (rows.obs_plan == "b").astype(int)

    answer = acme_ext.evaluate(table, {"p": rule}, policy_input="table", estimator="model", discount=0.8)["p"]
    assert answer.value == pytest.approx((1 + 0.5 - 0.3) / 0.2, rel=0.04)
    made_up = pd.concat(seen[-30:])
    assert made_up.obs_reading.isna().mean() == pytest.approx(table.obs_reading.isna().mean(), abs=0.05)
    assert set(made_up.obs_age) <= set(table.obs_age) and set(made_up.obs_calls) <= set(table.obs_calls)


def test_stitched_ratios_are_the_policys_occupancy():
    """It always takes action 0, so it stays in state 0 with chance 0.8 and leaves state 1 with chance 0.3."""
    log = dataclasses.replace(logs.two_states(), rewards=logs.two_states().observations[:, 0])
    ratios = nuisances.stitched_ratios(EvaluationTask.create(log, "always:0", discount=0.9))
    occupancy = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.8, 0.3], [0.2, 0.7]]), [1, 0])
    assert [np.mean(ratios * (log.rewards == state)) for state in (0, 1)] == pytest.approx(occupancy, rel=0.05)
    assert ratios[log.actions == 1].mean() < 0.01
