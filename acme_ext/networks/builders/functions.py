"""Activations, regularisers and constraints by name: each is a function of one tensor."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.networks.builders.checks import Place
from acme_ext.networks.builders.specs import Kind
from acme_ext.networks.layers import dense

Function = Callable[[tf.Tensor], tf.Tensor]


def get_regularizer(hparams: Any = None) -> Function | None:
    """Returns a function from weights to their penalty, or None for None and for an L1L2 whose weights are zero.

    Args:
      hparams: A spec, such as `{"kwargs": {"l2": 1e-4}}`. Its type is `L1L2` by default.
    """
    return build_regularizer(hparams, Place.top(0))


def build_regularizer(spec: Any, place: Place) -> Function | None:
    """Is `get_regularizer`, inside another spec."""
    regularizer = None if spec is None else _REGULARIZERS.build(spec, place)
    return None if regularizer == L1L2() else regularizer


@dataclasses.dataclass(frozen=True)
class L1L2:
    """The penalty l1·Σ|w| + l2·Σw²."""

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        check_range("l1", self.l1, 0)
        check_range("l2", self.l2, 0)

    def __call__(self, weights: tf.Tensor) -> tf.Tensor:
        return self.l1 * tf.reduce_sum(tf.abs(weights)) + self.l2 * tf.reduce_sum(tf.square(weights))


def _l1(l1: float = 0.01) -> L1L2:
    return L1L2(l1=l1)


def _l2(l2: float = 0.01) -> L1L2:
    return L1L2(l2=l2)


def leaky_relu(inputs: tf.Tensor, alpha: float = 0.2) -> tf.Tensor:
    """Returns `inputs`, multiplied by `alpha` where they are negative."""
    return tf.nn.leaky_relu(inputs, alpha)


@dataclasses.dataclass(frozen=True)
class _MinMaxNorm:
    """Rescales each unit's incoming weights, or the slices along `axis`, to a norm within the bounds."""

    min_value: float = 0.0
    max_value: float = 1.0
    axis: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        check_range("max_value", self.max_value, check_range("min_value", self.min_value, 0))

    def __call__(self, weights: tf.Tensor) -> tf.Tensor:
        norms = tf.sqrt(tf.reduce_sum(tf.square(weights), self.axis, keepdims=True))
        return weights * tf.math.divide_no_nan(tf.clip_by_value(norms, self.min_value, self.max_value), norms)


def _max_norm(max_value: float = 2.0, axis: int | Sequence[int] = 0) -> _MinMaxNorm:
    return _MinMaxNorm(0, max_value, axis)


def _unit_norm(axis: int | Sequence[int] = 0) -> _MinMaxNorm:
    return _MinMaxNorm(1, 1, axis)


_REGULARIZERS = Kind("regularizer", {"L1L2": L1L2, "L1": _l1, "L2": _l2}, default="L1L2")

CONSTRAINTS = Kind(
    "constraint",
    {"NonNeg": lambda: tf.nn.relu, "MaxNorm": _max_norm, "UnitNorm": _unit_norm, "MinMaxNorm": _MinMaxNorm},
)

ACTIVATIONS = Kind(
    "activation",
    {
        **{name: getattr(tf.nn, name) for name in ("relu", "relu6", "elu", "selu", "gelu", "tanh", "sigmoid")},
        **{name: getattr(tf.nn, name) for name in ("softplus", "softsign", "softmax", "log_softmax")},
        "leaky_relu": leaky_relu,
        "silu": dense.silu,
        "swish": dense.silu,
        "identity": tf.identity,
        "linear": tf.identity,
    },
    are_functions=True,
)
