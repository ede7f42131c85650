"""The corridor pays 1 a step, so at discount 0.9 every value lies from 1 to 10."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.assessment import Assessment
from acme_ext.ope.diagnostics.coverage import Coverage
from acme_ext.ope.inference import verdicts
from acme_ext.workflows.evaluate import answers
from tests import logs

TASK, NOISE = EvaluationTask.create(logs.corridor(), discount=0.9), np.resize([1.0, -1.0], 40)


def found(value, noise=0.0):
    return Assessment({"fqe": Measurement(value, noise * NOISE)}, "fqe", "", Coverage(1, 0, 0, 40), ())


def compare(candidate, baseline):
    return answers.describe(TASK, "candidate", candidate, baseline)


def test_a_difference_within_the_range_is_the_paired_one():
    candidate, baseline = found(5, 0.11), found(4, 0.1)
    answer = compare(candidate, baseline)
    assert answer.difference.interval == pytest.approx((candidate.answer - baseline.answer).interval(), abs=0.002)
    assert (answer.difference.value, answer.decision) == (1, "better")


def test_a_lost_value_could_differ_by_anything_that_the_rewards_allow():
    answer = compare(found(500), found(4))
    assert (answer.value, answer.difference.value, *answer.difference.interval) == pytest.approx((10, 6, -3, 6), 0.01)


def test_two_values_that_are_clipped_alike_do_not_differ():
    answer = compare(found(10.3, 0.05), found(10.1, 0.05))
    assert (answer.difference.value, answer.decision) == (0, "cannot_tell")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(*[st.floats(-5, 15), st.floats(-0.5, 0.5)] * 2)
def test_a_difference_is_that_of_the_reported_values(value, noise, other_value, other_noise):
    baseline = found(other_value, other_noise)
    answer = compare(found(value, noise), baseline)
    low, high = answer.difference.interval
    assert answer.difference.value == answer.value - verdicts.feasible(TASK, baseline.answer).value
    assert answer.decision == ("better" if low > 0 else "worse" if high < 0 else "cannot_tell")
    assert -9.01 < low <= answer.difference.value <= high < 9.01
