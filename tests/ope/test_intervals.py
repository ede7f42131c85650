import dataclasses

import numpy as np
import pytest
from scipy import stats

import acme_ext
from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.estimators import registry
from acme_ext.ope.inference.truth import Scores
from benchmarks.tasks import TASKS
from tests import logs

SEEK = np.array([[0.0, 1], [1, 0]])


def mean_of(sample):
    return Measurement(sample.mean(), (sample - sample.mean()) / len(sample))


def test_a_mean_and_a_paired_difference_get_students_intervals():
    half = np.random.default_rng(0).uniform(size=(2, 6))
    a, b = np.hstack([half, 1 - half])  # Neither is skewed.
    assert mean_of(a).interval() == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    difference = mean_of(a + 100 * b) - mean_of(100 * b)
    assert difference.interval() == pytest.approx(tuple(stats.ttest_rel(a + 100 * b, 100 * b).confidence_interval()))


def test_a_skewed_sample_gets_the_interval_of_a_studentised_bootstrap():
    rng = np.random.default_rng(0)
    sample = rng.exponential(size=150)
    draws = rng.choice(sample, (40_000, 150))
    t = (draws.mean(1) - sample.mean()) / stats.sem(draws, axis=1)
    expected = sample.mean() - stats.sem(sample) * np.quantile(t, [0.975, 0.025])
    student = stats.ttest_1samp(sample, 0).confidence_interval()
    assert np.mean(mean_of(sample).interval()) - np.mean(student) == pytest.approx(
        expected.mean() - np.mean(student), rel=0.25
    )


def test_bounds_widen_an_interval_and_add_up_in_a_difference():
    one, other = Measurement(5, np.zeros(9), bounds=(1, 2)), Measurement(1, np.zeros(9), bounds=(0.25, 0.5))
    assert (one.interval(), (one - other).interval()) == ((4, 7), (2.5, 6.25))


def test_the_error_of_fitting_counts_with_its_own_degrees_of_freedom():
    assert Measurement(1, np.zeros(50), 4, 2).interval() == pytest.approx(stats.t.interval(0.95, 2, 1, 2))


@pytest.mark.parametrize("name", ["tabular", "linear"])
@pytest.mark.parametrize(("episodes", "length"), [(50, 20), (1, 1000)])
def test_a_fitted_values_interval_covers_in_95_logs_of_100(name, episodes, length):
    truth, covered = logs.two_state_value(SEEK, 0.9), []
    for seed in range(80):
        task = EvaluationTask.create(logs.two_states(episodes, length, seed), logs.by_state(SEEK), discount=0.9)
        low, high = registry.find(name).estimate(task).interval()
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
@pytest.mark.parametrize(("episodes", "length"), [(1, 1000), (300, 3)])
def test_the_chosen_estimate_covers_on_one_long_episode_and_on_many_cut_ones(episodes, length):
    truth, covered = logs.two_state_value(SEEK, 0.9), []
    for seed in range(40):
        report = acme_ext.evaluate(logs.two_states(episodes, length, seed), {"p": logs.by_state(SEEK)}, discount=0.9)
        covered.append(report["p"].interval[0] <= truth <= report["p"].interval[1])
    assert np.mean(covered) >= 0.87


@pytest.mark.parametrize("candidate", ["late", "never"])
def test_a_log_that_happens_to_hold_few_breakdowns_does_not_flatter_a_policy_that_risks_them(candidate):
    """In some of these logs of 200 machines, the few that were repaired late hardly ever broke down."""
    machine = TASKS["machine"]
    policy = machine.candidates[candidate]
    truth = machine.truth(policy)
    covered = []
    for seed in range(20):
        task = EvaluationTask.create(acme_ext.load_dataset(machine.log(seed)), policy, discount=machine.discount)
        low, high = registry.find("drl").estimate(task).interval()
        covered.append(low < truth < high)
    assert sum(covered) >= 17


def test_features_that_cannot_show_the_value_widen_the_interval():
    """The state is the parity of three flags, which no sum of columns and pairs can tell."""
    log, rng = logs.two_states(episodes=500), np.random.default_rng(0)
    flags = rng.integers(2, size=(log.num_transitions + 1, 2))

    def hidden(states, flags):
        return np.column_stack([flags, (states[:, 0] + flags.sum(1)) % 2])

    arrays = {
        "observations": hidden(log.observations, flags[:-1]),
        "next_observations": hidden(log.next_observations, flags[1:]),
    }
    task = EvaluationTask.create(
        dataclasses.replace(log, **arrays, schema=None), lambda x: SEEK[x.sum(1).astype(int) % 2], discount=0.9
    )
    found = registry.find("linear").estimate(task)
    miss = abs(found.value - logs.two_state_value(SEEK, 0.9))
    assert miss > 4 * found.sampling_variance**0.5
    assert found.fit_variance**0.5 > 0.2 * miss


def test_scores():
    scores = Scores.compare({"a": 5, "b": 4, "c": 1, "unknown": 9}, {"a": 3, "b": 6, "c": 0})
    assert (scores.absolute_errors, scores.regret) == ({"a": 2, "b": 2, "c": 1}, (3, 0, 0))
    assert scores.rank_correlation == pytest.approx(0.5)
    assert Scores.compare({"a": 1}, {"a": 2}).rank_correlation is None
