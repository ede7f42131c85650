"""Initial weights by name. They come from a seed, not from TensorFlow's global state."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import sonnet as snt
import tensorflow as tf
from numpy.random import Generator

from acme_ext.errors import check_range
from acme_ext.networks.builders.checks import Place
from acme_ext.networks.builders.specs import Kind
from acme_ext.networks.layers.dense import Seed

_Shape = tuple[int, ...]
_Mode = Literal["fan_in", "fan_out", "fan_avg", "FAN_IN", "FAN_OUT", "FAN_AVG"]
_Distribution = Literal["truncated_normal", "normal", "untruncated_normal", "uniform"]
_TRUNCATED_SPREAD = 0.87962566  # Of a standard normal that is cut at ±2.


def get_initializer(hparams: Any = None, *, seed: Seed = 0) -> snt.initializers.Initializer | None:
    """Returns a function of `(shape, dtype)`, or None for None.

    Args:
      hparams: A spec, such as `{"type": "random_uniform_initializer", "kwargs": {"minval": -0.1, "maxval": 0.1}}`.
      seed: Decides the series of draws, unless the spec's kwargs have a `seed`.
    """
    return None if hparams is None else INITIALIZERS.build(hparams, Place.top(seed))


class _Drawn(snt.initializers.Initializer):
    def __init__(self, rng: Generator, draw: Callable[[Generator, _Shape], np.ndarray]) -> None:
        self._rng = rng
        self._draw = draw

    def __call__(self, shape: Sequence[int], dtype: tf.DType = tf.float32) -> tf.Tensor:
        return tf.cast(self._draw(self._rng, tuple(shape)), dtype)


def _constant(rng: Generator, value: float | Sequence[Any] | np.ndarray = 0.0) -> _Drawn:
    return _Drawn(rng, lambda _, shape: np.full(shape, value, np.float64))


def _uniform(rng: Generator, minval: float = 0.0, maxval: float = 1.0) -> _Drawn:
    check_range("maxval", maxval, minval)
    return _Drawn(rng, lambda rng, shape: rng.uniform(minval, maxval, shape))


def _normal(rng: Generator, mean: float = 0.0, stddev: float = 1.0) -> _Drawn:
    check_range("stddev", stddev, 0)
    return _Drawn(rng, lambda rng, shape: rng.normal(mean, stddev, shape))


def _truncated_normal(rng: Generator, mean: float = 0.0, stddev: float = 1.0) -> _Drawn:
    check_range("stddev", stddev, 0)
    return _Drawn(rng, lambda rng, shape: mean + stddev * _within_two(rng, shape))


def variance_scaling(
    rng: Generator, scale: float = 1.0, mode: _Mode = "fan_in", distribution: _Distribution = "truncated_normal"
) -> _Drawn:
    """Draws with a variance of `scale` over the number of a unit's inputs, of its outputs, or the mean of both."""
    check_range("scale", scale, 0)

    def draw(rng: Generator, shape: _Shape) -> np.ndarray:
        fan_in, fan_out = (math.prod(shape[:-2]) * size for size in (shape * 2 or (1, 1))[-2:])
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[mode.lower()]
        spread = math.sqrt(scale / max(1, fan))
        if distribution == "uniform":
            return spread * math.sqrt(3) * rng.uniform(-1, 1, shape)
        if distribution == "truncated_normal":
            return spread / _TRUNCATED_SPREAD * _within_two(rng, shape)
        return rng.normal(0, spread, shape)

    return _Drawn(rng, draw)


def glorot(rng: Generator, uniform: bool = True) -> _Drawn:
    """The default of every layer's kernel (Glorot and Bengio 2010)."""
    return variance_scaling(rng, 1, "fan_avg", "uniform" if uniform else "truncated_normal")


def _orthogonal(rng: Generator, gain: float = 1.0) -> _Drawn:
    def draw(rng: Generator, shape: _Shape) -> np.ndarray:
        left, _, right = np.linalg.svd(rng.normal(size=(math.prod(shape[:-1]), shape[-1])), full_matrices=False)
        return gain * (left @ right).reshape(shape)

    return _Drawn(rng, draw)


def _identity(rng: Generator, gain: float = 1.0) -> _Drawn:
    return _Drawn(rng, lambda _, shape: np.full(shape, gain * np.eye(shape[-2], shape[-1])))


def _within_two(rng: Generator, shape: _Shape) -> np.ndarray:
    values = rng.normal(size=shape)
    while (outside := abs(values) > 2).any():
        values[outside] = rng.normal(size=outside.sum())
    return values


INITIALIZERS = Kind(
    "initializer",
    {
        "zeros": lambda rng: _constant(rng, 0),
        "ones": lambda rng: _constant(rng, 1),
        "constant": _constant,
        "random_uniform": _uniform,
        "random_normal": _normal,
        "truncated_normal": _truncated_normal,
        "variance_scaling": variance_scaling,
        "xavier": glorot,
        "glorot_uniform": lambda rng: glorot(rng),
        "glorot_normal": lambda rng: glorot(rng, uniform=False),
        "he_uniform": lambda rng: variance_scaling(rng, 2, distribution="uniform"),
        "he_normal": lambda rng: variance_scaling(rng, 2),
        "lecun_uniform": lambda rng: variance_scaling(rng, distribution="uniform"),
        "lecun_normal": lambda rng: variance_scaling(rng),
        "orthogonal": _orthogonal,
        "identity": _identity,
    },
    default="glorot_uniform",
)
