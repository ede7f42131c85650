"""The described layers that only pool or reshape, and the conventions about axes that convolutions share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_count
from acme_ext.networks.builders.functions import Function

Sizes = int | Sequence[int]
Padding = Literal["valid", "same", "VALID", "SAME"]
DataFormat = Literal["channels_last", "channels_first", "NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW"]


def per_axis(name: str, sizes: Sizes, count: int) -> list[int]:
    """Returns a size for each of `count` axes."""
    listed = list(sizes) if isinstance(sizes, Sequence) else [sizes] * count
    if len(listed) != count:
        raise InputError(f"{name} is {sizes!r}. Give one number, or a list of {count}.")
    return [check_count(name, size) for size in listed]


def is_first(data_format: DataFormat) -> bool:
    """Whether the channels come before the spatial axes."""
    return data_format.startswith(("channels_first", "NC"))


def along_channels_last(function: Function, inputs: tf.Tensor, channels_first: bool) -> tf.Tensor:
    """Runs an op that takes channels last, which is all that TensorFlow has on a CPU, on either layout."""
    if not channels_first:
        return function(inputs)
    rank = len(inputs.shape)
    outputs = function(tf.transpose(inputs, [0, *range(2, rank), 1]))
    return outputs if len(outputs.shape) == 2 else tf.transpose(outputs, [0, rank - 1, *range(1, rank - 1)])


class _Pool(snt.Module):
    """Takes the maximum or the mean of each window. With no `pool_size` the window is all, and its axes go."""

    spatial_dims: int
    takes_maximum: bool

    def __init__(
        self,
        pool_size: Sizes | None = 2,
        strides: Sizes | None = None,
        padding: Padding = "valid",
        data_format: DataFormat = "channels_last",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._window = None if pool_size is None else per_axis("pool_size", pool_size, self.spatial_dims)
        self._strides = self._window if strides is None else per_axis("strides", strides, self.spatial_dims)
        self._padding = padding.upper()
        self.channels_first = is_first(data_format)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        tf.TensorShape(inputs.shape).assert_has_rank(self.spatial_dims + 2)
        return along_channels_last(self._pool, inputs, self.channels_first)

    def _pool(self, inputs: tf.Tensor) -> tf.Tensor:
        if self._window is None:
            reduce = tf.reduce_max if self.takes_maximum else tf.reduce_mean
            return reduce(inputs, list(range(1, 1 + self.spatial_dims)))
        pool = tf.nn.max_pool if self.takes_maximum else tf.nn.avg_pool
        return pool(inputs, list(self._window), list(self._strides or ()), self._padding)


class _GlobalPool(_Pool):
    def __init__(self, data_format: DataFormat = "channels_last", name: str | None = None) -> None:
        super().__init__(None, data_format=data_format, name=name)


POOLS = {
    name: type(name, (base,), {"spatial_dims": dims, "takes_maximum": statistic == "Max"})
    for base, pattern in ((_Pool, "{}Pooling{}D"), (_GlobalPool, "Global{}Pooling{}D"))
    for statistic in ("Max", "Average")
    for dims in (1, 2, 3)
    for name in [pattern.format(statistic, dims)]
}


class Reshape(snt.Module):
    """Gives each row another shape, in which one size may be -1."""

    spatial_dims = 0

    def __init__(self, target_shape: Sequence[int], name: str | None = None) -> None:
        super().__init__(name=name)
        self._shape = [size if size == -1 else check_count("A size in target_shape", size) for size in target_shape]

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        count = math.prod(inputs.shape[1:])
        shape = [count // abs(math.prod(self._shape)) if size == -1 else size for size in self._shape]
        if math.prod(shape) != count:
            raise InputError(f"target_shape is {list(self._shape)}, but a row has {count} numbers.")
        return tf.reshape(inputs, [-1, *shape])


class Flatten(Reshape):
    """Makes each row a vector."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__([-1], name)
