"""The noise of the quantities: how they move together in each state, and the shape of what is left.

A jolt moves all of a robot's joints in a way that its pose dictates. Noise of the same size that ignores this leads to
states that the robot cannot be in, and makes it fall. So each quantity's noise is predicted from those before it, as
in an autoregressive model (Zhang et al. 2021), but linearly, which needs only one pass of a network.

Each group of noise is centred, since its mean is luck and would act as a drift.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.networks.stacked import StackedMLP
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model.outcomes import Outcomes

_MOST_COUPLINGS = 400  # With more quantities, each is predicted from the first few only.
_LEAST_SPREAD = 0.01
_FARTHEST = 2.0  # A draw lies within this many times the range of the logged residuals.
_ROWS_IN_A_CELL, _MOST_CELLS = 300, 96


class Covariance(snt.Module):
    """Whitens residuals e as (I + C)·e / σ, where σ and the strictly lower triangle C depend on the inputs."""

    def __init__(self, inputs: np.ndarray, residuals: np.ndarray, width: int, rng: np.random.Generator) -> None:
        """Starts from the covariance of all the `residuals` `[N, Q]`."""
        super().__init__(name="covariance")
        self._count = count = residuals.shape[1]
        self._leading = leading = min(count, max(1, _MOST_COUPLINGS // count))
        rows, columns = np.tril_indices(count, -1, leading)
        moments = residuals.T.astype(float) @ residuals / len(residuals) + _LEAST_SPREAD**2 * np.eye(count)
        whitening = np.linalg.inv(np.linalg.cholesky(moments))
        couplings = (whitening / whitening.diagonal()[:, None])[rows, columns] * (leading == count)
        spreads = 1 / whitening.diagonal() if leading == count else np.sqrt(moments.diagonal())
        self.network = StackedMLP(1, [inputs.shape[1], width, width], np.append(np.log(spreads), couplings), rng)
        self._places = np.full((count, leading), len(rows))
        self._places[rows, columns] = np.arange(len(rows))
        self._from = np.eye(count, dtype=np.float32)[:, columns]
        self._to = np.eye(count, dtype=np.float32)[rows]

    def __call__(self, inputs: tf.Tensor, residuals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the whitened residuals and σ, each `[B, Q]`."""
        spreads, couplings = self._predict(inputs)
        return (residuals + (residuals @ self._from * couplings) @ self._to) / spreads, spreads

    def loss(self, batch: Any) -> tf.Tensor:
        """Is the Gaussian negative log likelihood of residuals that stand in the place of the next observation."""
        white, spreads = self(batch.observation, batch.next_observation)
        return tf.reduce_mean(tf.reduce_sum(tf.square(white) / 2 + tf.math.log(spreads), -1))

    def colour(self, inputs: tf.Tensor, white: tf.Tensor) -> tf.Tensor:
        """Undoes the whitening."""
        spreads, couplings = self._predict(inputs)
        matrix = tf.gather(tf.pad(couplings, [(0, 0), (0, 1)]), self._places, axis=1)
        own = (white * spreads)[..., None]
        leading = self._leading
        first = tf.linalg.triangular_solve(tf.eye(leading) + matrix[:, :leading], own[:, :leading])
        return tf.concat([first, own[:, leading:] - matrix[:, leading:] @ first], 1)[..., 0]

    def _predict(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self.network(inputs)[0]
        return _LEAST_SPREAD + tf.exp(tf.minimum(outputs[:, : self._count], 2.0)), outputs[:, self._count :]


class Noise(snt.Module):
    """Draws the whitened residual of a logged row with a like state and action, so that the noise keeps its shape."""

    def __init__(
        self,
        outcomes: Outcomes,
        covariance: Covariance,
        inputs: np.ndarray,
        residuals: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Takes some rows' `inputs`, and their `residuals` in units of their spreads."""
        super().__init__(name="noise")
        self._covariance = covariance
        emphasis = np.ones(inputs.shape[1], np.float32)
        emphasis[inputs.shape[1] - (outcomes.num_actions or 0) :] = 3  # A discrete action counts most.
        count = np.clip(len(inputs) // _ROWS_IN_A_CELL, 1, _MOST_CELLS)
        centres = np.unique(inputs[rng.choice(len(inputs), count)] * emphasis, axis=0)
        self._directions = (centres * emphasis).T
        self._offsets = np.sum(centres**2, 1) / 2
        cells = chunks.apply(lambda part: self._cells(part).numpy(), inputs)
        white = chunks.apply(lambda pair: covariance(*map(tf.constant, pair))[0].numpy(), (inputs, residuals))
        self._sizes = np.bincount(cells, minlength=len(centres))
        # The mean of a cell's few rows is luck, which would push every rollout that passes through it the same way.
        sums = np.column_stack([np.bincount(cells, column, len(centres)) for column in white.T])
        white -= (sums / np.maximum(self._sizes, 1)[:, None])[cells]
        self._pool = tf.constant(white[np.argsort(cells, kind="stable")])
        self._low = _FARTHEST * residuals.min(0).clip(max=0)
        self._high = _FARTHEST * residuals.max(0).clip(min=0)

    def __call__(self, inputs: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        """Returns a draw for each quantity `[B, Q]`, in units of its spread, which the float64 `uniforms` decide."""
        cells = self._cells(inputs)
        back = tf.cast(uniforms * tf.gather(self._sizes.astype(float), cells), tf.int64)
        white = tf.gather(self._pool, tf.maximum(tf.gather(np.cumsum(self._sizes), cells) - 1 - back, 0))
        return tf.clip_by_value(self._covariance.colour(inputs, white), self._low, self._high)

    def _cells(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.argmax(tf.matmul(inputs, self._directions) - self._offsets, 1)
