"""Importance sampling against sums worked by hand, and its intervals against repeated logs."""

import numpy as np
import pytest

from acme_ext import Dataset
from acme_ext.ope.importance import ImportanceWeights
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target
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
TARGET = Target(np.tile([0.8, 0.2], (6, 1)), np.tile([0.8, 0.2], (6, 1)))  # The weights are 2; 1, ½, 2; 1, 2.
FIT = Solution(
    start_values=np.array([3.0, 6, 9]),
    final_values=np.array([99.0, 99, 10]),
    density_ratios=np.ones(6),
    residuals=np.array([1.0, 0, 2, 0, -1, 1]),
)


def weigh(log, target, discount, horizon=None):
    question = Question.ask(log, discount, horizon)
    ratios = Propensities(log, np.full((log.num_transitions, 2), 0.5)).ratios(target, trust_log=True)
    return ImportanceWeights(question, ratios), Measurement(0, np.zeros(question.units[-1] + 1))


def test_uneven_episodes_match_a_calculation_by_hand():
    weights, exact = weigh(UNEVEN, TARGET, discount=0.5)
    first, second, third = 2 * 1, 1 * 2 + 0.5 * 0.5 * 4 + 0.25 * 2 * 8, 1 * 3 + 0.5 * 2 * 5 + 0.25 * 2 * 10
    assert weights.per_decision(FIT, exact).value == pytest.approx((first + second + third) / 3)
    # An episode that has ended keeps its weight: the steps' totals are 2+1+1, 2+½+2 and 2+2+2.
    by_step = (2 * 1 + 2 + 3) / 4 + 0.5 * (0.5 * 4 + 2 * (5 + 0.5 * 10)) / 4.5 + 0.25 * (2 * 8) / 6
    assert weights.weighted(FIT, exact).value == pytest.approx(by_step)
    assert weights.doubly_robust(FIT, exact).value == pytest.approx(6 + (2 - 1) / 4 + 0.5 * (0.5 * 2 + 2) / 4.5)


def test_a_horizon_drops_later_steps_and_closes_nothing_that_reaches_it():
    weights, exact = weigh(UNEVEN, TARGET, discount=1, horizon=2)
    assert weights.per_decision(FIT, exact).value == pytest.approx((2 + (2 + 2) + (3 + 10)) / 3)


def test_the_logging_policys_weights_are_one():
    propensities = Propensities(UNEVEN, np.full((6, 2), 0.5))
    assert propensities.ratios(Target(TARGET.choices, TARGET.choices, is_logged=True), True).tolist() == [1] * 6
    log = logs.two_states(episodes=30, length=5)
    same = Target(np.full((150, 2), 0.5), np.full((150, 2), 0.5))
    weights, exact = weigh(log, same, 0.9, horizon=5)
    assert weights.effective_episodes == pytest.approx(30)
    nothing = Solution(start_values=np.zeros(30), final_values=np.zeros(30), density_ratios=None, residuals=None)
    for estimate in (weights.per_decision(nothing, exact), weights.weighted(nothing, exact)):
        assert estimate.value == pytest.approx(log.returns(0.9).mean())


def test_intervals_cover_the_truth_in_95_logs_of_100():
    chances, covered = np.array([[0.3, 0.7], [0.6, 0.4]]), []
    truth = logs.two_state_value(chances, 0.9, horizon=4)
    for seed in range(200):
        log = logs.two_states(episodes=200, length=4, seed=seed)
        choices = logs.by_state(chances)(log.observations)
        weights, exact = weigh(log, Target(choices, choices), 0.9, horizon=4)
        zero = Solution(
            start_values=np.zeros(200), final_values=np.zeros(200), density_ratios=None, residuals=log.rewards
        )
        methods = (weights.per_decision, weights.weighted, weights.doubly_robust)
        covered.append([low <= truth <= high for low, high in (method(zero, exact).interval() for method in methods)])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)
