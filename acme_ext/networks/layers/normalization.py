"""Layers that standardise their inputs, by given statistics or by those of the batch."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from numpy.typing import ArrayLike

from acme_ext._utils import files
from acme_ext.errors import InputError, check_range

_EPSILON = 1e-5


class Normalizer(snt.Module):
    """Returns (x - mean) / sqrt(variance + 1e-5) as float32. It computes in float64, which holds large counters.

    Attributes:
      mean: A variable `[n]`, saved with the network and never trained.
      variance: Likewise.
    """

    def __init__(self, mean: ArrayLike, variance: ArrayLike) -> None:
        super().__init__()
        try:
            mean, variance = np.asarray(mean, np.float64), np.asarray(variance, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"mean and variance must be numbers: {error}.") from None
        if mean.shape != variance.shape:
            raise InputError(f"mean has shape {mean.shape} and variance {variance.shape}. Give one of each an input.")
        if not (np.isfinite([mean, variance]).all() and (variance >= 0).all()):
            raise InputError("mean and variance must be finite, and no variance negative. Compute them again.")
        self.mean = tf.Variable(mean, trainable=False, name="mean")
        self.variance = tf.Variable(variance, trainable=False, name="variance")

    def __call__(self, inputs: ArrayLike | tf.Tensor) -> tf.Tensor:
        x = tf.cast(inputs if tf.is_tensor(inputs) else np.asarray(inputs, np.float64), tf.float64)
        if (rank := self.mean.shape.rank) and not self.mean.shape.is_compatible_with(x.shape[-rank:]):
            raise InputError(f"The input has shape {x.shape}. Give rows of the mean's shape, {self.mean.shape}.")
        return tf.cast((x - self.mean) / tf.sqrt(self.variance + _EPSILON), tf.float32)


def read_normalizer(path: files.PathLike, size: int) -> Normalizer:
    """Reads `mean` and `variance` (or `var`), each `[size]`, from an `.npz` file or a JSON object or pair."""
    content: Any
    try:
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as arrays:
                content = dict(arrays)
        else:
            content = json.loads(Path(path).read_bytes())
        if isinstance(content, dict):
            content = content["mean"], content["var" if "var" in content else "variance"]
        normalizer = Normalizer(*content)
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {reason}. Give an .npz or JSON file of `mean` and `variance`.") from None
    if normalizer.mean.shape != [size]:
        raise InputError(f"{path} has means of shape {normalizer.mean.shape}. Give one for each of {size} inputs.")
    return normalizer


class BatchNorm(snt.Module):
    """Standardises each channel: by the batch while training, and otherwise by moving averages.

    Those start at a variance of 1. `snt.BatchNorm`'s start at 0, so until it is trained it multiplies by 316, and an
    agent or a target network uses it before that. A batch of one value has no spread, and is treated as at inference.
    """

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._axis = axis
        self._center = center
        self._scale = scale
        self._momentum = check_range("momentum", momentum, 0, 1)
        self._epsilon = check_range("epsilon", epsilon, 1e-12)

    @snt.once
    def _initialize(self, shape: list[int], dtype: tf.DType) -> None:
        self.scale = tf.Variable(tf.ones(shape, dtype), trainable=self._scale, name="scale")
        self.offset = tf.Variable(tf.zeros(shape, dtype), trainable=self._center, name="offset")
        self.moving_mean = tf.Variable(tf.zeros(shape, dtype), trainable=False, name="moving_mean")
        self.moving_variance = tf.Variable(tf.ones(shape, dtype), trainable=False, name="moving_variance")
        self.batches = tf.Variable(0, dtype=tf.int64, trainable=False, name="batches")

    def __call__(self, inputs: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        rank = len(inputs.shape)
        axis = check_range("axis", self._axis, 1 - rank, rank - 1) % rank
        self._initialize([inputs.shape[axis]] + [1] * (rank - 1 - axis), inputs.dtype)
        mean = self.moving_mean
        variance = self.moving_variance
        if is_training:
            others = [other for other in range(rank) if other != axis]
            several = tf.size(inputs) > inputs.shape[axis]
            moments = zip(tf.nn.moments(inputs, others), (mean, variance), strict=True)
            mean, variance = (tf.where(several, tf.reshape(new, old.shape), old) for new, old in moments)
            count = tf.cast(tf.maximum(self.batches.assign_add(tf.cast(several, tf.int64)), 1), inputs.dtype)
            rate = tf.maximum(1 / count, 1 - self._momentum)  # A plain mean at first, which forgets the start.
            self.moving_mean.assign_add(rate * (mean - self.moving_mean))
            self.moving_variance.assign_add(rate * (variance - self.moving_variance))
        return tf.nn.batch_normalization(inputs, mean, variance, self.offset, self.scale, self._epsilon)
