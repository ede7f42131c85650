"""Layers that take observations in the log's own units."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks.layers import dense
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.layers.images import ConvStack, ImageScaling, is_image, layout
from acme_ext.networks.variables import SavedNames

_SAMPLE_ROWS = 50_000
_SAMPLE_NUMBERS = 2**24
_FRAME_NUMBERS = 2**22
_WIDEST_REAL_BOUND = 1e6  # Environments write "unbounded" as the largest float.
_MAX_RAMPS = 128
_RAMPS_PER_COLUMN = 8
_EMBEDDING_WIDTH = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Scaling:
    """How to standardise a nest of arrays. Calling it flattens, joins and scales the columns: all but the images.

    Attributes:
      mean: What is subtracted from each column `[D]`.
      scale: What each column is then divided by `[D]`.
      sample: Some standardised rows `[n, D]`, from which layers learn the columns' shapes.
      images: How to standardise each image's thumbnail, in the order of the nest.
      frames: The mean and the scale of each image at full size.
      blanks: The columns that have blanks. Each is followed, at the end, by a column of 1 where it is blank. `None`
        where no blank is expected in any column.
      codes: Each column that holds the position of a category, with the number of categories. It is no quantity, so
        it is scaled to 0, and layers take it from `categories`.
    """

    mean: np.ndarray
    scale: np.ndarray
    sample: np.ndarray
    images: tuple[ImageScaling, ...] = ()
    frames: tuple[tuple[Any, Any], ...] = ()
    blanks: np.ndarray | None = None
    codes: tuple[tuple[int, int], ...] = ()

    @classmethod
    def fit(cls, arrays: Any, expect_blanks: bool = False, level_counts: Any = None) -> Scaling:
        """Measures a nest of arrays `[N, ...]`. Columns of 0 and 1 are left alone: scaling would inflate rare ones.

        NaN passes through, unless these arrays have some or `expect_blanks` says that others will. `level_counts` is a
        batch of one row, with the number of categories in each coded column and 0 elsewhere, as a schema gives it.
        """
        leaves, images = _split(arrays)
        order = np.random.default_rng(0).permutation(len(tree.flatten(arrays)[0]))
        width = sum(math.prod(leaf.shape[1:]) for leaf in leaves)
        rows = order[: np.clip(_SAMPLE_NUMBERS // max(1, width), 2, _SAMPLE_ROWS)]
        parts = [np.asarray(leaf[rows]).reshape(len(rows), -1) for leaf in leaves]
        columns = np.concatenate(parts or [np.zeros((len(rows), 0))], axis=1, dtype=np.float64)
        blanks = np.flatnonzero(
            np.concatenate([np.zeros(0), *(np.isnan(x.min(0)).ravel() for x in map(np.asarray, leaves))])
        )
        missing = np.isnan(columns)
        columns = np.where(missing, np.nansum(columns, 0) / np.maximum(1, (~missing).sum(0)), columns)
        binary = np.all((columns == 0) | (columns == 1) | missing, axis=0)
        mean = np.where(binary, 0, columns.mean(0))
        constant = np.ptp(columns, axis=0) <= 1e-12 * abs(mean) * missing.any(0)
        scale = np.where(binary | constant, np.maximum(1, abs(mean)), columns.std(0))
        codes = () if level_counts is None else _codes(arrays, level_counts)
        scale[[column for column, _ in codes]] = np.inf
        sample = np.hstack([np.where(missing, 0, (columns - mean) / scale), missing[:, blanks]]).astype(np.float32)
        thumbnails = tuple(ImageScaling.fit(image, order) for image in images)
        frames = tuple(_fit_frames(image, order) for image in images)
        return cls(mean, scale, sample, thumbnails, frames, blanks if blanks.size or expect_blanks else None, codes)

    @classmethod
    def of_specs(cls, specs: Any) -> Scaling:
        """Scales each bounded column to lie from -1 to 1, unless it lies from 0 to 1. Images go from 0 to 1."""
        lows = [np.zeros(0)]
        highs = [np.zeros(0)]
        images = []
        for spec in tree.flatten(specs):
            low, high = (
                np.broadcast_to(getattr(spec, bound, np.inf), spec.shape).ravel().astype(np.float64)
                for bound in ("minimum", "maximum")
            )
            bounded = (np.maximum(abs(low), abs(high)) < _WIDEST_REAL_BOUND) & (low < high)
            if not layout(spec.shape, spec.dtype):
                bounded &= (low != 0) | (high != 1)
                lows.append(np.where(bounded, low, -1.0))
                highs.append(np.where(bounded, high, 1.0))
            elif bounded.all():
                images.append(ImageScaling(float(low.min()), float(high.max() - low.min())))
            else:
                images.append(ImageScaling.of_dtype(spec.dtype))
        low, high = np.concatenate(lows), np.concatenate(highs)
        frames = tuple((each.mean, each.scale) for each in images)
        return cls((low + high) / 2, (high - low) / 2, np.zeros((0, len(low))), tuple(images), frames)

    def __call__(self, nest: Any) -> tf.Tensor:
        """Returns float32 `[B, D]`. The subtraction is in float64, so a small signal on a large offset survives."""
        scaled = tf.cast((_columns(nest, tf.float64) - self.mean) * (1 / self.scale), tf.float32)
        if self.blanks is None:
            return scaled
        missing = tf.math.is_nan(scaled)
        marks = [tf.cast(tf.gather(missing, self.blanks, axis=1), tf.float32)] if self.blanks.size else []
        return tf.concat([tf.where(missing, 0.0, scaled), *marks], axis=1)

    def categories(self, nest: Any) -> list[tf.Tensor]:
        """Returns int32 `[B]` for each coded column: 0 for a blank or what is no category, or else 1 + its position."""
        found = []
        for column, count in self.codes:
            values = _columns(nest, tf.float32)[:, column]
            found.append(tf.cast(tf.where((values >= 0) & (values < count), values + 1, 0.0), tf.int32))
        return found

    def in_place(self, nest: Any) -> tf.Tensor:
        """Likewise with no further columns: a blank is a number well below all others of its column."""
        columns, marks = tf.split(self(nest), [len(self.mean), -1], axis=1)
        if self.blanks is None or not self.blanks.size:
            return columns
        return columns + marks @ np.diag(self.sample.min(0) - 2)[self.blanks, : len(self.mean)]

    def __deepcopy__(self, memo: dict[int, Any]) -> Scaling:
        return self


class _Embeddings(snt.Module):
    """Maps an observation to one learned vector `[B, 16]` for each coded column.

    The vectors start at 0, so a category that training never meets says nothing.
    """

    def __init__(self, scaling: Scaling) -> None:
        super().__init__(name="embeddings")
        self._scaling = scaling
        self.tables = [_variable(np.zeros((1 + count, _EMBEDDING_WIDTH))) for _, count in scaling.codes]

    def __call__(self, observation: Any) -> list[tf.Tensor]:
        pairs = zip(self.tables, self._scaling.categories(observation), strict=True)
        return [tf.gather(1.0 * table, rows) for table, rows in pairs]  # The product makes the gradient a dense tensor.


def embeddings(scaling: Scaling | None) -> Callable[[Any], list[tf.Tensor]]:
    """Returns the layer for the coded columns. With none it is no module, which a checkpoint would have to hold."""
    return _Embeddings(scaling) if scaling and scaling.codes else _no_embeddings


def _no_embeddings(observation: Any) -> list[tf.Tensor]:
    return []


class Encoder(snt.Module):
    """Maps an observation of any nest to float32 `[B, F]`: its scaled columns, and then what is learned of the rest.

    With no image and no coded column it has no variables, and draws nothing from `seed`.
    """

    saved_names = SavedNames(stacks="_stacks")

    def __init__(self, scaling: Scaling | None = None, seed: Seed = 0, name: str | None = None) -> None:
        """Without `scaling`, columns are taken as they are."""
        super().__init__(name=name)
        self._scaling = scaling
        self._rng = np.random.default_rng(seed)
        self.embeddings = embeddings(scaling)

    def __call__(self, observation: Any) -> tf.Tensor:
        return tf.concat([self.columns(observation), *self.learned_features(observation)], axis=1)

    def columns(self, observation: Any) -> tf.Tensor:
        """Returns all but the images, as `[B, D]`."""
        return self._scaling(observation) if self._scaling else _columns(observation, tf.float32)

    def learned_features(self, observation: Any) -> list[tf.Tensor]:
        """Returns one `[B, F]` for each image, and then for each coded column."""
        _, images = _split(observation)
        scalings = self._scaling.images if self._scaling else [ImageScaling.of_dtype(each.dtype) for each in images]
        self._build(len(images))
        seen = [stack(scale(each)) for stack, scale, each in zip(self._stacks, scalings, images, strict=True)]
        return seen + self.embeddings(observation)

    @snt.once
    def _build(self, count: int) -> None:
        self._stacks = [ConvStack(self._rng) for _ in range(count)]


class InputLayer(snt.Module):
    """A first layer for columns of unknown worth: some skewed, some with thresholds, some mere noise.

    Beside each column it sees ramps between that column's quantiles (Gorishniy et al. 2022), which give it resolution
    where the data lie. A group lasso lets it drop a column, or only that column's ramps. The features of
    images and of coded categories join it linearly.

    Attributes:
      sparsity: The weight of the lasso. It starts at 0.
    """

    saved_names = SavedNames(encoder="_encoder", image_inputs="_learned_inputs")

    def __init__(self, scaling: Scaling, size: int, seed: Seed, name: str | None = None, ramps: bool = True) -> None:
        super().__init__(name=name)
        rng = np.random.default_rng(seed)
        sample = scaling.sample
        self._encoder = Encoder(scaling, rng)
        self._learned_inputs = [dense.linear(size, rng) for _ in (*scaling.images, *scaling.codes)]
        self._spread = sample.std(0)
        self._curved, self._low, self._slope = quantile_ramps(sample, _RAMPS_PER_COLUMN if ramps else 0)
        energy = max(1.0, float(np.square(sample).mean(0).sum()))
        self.w = _variable(rng.normal(0, energy**-0.5, (sample.shape[1], size)))
        self.ramp_w = _variable(rng.normal(0, 0.3 * max(1, self._low.size) ** -0.5, (self._low.size, size)))
        self.b = _variable(rng.normal(0, 0.5, size))
        self.sparsity = tf.Variable(0.0, trainable=False)

    def __call__(self, observation: Any) -> tf.Tensor:
        columns = self._encoder.columns(observation)
        output = columns @ self.w + self.b
        for layer, features in zip(self._learned_inputs, self._encoder.learned_features(observation), strict=True):
            output += layer(features)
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


def scaled_arrays(observation: Any, scaling: Scaling | None) -> list[tf.Tensor]:
    """Returns each array of a batch as float32, standardised and in its own shape. Images keep their full size."""
    leaves, images = _split(observation)
    columns = scaling.in_place(observation) if scaling else _columns(observation, tf.float32)
    parts = iter(tf.split(columns, [math.prod(leaf.shape[1:]) for leaf in leaves], axis=1) if leaves else ())
    frames = iter(scaling.frames if scaling else [(0.0, ImageScaling.of_dtype(each.dtype).scale) for each in images])
    arrays = []
    for leaf in tree.flatten(observation):
        if is_image(leaf):
            mean, scale = next(frames)
            arrays.append((tf.cast(leaf, tf.float32) - mean) * np.float32(1 / scale))
        else:
            arrays.append(tf.reshape(next(parts), [-1, *leaf.shape[1:]]))
    return arrays


def _codes(arrays: Any, level_counts: Any) -> tuple[tuple[int, int], ...]:
    pairs = zip(tree.flatten(arrays), tree.flatten(level_counts), strict=True)
    counts = [count for leaf, own in pairs if not is_image(leaf) for count in own.ravel().tolist()]
    return tuple((column, count) for column, count in enumerate(counts) if count)


def _fit_frames(images: Any, order: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the mean image, which removes a fixed background, and the spread about it."""
    count = np.clip(_FRAME_NUMBERS // math.prod(images.shape[1:]), 16, 1024)
    sample = np.asarray(images[np.sort(order[:count])], np.float32)
    mean = sample.mean(0, np.float64).astype(np.float32)
    return mean, float((sample - mean).std()) or max(1.0, float(abs(mean).max()))


def _split(nest: Any) -> tuple[list[Any], list[Any]]:
    """Returns the arrays of a batch that are not images, and those that are."""
    leaves = tree.flatten(nest)
    return [leaf for leaf in leaves if not is_image(leaf)], [leaf for leaf in leaves if is_image(leaf)]


def _columns(nest: Any, dtype: tf.DType) -> tf.Tensor:
    leaves, images = _split(nest)
    if not leaves:
        return tf.zeros([tf.shape(images[0])[0], 0], dtype)
    return tf.concat([tf.reshape(tf.cast(leaf, dtype), [-1, math.prod(leaf.shape[1:])]) for leaf in leaves], axis=1)


def quantile_ramps(
    sample: np.ndarray, per_column: int, most: int = _MAX_RAMPS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the C columns that take more than two values, and the start and slope `[C, R]` of their ramps."""
    curved = np.flatnonzero(((sample > sample.min(0)) & (sample < sample.max(0))).any(0))
    count = min(per_column, most // max(1, len(curved)))
    if count < 2 or not len(curved):
        return curved, np.zeros(0), np.zeros(0)
    edges = np.quantile(sample[:, curved], np.linspace(0, 1, count + 1), axis=0).T.astype(np.float32)
    widths = np.diff(edges, axis=1)
    return curved, edges[:, :-1], np.where(widths > 1e-6, 1 / np.maximum(widths, 1e-6), 0).astype(np.float32)


def _variable(values: np.ndarray) -> tf.Variable:
    return tf.Variable(values.astype(np.float32))


def _row_norms(matrix: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(matrix), axis=1) + 1e-8)
