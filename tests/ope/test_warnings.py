"""Each warning, raised by a log that deserves it. `test_known_values.py` asserts that sound logs raise none."""

import dataclasses

import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputWarning
from acme_ext.ope import Estimator, Measurement
from tests import logs

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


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


class Says(Estimator):
    def __init__(self, name, value, noise=0.0):
        self.name, self._found = name, Measurement(value, np.resize([noise, -noise], 40))

    def estimate(self, task):
        return self._found


def answer_of(*estimators):
    """The corridor pays 1 a step, so every value lies from 1 to 10. The logger's is 4.095."""
    found = acme_ext.evaluate(logs.corridor(), "uniform", estimator=list(estimators), discount=0.9)["uniform"]
    return found, {caveat.code for caveat in found.warnings}


@pytest.mark.parametrize(("value", "reported"), [(-3, 1), (0.9, 1), (4.1, 4.1), (10, 10), (10.5, 10), (500, 10)])
def test_a_value_out_of_range_gives_way_to_the_nearest_and_could_differ_by_anything(value, reported):
    found, codes = answer_of(Says("mine", value))
    assert (found.value, found.difference.value) == pytest.approx((reported, reported - 4.095), abs=0.03)
    assert ("out_of_range" in codes) == (value != reported)
    if value != reported:
        assert found.difference.interval == pytest.approx((1 - 4.095, 10 - 4.095), abs=0.03)
        assert found.decision == "cannot_tell"


@pytest.mark.parametrize(("other", "codes"), [(5, set()), (7, {"estimators_disagree"})])
def test_estimators_disagree_only_if_their_intervals_do_not_meet(other, codes):
    assert answer_of(Says("mine", 4, 0.05), Says("other", other, 0.05))[1] == codes


@pytest.mark.parametrize(
    ("claimed", "fault"),
    [(0.5, None), (0.8, "average 0.6"), (0.3, "better"), (1, "A logged probability of 1 rules out"), (50, "row 0")],
)
def test_claimed_probabilities_are_tested_against_the_actions(claimed, fault):
    log = dataclasses.replace(logs.two_states(), action_probs=np.full(20_000, claimed))
    found = [caveat.message for caveat in acme_ext.evaluate(log, "uniform", discount=0.9)["uniform"].warnings]
    assert not found if fault is None else fault in found[0]


@pytest.mark.slow
def test_bad_propensities_give_way_to_a_fitted_model():
    log = logs.two_states(episodes=1000, length=3)
    log = dataclasses.replace(log, action_probs=np.where(log.actions, 0.9, 0.5))
    found, codes = evaluate(log, logs.by_state([[0.2, 0.8], [0.8, 0.2]]), estimator="pdis", horizon=3, steps=200)
    assert codes == {"bad_propensities"}
    assert found.value == pytest.approx(logs.two_state_value([[0.2, 0.8], [0.8, 0.2]], 0.9, 3), rel=0.1)
