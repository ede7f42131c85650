"""The doubly robust score and its nuisances, each alone, on a process of two states whose Q and ω are known."""

import dataclasses

import numpy as np
import pytest

from acme_ext.ope import DRL, EvaluationTask
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.q import cross_fitted
from acme_ext.ope.nuisances.q.on_log import QOnLog
from tests import logs

POLICY, DISCOUNT = np.array([[0.1, 0.9], [0.8, 0.2]]), 0.8
LOG = logs.two_states(episodes=2000, length=20)
NOW, NEXT = (each[:, 0].astype(int) for each in (LOG.observations, LOG.next_observations))
TASK = EvaluationTask.create(LOG, logs.by_state(POLICY), discount=DISCOUNT)

MOVES = np.stack([1 - logs.TO_ONE, logs.TO_ONE], axis=2)
RESOLVENT = np.linalg.inv(np.eye(2) - DISCOUNT * np.einsum("sa,sat->st", POLICY, MOVES))
VALUES = RESOLVENT @ np.sum(POLICY * logs.REWARD, 1)
TRUE_Q = logs.REWARD + DISCOUNT * MOVES @ VALUES
TRUE_RATIOS = RESOLVENT[0][:, None] * POLICY / (np.bincount(2 * NOW + LOG.actions).reshape(2, 2) / len(NOW))
WRONG_Q, WRONG_RATIOS = TRUE_Q + np.array([[4, -3], [0, 6]]), np.full((2, 2), 1 / (1 - DISCOUNT))


def scored(q, ratios):
    values, weights = np.sum(POLICY * q, 1), ratios[NOW, LOG.actions]
    residuals = LOG.rewards + DISCOUNT * values[NEXT] - q[NOW, LOG.actions]
    arrays = {"start_values": values[NOW[LOG.first_rows]], "final_values": values[NEXT[LOG.last_rows]]}
    return score(
        TASK, QOnLog(**arrays, residuals=residuals, density_ratios=weights, errors=weights * residuals, outflow=1)
    )


def test_with_true_nuisances_its_variance_is_the_efficiency_bound():
    noise = DISCOUNT**2 * (MOVES @ VALUES**2 - (MOVES @ VALUES) ** 2)
    bound = np.mean((TRUE_RATIOS**2 * noise)[NOW, LOG.actions]) / len(NOW)
    found = scored(TRUE_Q, TRUE_RATIOS)
    assert found.sampling_variance == pytest.approx(bound, rel=0.1)
    assert found.value == pytest.approx(VALUES[0], abs=3 * bound**0.5)


@pytest.mark.parametrize(("q", "ratios"), [(WRONG_Q, TRUE_RATIOS), (TRUE_Q, WRONG_RATIOS)])
def test_it_is_right_with_either_nuisance_spoilt(q, ratios):
    assert scored(q, ratios).value == pytest.approx(VALUES[0], rel=0.01)


def test_with_both_spoilt_it_is_off_by_the_product_of_their_errors():
    value_errors = np.sum(POLICY * (WRONG_Q - TRUE_Q), 1)
    bellman_errors = DISCOUNT * MOVES @ value_errors - (WRONG_Q - TRUE_Q)
    product = np.mean(((WRONG_RATIOS - TRUE_RATIOS) * bellman_errors)[NOW, LOG.actions])
    assert abs(product) > 5
    assert scored(WRONG_Q, WRONG_RATIOS).value - VALUES[0] == pytest.approx(product, rel=0.02)


def test_the_fitted_nuisances_are_the_true_ones():
    found = cross_fitted.fitted(TASK).on_log
    assert found.start_values == pytest.approx(VALUES[0], rel=0.01)
    assert found.density_ratios == pytest.approx(TRUE_RATIOS[NOW, LOG.actions], rel=0.06)


@pytest.mark.parametrize("horizon", [1, 3, 30])
def test_under_a_horizon_the_ratios_add_up_the_steps_that_count(horizon):
    task = EvaluationTask.create(LOG, logs.by_state(POLICY), discount=1, horizon=horizon)
    found = cross_fitted.fitted(task).on_log
    truth = logs.two_state_value(POLICY, 1, horizon)
    assert (found.value, np.mean(found.density_ratios * LOG.rewards)) == pytest.approx(
        (truth, truth), rel=0.02, abs=0.01
    )


def test_no_row_is_scored_by_a_fit_that_has_seen_it():
    """Of two actions, only one episode takes the second, and it pays 50. A fit that had seen that would predict it."""
    small = logs.corridor(episodes=100)
    is_rare = small.episode_indices == 0
    log = dataclasses.replace(small, actions=is_rare.astype(int), rewards=50.0 * is_rare)
    found = cross_fitted.fitted(EvaluationTask.create(log, "uniform", discount=0.5)).on_log
    assert found.residuals[is_rare] == pytest.approx(50, rel=0.01)


def test_folds_keep_episodes_whole_and_follow_the_seed():
    one, same, other = (EvaluationTask.create(LOG, TASK.policy, discount=DISCOUNT, seed=seed) for seed in (1, 1, 2))
    assert np.ptp(one.folds().reshape(2000, 20), axis=1).max() == 0
    assert np.mean(one.folds() == other.folds()) == pytest.approx(1 / 3, abs=0.05)
    assert DRL().estimate(one).value == DRL().estimate(same).value != DRL().estimate(other).value
