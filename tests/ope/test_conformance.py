"""What every estimator promises, against values known exactly. A registered estimator is tested without more ado."""

import dataclasses

import numpy as np
import pytest

from acme_ext.ope import EvaluationTask
from acme_ext.ope.estimators import registry
from tests import logs

SEEK = np.array([[0.2, 0.8], [0.8, 0.2]])
TRAINED = {"fqe", "dfiv", "deep_iv", "deep_gmm", "agmm", "asem", "brm", "mis", "dice"}
GAMES = {"deep_gmm", "agmm", "asem"}
EVERY = [pytest.param(name, marks=[pytest.mark.slow] * (name in TRAINED)) for name in registry.names()]


def estimate(name, log, policy, **options):
    """These logs test ends, horizons and units. They are so plain that the shared solve needs hardly any training."""
    task = EvaluationTask.create(log, policy, **{"discount": 0.9, "steps": None if name == "dice" else 8} | options)
    estimator = registry.find(f"{name}:last_layer=lstd" if name in GAMES else name)
    assert estimator.unsuited(task) is None
    found = estimator.estimate(task)
    assert found.influence.shape == (len(task.units),)
    return found


@pytest.mark.parametrize("name", EVERY)
def test_terminal_and_cut_ends_in_one_log(name):
    """Half of the episodes start in a state that pays 1 for ever, and are cut. The rest get 2 once, and terminate."""
    noise = 0.1 if name == "dice" else 0.02  # It ends with a noisy step, where the others end with a solve.
    assert estimate(name, logs.both_ends(), "uniform").value == pytest.approx((10 + 2) / 2, rel=noise)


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


OWN_ANSWERS = ["dfiv:recipe=paper", "dfiv:last_layer=own", "fqe:last_layer=own", "deep_gmm", "agmm", "asem", "dice"]


@pytest.fixture(scope="module")
def saddle():
    """One task, so that all share the nuisances that check them."""
    log, policy, truth = logs.saddle()
    return EvaluationTask.create(log, policy, discount=0.5), truth


def check_that_it_learns(spec, steps, saddle):
    task, truth = saddle
    found = registry.find(f"{spec}:steps={steps}:batch_size=256").estimate(task)
    if not found.interval()[0] < truth < found.interval()[1]:
        pytest.fail("Its interval must hold the truth, however little it has learned.")
    assert found.value == pytest.approx(truth, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("spec", OWN_ANSWERS)
def test_its_own_answer_where_untrained_features_will_not_do(spec, saddle):
    check_that_it_learns(spec, 2000 if spec in GAMES else 800, saddle)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["dfiv:recipe=paper", "agmm", "dice"])
def test_one_that_was_barely_trained_fails_that(spec, saddle):
    with pytest.raises(AssertionError):
        check_that_it_learns(spec, 8, saddle)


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
