"""A log as a regression of what follows on the state and the action."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from acme import types

from acme_ext.data import Dataset
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.model.states import States

_LAST_STEPS, _THEIR_SHARE = 3, 0.3


class Outcomes:
    """The networks predict what a linear regression leaves of the reward and the quantities, in units of its error.

    Attributes:
      states: The form of the observations.
      columns: Standardises those.
      num_actions: The log's.
      inputs: Each row's state and action `[N, I]`.
      targets: Each row's reward and next quantities, as the networks predict them `[N, 1 + Q]`.
      weights: How much each of those counts `[N, 1 + Q]`. What is blank, or follows the end, does not.
      longest_carry: The largest of the log's discounts, or 1. A short step is discounted by less than γ.
      survival: Each row's discount as a share of that `[N]`.
      repeats: How often each row is drawn `[N]`: more often just before a rare end, whose edge would else be blurred.
    """

    def __init__(self, log: Dataset) -> None:
        self.states = States(log)
        self.num_actions = log.num_actions
        now = self.states.flat(log.observations)
        self.columns = Columns(now)
        self._controls = None if log.num_actions else Columns(log.actions)
        self.inputs = chunks.apply(lambda pair: self.encode(*pair).numpy(), (now, log.actions))
        self.longest_carry = max(1.0, float(log.discounts.max()))
        self.survival = (log.discounts / self.longest_carry).astype(np.float32)

        values = np.column_stack([log.rewards, self.states.flat(log.next_observations)[:, self.states.quantities]])
        self.weights = np.isfinite(values) * self.survival[:, None]
        self.weights[:, 0] = 1
        self._linear, residuals = _regress(self.inputs, np.where(self.weights > 0, values, 0), self.weights)
        self._scale = np.sqrt(np.sum(self.weights * residuals**2, 0) / np.maximum(1e-9, self.weights.sum(0)))
        self.targets = (residuals * (self.weights > 0) / np.where(self._scale > 0, self._scale, 1)).astype(np.float32)

        left = log.episode_lengths[log.episode_indices] - log.steps
        is_late = (left <= _LAST_STEPS) & (log.discounts[log.last_rows] == 0)[log.episode_indices]
        self.repeats = np.where(is_late, max(1, int(_THEIR_SHARE * len(left) / max(1, is_late.sum()))), 1)

    @property
    def transitions(self) -> types.Transition:
        """The rows as a learner takes them. The observation holds the action too."""
        extras = {
            "weights": self.weights[:, 1:],
            "labels": tuple(factor.labels for factor in self.states.factors),
            "share": np.float32(self.repeats.mean() / self.repeats),
        }
        return types.Transition(self.inputs, (), self.targets[:, 0], self.survival, self.targets[:, 1:], extras)

    def encode(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """Returns the networks' inputs."""
        if self._controls is None:
            return tf.concat([_standardised(self.columns, states), tf.one_hot(actions, self.num_actions)], 1)
        return tf.concat([_standardised(self.columns, states), _standardised(self._controls, actions)], 1)

    def decode(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Takes rewards and quantities `[B, 1 + Q]` to the log's units."""
        # One product, since oneDNN would try to fuse a sum to it, and complain of float64 on standard error.
        terms = tf.concat([inputs, tf.ones_like(inputs[:, :1]), targets], 1)
        return tf.cast(terms, tf.float64) @ np.vstack([self._linear, np.diag(self._scale)])


def _standardised(columns: Columns, values: tf.Tensor) -> tf.Tensor:
    """Is `columns(values)` in the graph."""
    scaled = tf.cast((tf.cast(values, tf.float64) - columns.mean) / columns.scale, tf.float32)
    is_blank = tf.math.is_nan(scaled)
    flags = tf.cast(tf.gather(is_blank, columns.blanks, axis=1), tf.float32)
    return tf.concat([tf.clip_by_value(tf.where(is_blank, 0.0, scaled), -1e6, 1e6), flags], 1)


def _regress(inputs: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coefficients `[I + 1, O]` and the residuals of least squares. Each column has its own weights."""
    design = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
    grams = {}
    found = []
    for column, weight in zip(values.T, weights.T, strict=True):
        if (key := hash(weight.tobytes())) not in grams:
            gram = sum((part.T * each.astype(float)) @ part for part, each in chunks.split((design, weight)))
            grams[key] = np.linalg.pinv(gram, 1e-9, hermitian=True)
        found.append(grams[key] @ sum((each * y) @ part for part, each, y in chunks.split((design, weight, column))))
    coefficients = np.transpose(found)
    return coefficients, values - chunks.apply(lambda part: part @ coefficients, design)
