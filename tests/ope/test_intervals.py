import numpy as np
import pytest
from scipy import stats

from acme_ext.ope import direct, last_layer
from acme_ext.ope.assessment import assess
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.scores import Scores
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target
from tests import logs

SEEK = np.array([[0.0, 1], [1, 0]])


def mean_of(sample):
    return Measurement(sample.mean(), (sample - sample.mean()) / len(sample))


def test_a_mean_and_a_paired_difference_get_students_intervals():
    a, b = np.random.default_rng(0).uniform(size=(2, 12))
    assert mean_of(a).interval() == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    difference = mean_of(a + 100 * b) - mean_of(100 * b)
    assert difference.interval() == pytest.approx(tuple(stats.ttest_rel(a + 100 * b, 100 * b).confidence_interval()))


def test_the_error_of_fitting_counts_with_its_own_degrees_of_freedom():
    assert Measurement(1, np.zeros(50), 4, 2).interval() == pytest.approx(stats.t.interval(0.95, 2, 1, 2))


def lstd(question, features):
    """Solves with fixed features of (state, action), for the policy SEEK."""
    log = question.log
    state, after = log.observations[:, 0].astype(int), log.next_observations[:, 0].astype(int)
    phi, expected = features[state, log.actions], np.einsum("sa,saf->sf", SEEK, features)
    x, affinity = phi - question.discount * expected[after], 2 * SEEK[state, log.actions]
    moments = last_layer.Moments.sum([(phi, x, log.rewards, affinity)])
    weight, alpha = last_layer.solve(moments, expected[0], np.zeros(phi.shape[1]), 0, 1e-12)
    values = np.full(log.num_episodes, expected[0] @ weight)
    ratios = affinity * (phi @ alpha)
    return Solution(
        start_values=values,
        final_values=expected[after[log.last_rows]] @ weight,
        density_ratios=ratios,
        residuals=log.rewards - x @ weight,
    ), affinity


@pytest.mark.parametrize(("episodes", "length"), [(50, 20), (1, 1000)])
def test_the_fitted_values_interval_covers_in_95_logs_of_100(episodes, length):
    truth, covered = logs.two_state_value(SEEK, 0.9), []
    for seed in range(150):
        question = Question.ask(logs.two_states(episodes, length, seed), 0.9)
        solution, affinity = lstd(question, np.eye(4).reshape(2, 2, 4))
        low, high = direct.fitted_value(question, Solution.mean([solution]), affinity).interval()
        covered.append(low <= truth <= high)
    assert 0.91 <= np.mean(covered) <= 1


@pytest.mark.parametrize(("episodes", "length", "chosen"), [(1, 1000, {"fqe"}), (300, 3, {"fqe", "dr"})])
def test_the_chosen_estimate_covers_on_one_long_episode_and_on_many_cut_ones(episodes, length, chosen):
    truth, covered = logs.two_state_value(SEEK, 0.9), []
    for seed in range(60):
        log = logs.two_states(episodes, length, seed)
        question, policy = Question.ask(log, 0.9), logs.by_state(SEEK)
        target = Target(policy(log.observations), policy(log.next_observations))
        solution, affinity = lstd(question, np.eye(4).reshape(2, 2, 4))
        propensities = Propensities(log, np.full((episodes * length, 2), 0.5))
        found = assess(question, target, propensities, affinity, {"fqe": Solution.mean([solution])}, "auto")
        assert found.chosen in chosen
        covered.append(found.answer.interval()[0] <= truth <= found.answer.interval()[1])
    assert np.mean(covered) >= 0.88


def test_features_that_confuse_two_states_show_as_shared_error():
    question, truth = Question.ask(logs.two_states(episodes=2000), 0.9), logs.two_state_value(SEEK, 0.9)
    blind, affinity = lstd(question, np.ones((2, 2, 1)))
    found = direct.shared_error(question, blind, affinity)
    assert 0.2 < found.value / (truth - blind.value) < 1.2
    exact = direct.shared_error(question, *lstd(question, np.eye(4).reshape(2, 2, 4)))
    assert abs(exact.value) < 3 * exact.sampling_variance**0.5 < abs(found.value)


def test_scores():
    scores = Scores.compare({"a": 5, "b": 4, "c": 1, "unknown": 9}, {"a": 3, "b": 6, "c": 0})
    assert (scores.absolute_errors, scores.regret) == ({"a": 2, "b": 2, "c": 1}, (3, 0, 0))
    assert scores.rank_correlation == pytest.approx(0.5)
    assert Scores.compare({"a": 1}, {"a": 2}).rank_correlation is None
