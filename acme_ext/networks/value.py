"""Q functions that are linear in learned features, so that their last layer can be solved in closed form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.data import Dataset
from acme_ext.errors import InputError
from acme_ext.networks import layers
from acme_ext.networks.inputs import InputLayer, Scaling


class StateActionFeatures(snt.Module):
    """Features of an observation and an action, in the log's own units, with a constant among them.

    A continuous action joins the first layer. Each discrete action has its own copy of the observation's features, so
    one pass serves all actions, and the action may be given as probabilities `[B, A]`.

    Attributes:
      input_layer: The first layer.
      takes_probabilities: Tells learners that they need not call it once for each action.
    """

    def __init__(
        self, log: Dataset, hidden_sizes: Sequence[int] = (64, 64), *, seed: layers.Seed = 0, name: str | None = None
    ) -> None:
        """Takes the shapes and the scaling from `log`."""
        super().__init__(name=name)
        if not hidden_sizes or min(hidden_sizes) < 1:
            raise InputError(f"hidden_sizes is {hidden_sizes}. Give one or more sizes above 0, such as (64, 64).")
        rng = np.random.default_rng(seed)
        self._num_actions, self._width = log.num_actions, hidden_sizes[-1] + 1
        self.takes_probabilities = log.num_actions is not None
        self.input_layer = InputLayer(Scaling.fit(log.observations), hidden_sizes[0], rng)
        self._hidden = layers.hidden_layers(hidden_sizes[1:], rng)
        if log.num_actions is None:
            self._action_input = snt.Sequential([Scaling.fit(log.actions), layers.linear(hidden_sizes[0], rng, 0.5)])

    def feature_dim(self) -> int:
        """Returns the number of features, the constant included."""
        return self._width * (self._num_actions or 1)

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        shares, hidden = self.factors(observation, action)
        hidden = tf.pad(hidden, [[0, 0], [0, 1]], constant_values=1)
        return tf.reshape(shares[:, :, None] * hidden[:, None, :], [-1, self.feature_dim()])

    def factors(self, observation: Any, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each copy's share `[B, A or 1]` and the last hidden layer, whose outer product is the features."""
        first, action = self.input_layer(observation), tf.convert_to_tensor(action)
        if self._num_actions is None:
            first, shares = first + self._action_input(action), tf.ones_like(first[:, :1])
        elif action.dtype.is_integer:
            shares = tf.one_hot(tf.reshape(action, [-1]), self._num_actions)
        else:
            shares = tf.cast(action, tf.float32)
        return shares, self._hidden(layers.silu(first))


class ValueFunction(snt.Module):
    """Q(observation, action) = feature(observation, action) · weight, as `[B, 1]`.

    Attributes:
      feature: Any module of `(observation, action)` with a `feature_dim()`.
      weight: `[feature_dim, 1]`, at first zero.
    """

    def __init__(self, feature: snt.Module, name: str | None = None) -> None:
        super().__init__(name=name)
        self.feature = feature
        self.weight = tf.Variable(tf.zeros([feature.feature_dim(), 1]), name="weight")
        self.takes_probabilities = getattr(feature, "takes_probabilities", False)

    @property
    def _feature(self) -> snt.Module:
        return self.feature

    def feature_dim(self) -> int:
        """Returns the number of features, the constant included."""
        return int(self.weight.shape[0])

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        if not isinstance(self.feature, StateActionFeatures):
            return self.feature(observation, action) @ self.weight
        shares, hidden = self.feature.factors(observation, action)  # The same sum, without the outer product.
        weight = tf.reshape(self.weight, [shares.shape[1], -1])
        values = tf.matmul(hidden, weight[:, :-1], transpose_b=True) + weight[:, -1]
        return tf.reduce_sum(shares * values, axis=1, keepdims=True)
