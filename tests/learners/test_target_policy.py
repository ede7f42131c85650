"""Each form of policy, on one repeating state whose reward is the action: Q(a) = a + γ·E[a'] / (1 - γ)."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from acme import types

from acme_ext.errors import InputError
from acme_ext.learners import FQELearner
from acme_ext.networks import ValueFunction
from acme_ext.replay import InMemoryBatches
from tests.learners.problems import Fixed, dfiv

tfd = tfp.distributions
SIZE = 6000
STATE = np.ones((SIZE, 1), np.float32)
DISCRETE = np.arange(SIZE, dtype=np.int32) % 3
CONTINUOUS = np.linspace(-2, 2, SIZE, dtype=np.float32)[:, None]
CHANCES = np.float32([0.1, 0.2, 0.7])


def problem(action, extras=()):
    """Continuous actions earn their square, so that a policy's spread counts as well as its mean."""

    def features(observation, action):
        if action.dtype.is_integer:
            return tf.one_hot(action, 3)
        return tf.concat([action**2 - 1, action, observation], axis=1)

    reward = action if action.ndim == 1 else action[:, 0] ** 2
    rows = types.Transition(STATE, action, np.float32(reward), STATE[:, 0], STATE, extras)
    return ValueFunction(Fixed(features, 3)), InMemoryBatches(rows), reward


POLICIES = {  # The logged actions, the policy, its mean reward, and the error that sampling may cause.
    "integers": (DISCRETE, lambda s: tf.cast(2 * s[:, 0], tf.int64), 2.0, 1e-4),
    "probabilities": (DISCRETE, lambda s: s * CHANCES, 1.6, 1e-4),
    "categorical": (DISCRETE, lambda s: tfd.Categorical(logits=s * np.log(CHANCES) + 5), 1.6, 1e-4),
    "one_hot_categorical": (DISCRETE, lambda s: tfd.OneHotCategorical(probs=s * CHANCES), 1.6, 1e-4),
    "continuous": (CONTINUOUS, lambda s: 0.5 * s, 0.25, 1e-4),
    "gaussian": (CONTINUOUS, lambda s: tfd.MultivariateNormalDiag(0.5 * s, 0.6 * s), 0.25 + 0.36, 0.05),
}


@pytest.mark.parametrize("name", POLICIES)
def test_dfiv_finds_the_closed_form_value(name):
    action, policy, mean_reward, tolerance = POLICIES[name]
    value, rows, reward = problem(action)
    dfiv(value, value.feature, policy, rows, discount=0.5, stage1_reg=0.0, stage2_reg=0.0).solve()
    np.testing.assert_allclose(value(STATE, tf.constant(action))[:, 0], reward + mean_reward, atol=tolerance)


def assert_fqe_finds(mean_reward, action, policy, extras=(), jit_compile=False):
    value, rows, reward = problem(action, extras)
    options = {"learning_rate": lambda done: 0.1 * 0.99**done, "checkpoint": False, "jit_compile": jit_compile}
    FQELearner(value, policy, 0.5, rows, **options).run(500)
    np.testing.assert_allclose(value(STATE, tf.constant(action))[:, 0], reward + mean_reward, atol=0.03)


@pytest.mark.parametrize("name", POLICIES)
def test_fqe_finds_the_closed_form_value(name):
    action, policy, mean_reward, _ = POLICIES[name]
    assert_fqe_finds(mean_reward, action, policy, jit_compile=name == "gaussian")  # Sampling must work under XLA.


def test_samples_in_the_extras_stand_in_for_the_policy():
    samples = np.tile(np.float32([[0], [1]]), (SIZE, 1, 1))
    assert_fqe_finds(0.5, CONTINUOUS, None, {"next_action": samples})


@pytest.mark.parametrize(
    ("action", "policy", "message"),
    [
        (DISCRETE, lambda s: s * [2.0, -1.0, 0.0], "softmax if they are logits"),
        (DISCRETE, lambda s: s * [2.0, 1.0, 3.0], "softmax if they are logits"),
        (DISCRETE, lambda s: tf.cast(s * [0.0, 0.0, 1.0], tf.int32), r"shape \[3\] for each row"),
        (CONTINUOUS, lambda s: s * [1.0, 1.0], r"shape \[2\] for each row"),
        (DISCRETE, None, "no policy to evaluate"),
    ],
)
def test_an_unusable_policy_is_refused(action, policy, message):
    value, rows, _ = problem(action)
    with pytest.raises(InputError, match=message):
        FQELearner(value, policy, 0.5, rows, checkpoint=False)
