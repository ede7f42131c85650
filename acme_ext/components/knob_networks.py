"""The actor and the critic of CDBTune (Zhang et al. 2019)."""

from __future__ import annotations

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.components.noisy import NoisyLinear
from acme_ext.errors import check_count
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.layers.normalization import BatchNorm
from acme_ext.networks.layers.randomness import Dropout
from acme_ext.networks.variables import trainable_variables

_LEAK = 0.2
_DROPOUT = 0.3
_WEIGHT_DECAY = 1e-5
_LEAST_SPREAD = 0.4  # In logits: what sigmas of 0.05 would give on 64 features of unit variance.


class _Decayed(snt.Module):
    def regularization_loss(self) -> tf.Tensor:
        """Returns the weight decay, which learners add to their loss."""
        return _WEIGHT_DECAY * tf.add_n([tf.nn.l2_loss(variable) for variable in trainable_variables(self)])


class Actor(_Decayed):
    """Maps states `[B, n_states]` to actions `[B, n_actions]` in [0, 1]. With `noisy`, its head is a `NoisyLinear`."""

    def __init__(self, n_states: int, n_actions: int, noisy: bool = False, *, seed: Seed = 0) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        check_count("n_actions", n_actions)
        self.first = _Dense(check_count("n_states", n_states), 128, rng)
        self.first_norm = _batch_norm()
        self.second = _Dense(128, 128, rng)
        self.dropout = Dropout(_DROPOUT)
        self.third = _Dense(128, 64, rng)
        self.third_norm = _batch_norm()
        self.head = NoisyLinear(64, n_actions, seed=rng) if noisy else _Dense(64, n_actions, rng)

    def __call__(self, state: tf.Tensor, is_training: bool = False, noise: bool = True) -> tf.Tensor:
        """Returns the actions. If `noise` is false, a noisy head uses its means alone."""
        x = self.first_norm(tf.nn.leaky_relu(self.first(state), _LEAK), is_training)
        x = self.dropout(tf.tanh(self.second(x)), is_training)
        x = self.third_norm(tf.tanh(self.third(x)), is_training)
        if not isinstance(self.head, NoisyLinear):
            return tf.sigmoid(self.head(x))
        if is_training or not noise:
            return tf.sigmoid(self.head(x, is_training, noise))
        return tf.sigmoid(_exploring(self.head, x))

    def sample_noise(self) -> None:
        """Draws new noise for a noisy head. A plain one has none."""
        if isinstance(self.head, NoisyLinear):
            self.head.sample_noise()


class Critic(_Decayed):
    """Maps states `[B, n_states]` and actions `[B, n_actions]` to values `[B, 1]`."""

    def __init__(self, n_states: int, n_actions: int, *, seed: Seed = 0) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self.state_input = _Dense(check_count("n_states", n_states), 128, rng)
        self.action_input = _Dense(check_count("n_actions", n_actions), 128, rng)
        self.first = _Dense(256, 256, rng)
        self.first_norm = _batch_norm()
        self.second = _Dense(256, 64, rng)
        self.dropout = Dropout(_DROPOUT)
        self.second_norm = _batch_norm()
        self.head = _Dense(64, 1, rng)

    def __call__(self, state: tf.Tensor, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        x = tf.tanh(tf.concat([self.state_input(state), self.action_input(action)], axis=1))
        x = self.first_norm(tf.nn.leaky_relu(self.first(x), _LEAK), is_training)
        x = self.second_norm(self.dropout(tf.tanh(self.second(x)), is_training), is_training)
        return self.head(x)


def _exploring(head: NoisyLinear, x: tf.Tensor) -> tf.Tensor:
    """Returns the head's output, with its noise scaled up wherever that would spread by less than `_LEAST_SPREAD`.

    The noise is in proportion to the features, which start tiny, and training shrinks the sigmas. Left so, the actions
    would hardly vary, and the critic could learn no slope for the actor to climb.
    """
    mean = head(x, noise=False)
    spread = tf.sqrt(tf.square(x) @ tf.square(head.sigma_w) + tf.square(head.sigma_b))
    return mean + tf.maximum(tf.math.divide_no_nan(_LEAST_SPREAD, spread), 1) * (head(x) - mean)


def _batch_norm() -> BatchNorm:
    """A system's state may hardly vary. The usual epsilon would then magnify each drift of the weights 300-fold."""
    return BatchNorm(momentum=0.9, epsilon=0.1)


class _Dense(snt.Module):
    """A dense layer that is built at once, with weights N(0, 0.01) and biases U(-0.1, 0.1)."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__(name="dense")
        self.w = tf.Variable(rng.normal(0, 0.01, (inputs, outputs)).astype(np.float32), name="w")
        self.b = tf.Variable(rng.uniform(-0.1, 0.1, outputs).astype(np.float32), name="b")

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.cast(inputs, tf.float32), self.w) + self.b
