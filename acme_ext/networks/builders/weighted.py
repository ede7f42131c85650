"""The described layers that have weights: dense, convolutional and normalising."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import sonnet as snt
import tensorflow as tf
from numpy.random import Generator

from acme_ext.errors import check_count, check_range
from acme_ext.networks.builders.functions import Function
from acme_ext.networks.builders.initializers import glorot
from acme_ext.networks.builders.shapes import DataFormat, Padding, Sizes, along_channels_last, is_first, per_axis

Initializer = Callable[..., tf.Tensor]


class _Kernel(snt.Module):
    """Adds an activation, penalties and constraints to a Sonnet layer whose variables are `w` and `b`."""

    def _equip(self, activation: Function | None, *functions: Function | None) -> None:
        self.activation = activation
        self.kernel_regularizer, self.bias_regularizer, self.kernel_constraint, self.bias_constraint = functions

    def _apply(self, inputs: tf.Tensor) -> tf.Tensor:
        with tf.variable_creator_scope(self._constrained):
            outputs = super().__call__(inputs)
        return outputs if self.activation is None else self.activation(outputs)

    @snt.no_name_scope
    def _constrained(self, create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        """A variable keeps its own `constraint`, through a deep copy too. Our optimisers apply it."""
        constraint = self.kernel_constraint if options["name"] == "w" else self.bias_constraint
        return create(**options | {"constraint": constraint})

    def regularization_loss(self) -> tf.Tensor:
        """Returns the penalty on the weights, which learners add to their loss."""
        pairs = (self.kernel_regularizer, getattr(self, "w", None)), (self.bias_regularizer, getattr(self, "b", None))
        penalties = [penalty(weights) for penalty, weights in pairs if penalty is not None and weights is not None]
        return sum((tf.cast(penalty, tf.float32) for penalty in penalties), tf.zeros([]))


class Dense(_Kernel, snt.Linear):
    """A dense layer on the last axis."""

    spatial_dims = 0

    def __init__(
        self,
        rng: Generator,
        units: int = 256,
        activation: Function | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        kernel_regularizer: Function | None = None,
        bias_regularizer: Function | None = None,
        kernel_constraint: Function | None = None,
        bias_constraint: Function | None = None,
        name: str | None = None,
    ) -> None:
        size = check_count("units", units)
        super().__init__(size, use_bias, kernel_initializer or glorot(rng), bias_initializer, name=name)
        self._equip(activation, kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return self._apply(inputs)


class _Conv(_Kernel):
    spatial_dims: int

    def __init__(
        self,
        rng: Generator,
        filters: int = 100,
        kernel_size: Sizes = 3,
        strides: Sizes = 1,
        padding: Padding | Literal["causal"] = "valid",
        dilation_rate: Sizes = 1,
        data_format: DataFormat = "channels_last",
        activation: Function | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        kernel_regularizer: Function | None = None,
        bias_regularizer: Function | None = None,
        kernel_constraint: Function | None = None,
        bias_constraint: Function | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            output_channels=check_count("filters", filters),
            kernel_shape=per_axis("kernel_size", kernel_size, self.spatial_dims),
            stride=per_axis("strides", strides, self.spatial_dims),
            rate=per_axis("dilation_rate", dilation_rate, self.spatial_dims),
            padding=snt.pad.causal if padding == "causal" else padding.upper(),
            with_bias=use_bias,
            w_init=kernel_initializer or glorot(rng),
            b_init=bias_initializer,
            name=name,
        )
        self.channels_first = is_first(data_format)
        self._equip(activation, kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return along_channels_last(self._apply, inputs, self.channels_first)


class Conv1D(_Conv, snt.Conv1D):
    """A convolution over `[B, T, C]`."""

    spatial_dims = 1


class Conv2D(_Conv, snt.Conv2D):
    """A convolution over `[B, H, W, C]`."""

    spatial_dims = 2


class Conv3D(_Conv, snt.Conv3D):
    """A convolution over `[B, D, H, W, C]`."""

    spatial_dims = 3


def layer_norm(
    axis: Sizes = -1, epsilon: float = 1e-5, center: bool = True, scale: bool = True, name: str | None = None
) -> snt.LayerNorm:
    """Standardises each row."""
    axes = list(axis) if isinstance(axis, Sequence) else axis
    return snt.LayerNorm(axes, scale, center, check_range("epsilon", epsilon, 1e-12), name=name)
