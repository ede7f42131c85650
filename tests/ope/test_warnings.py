"""Each warning, raised by a log that deserves it. `test_known_values.py` asserts that sound logs raise none."""

import dataclasses

import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputWarning
from acme_ext.ope import EvaluationTask, Measurement, diagnostics
from acme_ext.ope.propensities import Propensities
from tests import logs


def evaluate(log, policy, **options):
    with pytest.warns(InputWarning):
        found = acme_ext.evaluate(log, {"policy": policy}, **{"discount": 0.9, "estimator": "fqe"} | options)["policy"]
    return found, {caveat.code for caveat in found.warnings}


@pytest.mark.slow
def test_an_action_that_was_never_logged_gets_no_verdict():
    log = logs.corridor(episodes=200)
    log = dataclasses.replace(log, actions=np.zeros(1000, int), action_probs=np.ones(1000))
    found, codes = evaluate(log, lambda observations: np.ones(len(observations), int))
    assert "poor_coverage" in codes
    assert "bad_propensities" not in codes
    assert found.decision == "cannot_tell"


@pytest.mark.slow
def test_a_hidden_clock_fails_the_self_check():
    """Only the first step pays, and the observation does not show which step it is."""
    log = logs.corridor(episodes=100)
    blind = {"observations": np.zeros((500, 1)), "next_observations": np.zeros((500, 1)), "rewards": log.steps == 0}
    _, codes = evaluate(dataclasses.replace(log, **blind), "uniform", discount=0.5)
    assert "self_check_failed" in codes


@pytest.mark.slow
def test_a_fit_that_stops_too_soon_is_caught():
    """The reward peaks sharply, at 1, where the action equals the observation. A short fit blurs that peak."""
    x, actions = np.random.default_rng(0).uniform(-1, 1, (2, 3000, 1))
    log = acme_ext.Dataset(
        observations=x,
        actions=actions,
        rewards=np.cos(6 * (actions - x))[:, 0],
        next_observations=x,
        episode_lengths=[1] * 3000,
        terminated=[True] * 3000,
    )
    assert "not_converged" in evaluate(log, lambda x: x, discount=0.99, steps=600)[1]


@pytest.mark.parametrize(("value", "raises"), [(-3, True), (0.9, True), (4.1, False), (10, False), (10.5, True)])
def test_out_of_range(value, raises):
    caveat = diagnostics.out_of_range(
        EvaluationTask.create(logs.corridor(), discount=0.9), Measurement(value, np.zeros(40))
    )
    assert (caveat and caveat.code) == ("out_of_range" if raises else None)


def test_intervals_that_meet_do_not_disagree():
    task, noise = EvaluationTask.create(logs.corridor(), discount=0.9), np.resize([0.05, -0.05], 40)
    estimates = {"fqe": Measurement(4, noise), "dr": Measurement(5, noise)}
    assert diagnostics.estimators_disagree(task, "fqe", estimates) is None
    assert diagnostics.estimators_disagree(task, "fqe", estimates | {"wis": Measurement(7, noise)})


@pytest.mark.parametrize(
    ("claimed", "fault"), [(0.5, None), (0.8, "average 0.62"), (0.3, "better"), (1, "certain"), (50, "row 0")]
)
def test_claimed_probabilities_are_tested_against_the_actions(claimed, fault):
    log = dataclasses.replace(logs.two_states(), action_probs=np.full(20_000, claimed))
    found = Propensities(log, np.full((20_000, 2), 0.5)).fault
    assert found is None if fault is None else fault in found


@pytest.mark.slow
def test_bad_propensities_give_way_to_a_fitted_model():
    log = logs.two_states(episodes=1000, length=3)
    log = dataclasses.replace(log, action_probs=np.where(log.actions, 0.9, 0.5))
    found, codes = evaluate(log, logs.by_state([[0.2, 0.8], [0.8, 0.2]]), estimator="pdis", horizon=3, steps=200)
    assert codes == {"bad_propensities"}
    assert found.value == pytest.approx(logs.two_state_value([[0.2, 0.8], [0.8, 0.2]], 0.9, 3), rel=0.1)
