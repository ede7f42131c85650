"""The self-check judges what an estimator answers for the logger, whatever became of the Q on which that rests."""

import dataclasses

import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputWarning
from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.diagnostics import self_check
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.q.on_log import QOnLog
from tests import logs

# One state pays 1 a step and is cut after five steps, so the value is 10, and the logged steps earn 4.095 of it.
TREADMILL = EvaluationTask.create(logs.treadmill(), discount=0.9)
TOO_LOW = QOnLog(
    start_values=np.full(40, 6.0),
    final_values=np.full(40, 6.0),
    residuals=np.full(200, 0.4),
    density_ratios=np.full(200, 10.0),
    errors=np.full(200, 4.0),
    outflow=1.0,
)


def fails(answer, q=TOO_LOW, task=TREADMILL):
    observed, gap = self_check.measure(task, answer, q)
    assert observed == pytest.approx(4.095, abs=1e-3)
    return self_check.check(task, observed, gap) is not None


def test_a_poor_q_fails_only_if_it_is_left_uncorrected():
    assert fails(Measurement(TOO_LOW.value, np.zeros(40)))
    assert not fails(score(TREADMILL, TOO_LOW))


@pytest.mark.parametrize(("error", "failed"), [(0.1, True), (1.0, False)])
def test_an_answer_may_be_off_by_what_its_interval_admits(error, failed):
    assert fails(Measurement(TOO_LOW.value, np.zeros(40), fit_variance=error**2)) == failed


def test_a_miss_within_the_answers_own_sampling_error_passes():
    luck = np.repeat(np.resize([3.0, -3.0], 40), 5)
    task = EvaluationTask.create(dataclasses.replace(logs.corridor(), rewards=1 + luck), discount=0.9)
    returns = task.mean(task.log.returns(0.9))
    assert not fails(dataclasses.replace(returns, value=returns.value + 3), None, task)


def test_an_answer_without_a_q_is_tested_on_whole_episodes_only():
    wrong = Measurement(7.0, np.zeros(40))
    assert fails(wrong, None, EvaluationTask.create(logs.corridor(), discount=0.9))
    assert not fails(wrong, None)


def test_a_hidden_clock_is_blamed_on_the_estimator_that_it_misleads():
    """Only the first step pays. `auto` follows the logger's episodes and is right, though its Q cannot be."""
    log = logs.corridor(episodes=100)
    blind = {"observations": np.zeros((500, 1)), "next_observations": np.zeros((500, 1)), "rewards": log.steps == 0}
    log = dataclasses.replace(log, **blind)
    with pytest.warns(InputWarning):
        corrected = acme_ext.evaluate(log, "logged", discount=0.5, history="none")
        direct = acme_ext.evaluate(log, "logged", discount=0.5, estimator="linear")
    assert corrected.self_check.estimated == pytest.approx(1, abs=0.03)
    assert [caveat.code for caveat in corrected["logged"].warnings] == ["not_markov"]
    assert "self_check_failed" in [caveat.code for caveat in direct["logged"].warnings]
