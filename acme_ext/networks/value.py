"""Q functions that are linear in learned features, so that their last layer can be solved in closed form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.data import Dataset
from acme_ext.errors import InputError
from acme_ext.networks import modes
from acme_ext.networks.described import DescribedLayers, Hidden
from acme_ext.networks.layers import dense
from acme_ext.networks.layers.inputs import InputLayer, Scaling
from acme_ext.networks.variables import SavedNames


class StateActionFeatures(snt.Module):
    """Features of an observation and an action, in the log's own units, with a constant among them.

    A continuous action joins the first layer. Each discrete action has its own copy of the observation's features, so
    one pass serves all actions, and the action may be given as probabilities `[B, A]`.

    Attributes:
      input_layer: The first layer, or None if the layers are described.
      takes_probabilities: Tells learners that they need not call it once for each action.
    """

    saved_names = SavedNames(action_input="_action_input", described="_described", hidden="_hidden")

    def __init__(
        self,
        data: Dataset,
        hidden_sizes: Hidden = (64, 64),
        *,
        seed: dense.Seed = 0,
        name: str | None = None,
        scaling: Scaling | None = None,
        ramps: bool = True,
    ) -> None:
        """Takes the shapes from the log `data`, and by default the `scaling` of its observations too.

        `hidden_sizes` is the layers' widths, or a description as for `get_layer` with short type names only. Described
        layers are followed by one of `solvable_width`, since the cost of a solve grows with the cube of the features.
        `ramps` is whether the first layer also sees ramps between each column's quantiles.
        """
        super().__init__(name=name)
        rng = np.random.default_rng(seed)
        scaling = scaling or Scaling.fit(data.observations, level_counts=data.schema.level_counts(data.observations))
        self._num_actions = data.num_actions
        self.takes_probabilities = data.num_actions is not None
        self.input_layer: InputLayer | None = None
        self._action_input: Any = Scaling.fit(data.actions) if data.num_actions is None else None
        if isinstance(hidden_sizes, Mapping):
            self._described = DescribedLayers(hidden_sizes, scaling, rng)
            self._width = solvable_width(data) + 1
            self._hidden = dense.hidden_layers([solvable_width(data)], rng)
            return
        if not hidden_sizes or min(hidden_sizes) < 1:
            raise InputError(f"hidden_sizes is {hidden_sizes}. Give one or more widths above 0, such as (64, 64).")
        self._width = hidden_sizes[-1] + 1
        self.input_layer = InputLayer(scaling, hidden_sizes[0], rng, ramps=ramps)
        self._hidden = dense.hidden_layers(hidden_sizes[1:], rng)
        if data.num_actions is None:
            self._action_input = snt.Sequential([self._action_input, dense.linear(hidden_sizes[0], rng, 0.5)])

    def feature_dim(self) -> int:
        """Returns the number of features, the constant included."""
        return self._width * (self._num_actions or 1)

    def __call__(self, observation: Any, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        shares, hidden = self._factors(observation, action, is_training)
        hidden = tf.pad(hidden, [[0, 0], [0, 1]], constant_values=1)
        return tf.reshape(shares[:, :, None] * hidden[:, None, :], [-1, self.feature_dim()])

    def _factors(self, observation: Any, action: tf.Tensor, is_training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each copy's share `[B, A or 1]` and the last hidden layer, whose outer product is the features."""
        action = tf.convert_to_tensor(action)
        continuous = [self._action_input(action)] if self._num_actions is None else []
        if self.input_layer is None:
            first = self._described(observation, *continuous, is_training=is_training)
        else:
            first = dense.silu(sum(continuous, self.input_layer(observation)))
        if continuous:
            shares = tf.ones_like(first[:, :1])
        elif action.dtype.is_integer:
            shares = tf.one_hot(tf.reshape(action, [-1]), self._num_actions)
        else:
            shares = tf.cast(action, tf.float32)
        return shares, self._hidden(first)


def solvable_width(log: Dataset) -> int:
    """Returns a width of the last layer that is quick to solve for, given that each discrete action has a copy."""
    return int(np.clip(160 // (log.num_actions or 1), 8, 64))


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

    def __call__(self, observation: Any, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        if not isinstance(self.feature, StateActionFeatures):
            return modes.call(self.feature, observation, action, is_training=is_training) @ self.weight
        shares, hidden = self.feature._factors(observation, action, is_training)  # The same sum, with no outer product.
        weight = tf.reshape(self.weight, [shares.shape[1], -1])
        values = tf.matmul(hidden, weight[:, :-1], transpose_b=True) + weight[:, -1]
        return tf.reduce_sum(shares * values, axis=1, keepdims=True)
