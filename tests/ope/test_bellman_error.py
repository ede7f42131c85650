"""The Bellman error that a report gives, on a log whose true Q is known."""

import dataclasses

import numpy as np
import pytest

import acme_ext
from acme_ext.ope import EvaluationTask
from acme_ext.ope.diagnostics import bellman_error
from acme_ext.ope.nuisances.q import cross_fitted
from tests import logs


@pytest.fixture(scope="module")
def task():
    return EvaluationTask.create(logs.two_states(), "always:0", discount=0.9)


def with_error(task, error):
    q = cross_fitted.fitted(task).on_log
    return bellman_error.measure(task, dataclasses.replace(q, residuals=q.residuals + error))


def test_an_error_at_every_step_counts_as_often_as_it_moves_the_value(task):
    assert with_error(task, 0) < 0.5
    assert with_error(task, 2) == pytest.approx(2 / (1 - 0.9), rel=0.05)


def test_errors_of_opposite_signs_do_not_cancel(task):
    signs = np.where(task.log.observations[:, 0] > 0, 1, -1)
    assert with_error(task, 2 * signs) == pytest.approx(2 / (1 - 0.9), rel=0.1)


def test_an_error_in_an_action_that_the_policy_never_takes_does_not_count(task):
    assert with_error(task, 2 * task.log.actions) < 0.5


def test_a_report_has_it_only_for_an_answer_that_rests_on_q():
    def reported(estimator):
        report = acme_ext.evaluate(logs.two_states(), "uniform", discount=0.9, horizon=3, estimator=estimator)
        return report.to_json()["policies"][0]["bellman_error"]

    assert 0 < reported("tabular") < 0.2
    assert reported("pdis") is None
