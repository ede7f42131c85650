"""What every estimator promises, against values known exactly. A registered estimator is tested without more ado."""

import dataclasses

import numpy as np
import pytest

from acme_ext.ope import EvaluationTask
from acme_ext.ope.estimators import registry
from tests import logs

SEEK = np.array([[0.2, 0.8], [0.8, 0.2]])
TRAINED = {"fqe", "dfiv", "deep_iv", "deep_gmm", "agmm", "asem", "brm", "mis"}
EVERY = [pytest.param(name, marks=[pytest.mark.slow] * (name in TRAINED)) for name in registry.names()]


def estimate(name, log, policy, **options):
    task = EvaluationTask.create(log, policy, **{"discount": 0.9, "steps": 8} | options)
    estimator = registry.find(name)
    assert estimator.unsuited(task) is None
    found = estimator.estimate(task)
    assert found.influence.shape == (len(task.units),)
    return found


@pytest.mark.parametrize("name", EVERY)
def test_terminal_and_cut_ends_in_one_log(name):
    """Half of the episodes start in a state that pays 1 for ever, and are cut. The rest get 2 once, and terminate."""
    assert estimate(name, logs.both_ends(), "uniform").value == pytest.approx((10 + 2) / 2, rel=0.02)


@pytest.mark.parametrize("name", EVERY)
def test_a_horizon_and_a_policy_that_differs_by_state(name):
    found = estimate(name, logs.two_states(episodes=1500, length=3), logs.by_state(SEEK), discount=1, horizon=3)
    truth = logs.two_state_value(SEEK, 1, horizon=3)
    if name == "brm":  # The dynamics are random, so it is biased, and all that it promises is to say so.
        assert found.interval()[0] < truth < found.interval()[1]
    else:
        assert found.value == pytest.approx(truth, rel=0.08)
        assert np.ptp(found.interval()) < 0.4 * truth


@pytest.mark.parametrize("name", EVERY)
def test_continuous_actions_in_any_units_and_with_a_seed(name):
    log, policy, truth = logs.drift()
    if reason := registry.find(name).unsuited(EvaluationTask.create(log, policy)):
        assert (name, reason) == ("tabular", "It needs discrete actions.")
        return
    found = estimate(name, log, policy, discount=0.5)
    assert found.value == pytest.approx(truth, rel=0.1)
    # Powers of two change no bit but the exponent, so one more run tests both the units and the seed.
    scaled = {"observations": 64 * log.observations, "next_observations": 64 * log.next_observations}
    log = dataclasses.replace(log, **scaled, rewards=1024 * log.rewards)
    again = estimate(name, log, lambda x, rng: policy(x / 64, rng), discount=0.5)
    assert again.value == pytest.approx(1024 * found.value, rel=1e-4)
    assert again.interval() == pytest.approx(1024 * np.array(found.interval()), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("tabular", {"observations": np.random.default_rng(0).normal(size=(200, 1))}, "states that recur"),
        ("model", {"observations": np.zeros((200, 600)), "next_observations": np.zeros((200, 600))}, "512 numbers"),
        ("linear", {"num_actions": 5000}, "1,000 actions"),
        ("wis", {"next_observations": np.full((200, 1), 9.0)}, "steps are missing"),
    ],
)
def test_a_reason_is_given_where_it_does_not_suit(name, change, reason):
    log = dataclasses.replace(logs.corridor(), **change, schema=None)
    assert reason in registry.find(name).unsuited(EvaluationTask.create(log, "uniform"))
