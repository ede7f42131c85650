"""Layers that take observations in the log's own units."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks.layers import Seed

_SAMPLE_ROWS = 50_000
_MAX_RAMPS = 128
_RAMPS_PER_COLUMN = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Scaling:
    """How to standardise the columns of a nest of arrays. Calling it flattens, joins and scales a batch.

    Attributes:
      mean: What is subtracted from each column `[D]`.
      scale: What each column is then divided by `[D]`.
      sample: Some standardised rows `[n, D]`, from which layers learn the columns' shapes.
    """

    mean: np.ndarray
    scale: np.ndarray
    sample: np.ndarray

    @classmethod
    def fit(cls, arrays: Any) -> Scaling:
        """Measures a nest of arrays `[N, ...]`. Columns of 0 and 1 are left alone: scaling would inflate rare ones."""
        leaves = [np.asarray(leaf) for leaf in tree.flatten(arrays)]
        count = len(leaves[0])
        rows = np.random.default_rng(0).permutation(count)[:_SAMPLE_ROWS]
        columns = np.concatenate([leaf[rows].reshape(len(rows), -1) for leaf in leaves], axis=1, dtype=np.float64)
        binary = np.all((columns == 0) | (columns == 1), axis=0)
        mean = np.where(binary, 0, columns.mean(0))
        constant = np.ptp(columns, axis=0) == 0
        scale = np.where(binary | constant, np.maximum(1, abs(mean)), columns.std(0))
        return cls(mean, scale, ((columns - mean) / scale).astype(np.float32))

    def __call__(self, nest: Any) -> tf.Tensor:
        """Returns float32 `[B, D]`. The subtraction is in float64, so a small signal on a large offset survives."""
        leaves = [tf.cast(leaf, tf.float64) for leaf in tree.flatten(nest)]
        columns = tf.concat([tf.reshape(leaf, [-1, int(np.prod(leaf.shape[1:]))]) for leaf in leaves], axis=1)
        return tf.cast((columns - self.mean) * (1 / self.scale), tf.float32)

    def __deepcopy__(self, memo: dict[int, Any]) -> Scaling:
        return self


class TabularInput(snt.Module):
    """A first layer for columns of unknown worth: some skewed, some with thresholds, some mere noise.

    Beside each column it sees ramps between that column's quantiles (Gorishniy et al. 2022), which give it resolution
    where the data lie. A group lasso lets it drop a column, or only that column's ramps.

    Attributes:
      sparsity: The weight of the lasso. It starts at 0.
    """

    def __init__(self, scaling: Scaling, size: int, seed: Seed, name: str | None = None) -> None:
        super().__init__(name=name)
        rng, sample = np.random.default_rng(seed), scaling.sample
        self._scaling = scaling
        self._spread = sample.std(0)
        self._curved, self._low, self._slope = _ramps(sample)
        energy = max(1.0, float(np.square(sample).mean(0).sum()))
        self.w = _variable(rng.normal(0, energy**-0.5, (sample.shape[1], size)))
        self.ramp_w = _variable(rng.normal(0, 0.3 * max(1, self._low.size) ** -0.5, (self._low.size, size)))
        self.b = _variable(rng.normal(0, 0.5, size))
        self.sparsity = tf.Variable(0.0, trainable=False)

    def __call__(self, observation: Any) -> tf.Tensor:
        columns = self._scaling(observation)
        output = columns @ self.w + self.b
        if not self._low.size:
            return output
        curved = columns if len(self._curved) == columns.shape[1] else tf.gather(columns, self._curved, axis=1)
        ramps = tf.clip_by_value((curved[:, :, None] - self._low) * self._slope, 0.0, 1.0) - 0.5
        return output + tf.reshape(ramps, [-1, self._low.size]) @ self.ramp_w

    def set_sparsity(self, rows: int, noise: float) -> None:
        """Sets the lasso to just outweigh chance, for a fit to `rows` whose residuals have the spread `noise`.

        It fades out below 16 columns, where there is little to overfit and shrinking would only blur.
        """
        self.sparsity.assign(noise * min(0.02, 2 / rows**0.5) * min(1.0, len(self._spread) / 16) ** 2)

    def regularization_loss(self) -> tf.Tensor:
        """Returns the group lasso, which learners add to their loss."""
        total = tf.reduce_sum(self._spread * _row_norms(self.w))
        if self._low.size:
            total += 0.5 * tf.reduce_sum(_row_norms(tf.reshape(self.ramp_w, [len(self._curved), -1])))
        return self.sparsity * total


def _ramps(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the C columns that take more than two values, and the start and slope `[C, R]` of their ramps."""
    curved = np.flatnonzero(((sample > sample.min(0)) & (sample < sample.max(0))).any(0))
    count = min(_RAMPS_PER_COLUMN, _MAX_RAMPS // max(1, len(curved)))
    if count < 2 or not len(curved):
        return curved, np.zeros(0), np.zeros(0)
    edges = np.quantile(sample[:, curved], np.linspace(0, 1, count + 1), axis=0).T.astype(np.float32)
    widths = np.diff(edges, axis=1)
    return curved, edges[:, :-1], np.where(widths > 1e-6, 1 / np.maximum(widths, 1e-6), 0).astype(np.float32)


def _variable(values: np.ndarray) -> tf.Variable:
    return tf.Variable(values.astype(np.float32))


def _row_norms(matrix: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(matrix), axis=1) + 1e-8)
