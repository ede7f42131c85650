"""Importance sampling against sums worked by hand, and its intervals against repeated logs."""

from types import SimpleNamespace

import numpy as np
import pytest

from acme_ext import Dataset
from acme_ext.ope import EvaluationTask
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights
from tests import logs

# Episodes of 1, 3 and 2 steps. The last is cut, in a state that is worth 10.
UNEVEN = Dataset(
    observations=np.zeros((6, 1)),
    actions=[0, 0, 1, 0, 1, 1],
    rewards=[1, 2, 4, 8, 3, 5],
    next_observations=np.zeros((6, 1)),
    episode_lengths=[1, 3, 2],
    terminated=[True, True, False],
    action_probs=[0.4, 0.8, 0.4, 0.2, 0.2, 0.1],
    num_actions=2,
)
RATIOS = np.array([0.8, 0.2])[UNEVEN.actions] / UNEVEN.action_probs  # The weights are 2; 1, ½, 2; 1, 2.
FINAL_VALUES = np.array([99.0, 99, 10])


def weigh(discount, horizon=None):
    return ImportanceWeights(EvaluationTask.create(UNEVEN, "uniform", discount=discount, horizon=horizon), RATIOS)


def test_uneven_episodes_match_a_calculation_by_hand():
    weights = weigh(discount=0.5)
    first, second, third = 2 * 1, 1 * 2 + 0.5 * 0.5 * 4 + 0.25 * 2 * 8, 1 * 3 + 0.5 * 2 * 5 + 0.25 * 2 * 10
    assert weights.per_decision(FINAL_VALUES).value == pytest.approx((first + second + third) / 3)
    # An episode that has ended keeps its weight: the steps' totals are 2+1+1, 2+½+2 and 2+2+2.
    by_step = (2 * 1 + 2 + 3) / 4 + 0.5 * (0.5 * 4 + 2 * (5 + 0.5 * 10)) / 4.5 + 0.25 * (2 * 8) / 6
    assert weights.weighted(FINAL_VALUES).value == pytest.approx(by_step)
    q = SimpleNamespace(start_values=np.array([3.0, 6, 9]), residuals=np.array([1.0, 0, 2, 0, -1, 1]))
    assert weights.doubly_robust(q).value == pytest.approx(6 + (2 - 1) / 4 + 0.5 * (0.5 * 2 + 2) / 4.5)


def test_a_horizon_drops_later_steps_and_closes_nothing_that_reaches_it():
    assert weigh(discount=1, horizon=2).per_decision(FINAL_VALUES).value == pytest.approx((2 + (2 + 2) + (3 + 10)) / 3)


def test_the_logging_policys_weights_are_one():
    log = logs.two_states(episodes=30, length=5)
    weights = ImportanceWeights(EvaluationTask.create(log, discount=0.9, horizon=5), np.ones(150))
    assert weights.effective_episodes == pytest.approx(30)
    assert [weights.per_decision().value, weights.weighted().value] == pytest.approx([log.returns(0.9).mean()] * 2)


def test_intervals_cover_the_truth_in_95_logs_of_100():
    chances, covered = np.array([[0.3, 0.7], [0.6, 0.4]]), []
    truth = logs.two_state_value(chances, 0.9, horizon=4)
    for seed in range(200):
        log = logs.two_states(episodes=200, length=4, seed=seed)
        ratios = 2 * chances[log.observations[:, 0].astype(int), log.actions]
        weights = ImportanceWeights(EvaluationTask.create(log, "uniform", discount=0.9, horizon=4), ratios)
        zero = SimpleNamespace(start_values=np.zeros(200), residuals=log.rewards)
        found = (weights.per_decision(), weights.weighted(), weights.doubly_robust(zero))
        covered.append([each.interval()[0] <= truth <= each.interval()[1] for each in found])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)
