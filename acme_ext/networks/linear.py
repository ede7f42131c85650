"""Q for a table, from fixed features."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.networks.control import GreedyPolicy
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.networks.layers.inputs import Scaling, quantile_ramps

_MOST_FEATURES, _MOST_WEIGHTS = 128, 640
_RAMPS_PER_COLUMN = 5
_FARTHEST = 4.0  # In a product, so that one outlier does not decide its weight.


class TableBasis:
    """A constant, the columns, ramps along each, and the products of pairs, as far as they fit in `most` features.

    A column levels off at the ends of its logged range.

    Attributes:
      groups: Which of those four each feature is `[F]`.
    """

    def __init__(self, scaling: Scaling, most: int) -> None:
        self._scaling = scaling
        sample = scaling.sample
        width = scaling.sample.shape[1]
        self._range = sample.min(0), sample.max(0)
        self._curved, self._low, self._slope = quantile_ramps(sample, _RAMPS_PER_COLUMN, max(0, most - width) // 2)
        left, right = np.triu_indices(width if 1 + width + self._low.size + width * (width + 1) // 2 <= most else 0)
        self._pairs = [side[(left != right) | np.isin(left, self._curved)] for side in (left, right)]
        self.groups = np.repeat(range(4), [1, width, self._low.size, len(self._pairs[0])])
        self._centre = np.mean(self._uncentred(tf.constant(sample)), axis=0) * (self.groups > 0)

    def __call__(self, observation: Any) -> tf.Tensor:
        """Returns float32 `[B, F]`."""
        columns = self._scaling(observation)
        return self._uncentred(tf.minimum(tf.maximum(columns, self._range[0]), self._range[1])) - self._centre

    def _uncentred(self, columns: tf.Tensor) -> tf.Tensor:
        parts = [tf.ones([tf.shape(columns)[0], 1]), columns]
        if count := self._low.size:
            rises = (tf.gather(columns, self._curved, axis=1)[:, :, None] - self._low) * self._slope
            parts.append(tf.reshape(tf.clip_by_value(rises, 0.0, 1.0), [-1, count]))
        if self._pairs[0].size:
            left, right = (tf.gather(tf.clip_by_value(columns, -_FARTHEST, _FARTHEST), x, axis=1) for x in self._pairs)
            parts.append(left * right)
        return tf.concat(parts, axis=1)


class LinearQ(snt.Module):
    """Maps observations to r + p·v for each action `[B, A]`, less `caution` of its standard errors.

    Attributes:
      basis: The features φ.
      reward: The weights `[F, A]` of the mean reward r.
      survival: Those of the log odds of p, the chance that the episode goes on.
      onward: Those of v, the discounted value of the next state if it does.
      whitening: Takes φ to a vector whose length is the standard error, for noise of size 1 `[A, F, F]`.
      noise: The size of the noise.
      scaling: That of the observations.
      effects: For each coded column, what each of its categories adds to r `[1 + K, A]`.
      variances: The variance of each such effect, for noise of size 1.
    """

    def __init__(self, scaling: Scaling, num_actions: int, caution: float, name: str | None = None) -> None:
        super().__init__(name=name)
        self.basis = TableBasis(scaling, min(_MOST_FEATURES, _MOST_WEIGHTS // (num_actions + 1)))
        self.caution = caution
        width = len(self.basis.groups)
        self.reward, self.survival, self.onward = (tf.Variable(tf.zeros([width, num_actions])) for _ in range(3))
        self.whitening = tf.Variable(tf.zeros([num_actions, width, width]))
        self.noise = tf.Variable(0.0)
        self.scaling = scaling
        self.effects = [tf.Variable(tf.zeros([1 + count, num_actions])) for _, count in scaling.codes]
        self.variances = [tf.Variable(tf.zeros_like(effects)) for effects in self.effects]

    def __call__(self, observation: Any) -> tf.Tensor:
        features = self.basis(observation)
        errors = tf.norm(tf.einsum("bf,afg->bag", features, self.whitening), axis=2)
        for rows, variances in zip(self.scaling.categories(observation), self.variances, strict=True):
            errors = tf.sqrt(errors**2 + tf.gather(variances, rows))
        return mask_illegal(self._values(observation, features) - self.caution * self.noise * errors, observation)

    def expected(self, observation: Any) -> tf.Tensor:
        """Returns Q `[B, A]` with no caution."""
        return self._values(observation, self.basis(observation))

    def _values(self, observation: Any, features: tf.Tensor) -> tf.Tensor:
        values = features @ self.reward + tf.sigmoid(features @ self.survival) * (features @ self.onward)
        for rows, effects in zip(self.scaling.categories(observation), self.effects, strict=True):
            values += tf.gather(effects, rows)
        return values


class CautiousPolicy(GreedyPolicy):
    """Is greedy on a `LinearQ` of rewards divided by `reward_scale`. Its snapshot also offers `advantages`."""

    def __init__(self, network: LinearQ, reward_scale: float, name: str | None = None) -> None:
        super().__init__(snt.Sequential([network, lambda values: reward_scale * values]), name=name)
        self._expected = lambda observation: reward_scale * network.expected(observation)

    def advantages(self, observation: Any) -> tf.Tensor:
        """Returns how much more than the mean of all actions each is expected to earn `[B, A]`."""
        values = self._expected(observation)
        return values - tf.reduce_mean(values, axis=1, keepdims=True)

    def snapshot_functions(self) -> dict[str, Callable[..., tf.Tensor]]:
        return {**super().snapshot_functions(), "advantages": self.advantages}
