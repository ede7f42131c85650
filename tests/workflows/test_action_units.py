"""The warning `action_range` tells a policy in other units from a log that noise has widened."""

import numpy as np
import pytest

from acme_ext import load_dataset
from acme_ext.ope import EvaluationTask
from acme_ext.workflows.evaluate import candidates

STATES, NOISE = np.random.default_rng(0).standard_normal((2, 5000, 1))
EVEN = np.random.default_rng(1).uniform(-1, 1, STATES.shape)
WIDENED = np.tanh(2 * STATES) + 0.4 * NOISE


def squashed(states):
    return np.tanh(3 * states)


def warns(actions, policy=squashed):
    states = np.broadcast_to(STATES[: len(actions)], actions.shape)
    ends = np.ones(len(actions), bool)
    log = load_dataset({"obs": states, "action": actions, "reward": states[:, 0], "terminated": ends})
    return "action_range" in [caveat.code for caveat in candidates.caveats(EvaluationTask.create(log, policy))]


NOISY = {
    "smooth": WIDENED,
    "loud": np.tanh(2 * STATES) + NOISE,
    "bang_bang": np.sign(STATES) + 0.3 * NOISE,
    "one_sided": np.clip(STATES, -1, 0.6) + 0.3 * NOISE,
    "nothing_but_noise": NOISE,
    "heavy_tailed": np.tanh(STATES) + 0.2 * NOISE**3,
    "rounded": WIDENED.round(1),
    "one_stray": np.vstack([[[3.0]], EVEN[1:]]),
}
WIDER = {
    "random_torques": 2 * EVEN,
    "controller": 2 * np.tanh(2 * STATES),
    "noisy_controller": 2 * np.tanh(STATES) + 0.3 * NOISE,
    "clipped": np.clip(STATES + 0.3 * NOISE, -2, 2),
    "unbounded": 10 * NOISE,
}


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("logger", NOISY)
def test_unclipped_noise_is_no_sign_of_other_units(logger, rows):
    assert not warns(NOISY[logger][:rows])


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("logger", WIDER)
def test_a_tanh_is_caught_on_a_log_of_wider_actions(logger, rows):
    assert warns(WIDER[logger][:rows])


def test_each_action_is_judged_alone():
    assert warns(np.hstack([WIDENED, 2 * EVEN]))


def test_actions_far_outside_a_noisy_log_are_caught():
    assert warns(WIDENED, lambda states: 10 * states)
