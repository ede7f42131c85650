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

from acme_ext import files
from acme_ext.errors import InputError

_EPSILON = 1e-5
_MOMENTUM = 0.1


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
    """Batch normalisation (Ioffe and Szegedy 2015) of `[B, size]`.

    Unlike `snt.BatchNorm` it starts as the identity at inference, and all its variables are floats that a soft target
    can follow. A batch of one has no spread, so it is treated as at inference.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = tf.Variable(np.ones(size, np.float32), name="scale")
        self.offset = tf.Variable(np.zeros(size, np.float32), name="offset")
        self.mean = tf.Variable(np.zeros(size, np.float32), trainable=False, name="mean")
        self.variance = tf.Variable(np.ones(size, np.float32), trainable=False, name="variance")

    def __call__(self, inputs: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        mean, variance = self.mean, self.variance
        if is_training:
            several = tf.shape(inputs)[0] > 1
            batch_mean, batch_variance = tf.nn.moments(inputs, [0])
            mean, variance = tf.where(several, batch_mean, mean), tf.where(several, batch_variance, variance)
            self.mean.assign_add(_MOMENTUM * (mean - self.mean))
            self.variance.assign_add(_MOMENTUM * (variance - self.variance))
        return (inputs - mean) * (self.scale * tf.math.rsqrt(variance + _EPSILON)) + self.offset
