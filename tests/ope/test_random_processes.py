"""Values, differences and their intervals on random processes, against dynamic programming."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acme_ext
from benchmarks.tasks import TASKS
from tests.ope.processes import Process

QUESTIONS = st.sampled_from([(0.5, None), (0.95, None), (1.0, None), (0.9, 2), (1.0, 4), (1.0, 25)])


def answer(process, log, **options):
    return acme_ext.evaluate(log, {"p": process.policy}, **{"discount": 0.9} | options)["p"]


def errors_in_half_widths(estimate, truth):
    return 2 * abs(estimate.value - truth) / np.ptp(estimate.interval)


@pytest.mark.parametrize("estimator", ["auto", "linear", "model"])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), question=QUESTIONS)
def test_the_value_and_the_difference_are_near_the_truth_and_their_intervals_are_narrow(estimator, seed, question):
    process, (discount, horizon) = Process(seed), question
    found = answer(process, process.log(1500), estimator=estimator, discount=discount, horizon=horizon)
    truth, logged = (process.value(chances, discount, horizon) for chances in (process.target, process.logger))
    assert errors_in_half_widths(found, truth) < 2
    assert errors_in_half_widths(found.difference, truth - logged) < 2
    assert np.ptp(found.interval) < 0.4 * truth
    assert not found.warnings


def test_values_and_differences_are_covered_in_95_logs_of_100_and_with_little_to_spare():
    errors = []
    for seed in range(60):
        process = Process(seed)
        found = answer(process, process.log(300, seed))
        truth, logged = (process.value(chances, 0.9) for chances in (process.target, process.logger))
        errors.append([errors_in_half_widths(found, truth), errors_in_half_widths(found.difference, truth - logged)])
    assert np.mean(np.array(errors) < 1, axis=0).min() >= 0.88
    assert np.median(errors, axis=0).min() > 0.17  # An exact interval has 0.34.


def test_four_times_the_episodes_halve_the_interval():
    process = Process(0)
    small, large = (np.ptp(answer(process, process.log(count)).interval) for count in (1000, 4000))
    assert large / small == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("estimator", ["tabular", "linear", "wis"])
def test_units_ids_and_the_order_of_rows_change_nothing(estimator):
    process, options = Process(1), {"estimator": estimator, "horizon": 3}
    log = process.log(300)
    other = log.assign(reward=-1000 * log.reward, episode=5 * log.episode + 7).sample(frac=1, random_state=0)
    plain, changed = answer(process, log, **options), answer(process, other, **options)
    assert changed.value == pytest.approx(-1000 * plain.value, rel=1e-3)
    assert changed.interval[::-1] == pytest.approx(-1000 * np.array(plain.interval), rel=1e-2)


def test_the_model_counts_what_lies_beyond_its_rollouts():
    """A state decays toward 0, and pays 1 more than ten times itself for ever."""
    states = np.outer(np.linspace(0.5, 1.5, 10), 0.95 ** np.arange(301))
    now = states[:, :-1].reshape(-1, 1)
    log = acme_ext.Dataset(
        observations=now,
        actions=np.random.default_rng(0).normal(size=now.shape),
        rewards=1 + 10 * now[:, 0],
        next_observations=states[:, 1:].reshape(-1, 1),
        episode_lengths=[300] * 10,
        terminated=[False] * 10,
    )
    found = acme_ext.evaluate(log, {"p": np.zeros_like}, estimator="model", discount=0.99)["p"]
    assert found.value == pytest.approx(100 + 10 / (1 - 0.99 * 0.95), rel=0.003)
    assert not found.warnings


def test_the_model_counts_a_large_cost_that_comes_when_the_discount_is_tiny():
    """Wear grows by about 1 a step, which pays 1. Past 40, the machine breaks at a cost of 200."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(150):
        wear = np.cumsum(rng.normal(1, 0.05, 60))
        steps = np.arange(np.argmax(wear > 40))
        row = {"episode": episode, "obs": wear[steps], "action": rng.integers(2, size=len(steps))}
        rows.append(pd.DataFrame(row | {"reward": 1 - 200 * (steps == steps[-1]), "terminated": steps == steps[-1]}))
    log = acme_ext.load_dataset(pd.concat(rows))
    found = acme_ext.evaluate(log, "always:0", estimator="model", discount=0.9)["always:0"]
    assert found.value == pytest.approx(log.returns(0.9).mean(), abs=0.5)  # Without the cost, it is 3.4 more.


@pytest.mark.slow
def test_the_score_is_right_though_its_model_leaks_through_a_wall():
    maze = TASKS["maze"]
    found = acme_ext.evaluate(maze.log(0), {"copy": maze.logger}, discount=maze.discount)["copy"]
    assert errors_in_half_widths(found, maze.truth(maze.logger)) < 1.4
