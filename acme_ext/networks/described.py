"""Hidden layers that a user described, fed with an observation of any nest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from acme_ext._utils.descriptions import read_network
from acme_ext.errors import InputError
from acme_ext.networks import modes
from acme_ext.networks.builders.checks import Place
from acme_ext.networks.builders.layers import Sequential, build_layer
from acme_ext.networks.builders.weighted import Dense
from acme_ext.networks.layers import dense
from acme_ext.networks.layers.images import batch_layout, channels_last, is_image
from acme_ext.networks.layers.inputs import Scaling, embeddings, scaled_arrays
from acme_ext.networks.variables import SavedNames

Hidden = Sequence[int] | Mapping[str, Any]
"""The widths of dense layers, or a description with short type names only."""


class DescribedLayers(snt.Module):
    """Maps an observation, and any further columns, to `[B, F]`.

    Layers that start with a convolution or a pooling get the observation's largest array, scaled and at full size.
    The other arrays and the columns join once its features are flat. Other layers get everything as one vector.

    Attributes:
      spatial_dims: The number of axes that the first layers slide along, or 0.
    """

    saved_names = SavedNames(layers="_layers")

    def __init__(self, description: Mapping[str, Any], scaling: Scaling | None, seed: dense.Seed) -> None:
        super().__init__(name="described")
        top = build_layer(read_network(description), Place.top(seed, "network", trusted=False))
        self._layers = list(_in_order(top))
        self._scaling = scaling
        self.embeddings = embeddings(scaling)
        if not any(hasattr(layer, "regularization_loss") for layer in self._layers):
            raise InputError("network has no layer that could learn. Give it a Dense layer or a convolution.")
        first = next(layer for layer in self._layers if hasattr(layer, "spatial_dims"))
        self.spatial_dims = first.spatial_dims
        self._channels_first = getattr(first, "channels_first", False)

    def __call__(self, observation: Any, *columns: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        arrays = scaled_arrays(observation, self._scaling)
        if self.spatial_dims:
            index = max(range(len(arrays)), key=lambda index: self._claim(arrays[index]))
            output = self._as_grid(arrays.pop(index), tree.flatten(observation)[index])
        else:
            output = _flat(arrays.pop(0))
        waiting = [*map(_flat, arrays), *self.embeddings(observation), *columns]
        for layer in self._layers:
            if waiting and len(output.shape) == 2 and (isinstance(layer, Dense) or not self.spatial_dims):
                output = tf.concat([output, *waiting], axis=1)
                waiting = []
            output = _run(layer, output, is_training)
        if waiting:
            raise InputError(
                "network has no Dense layer after its convolutions are flattened, which is where the action and the "
                "rest of the observation join. End it with Flatten and Dense."
            )
        return _flat(output)

    def _claim(self, array: tf.Tensor) -> tuple[bool, int]:
        return len(array.shape) > self.spatial_dims, math.prod(array.shape[1:])

    def _as_grid(self, array: tf.Tensor, raw: Any) -> tf.Tensor:
        """Returns the array with one axis of channels, where the first layer looks for it."""
        if self.spatial_dims == 2 and is_image(raw):
            array = channels_last(array, batch_layout(raw))
            return tf.transpose(array, [0, 3, 1, 2]) if self._channels_first else array
        if len(array.shape) == self.spatial_dims + 1:
            return tf.expand_dims(array, 1 if self._channels_first else -1)
        return array


def _in_order(layer: snt.Module) -> Iterator[snt.Module]:
    if not isinstance(layer, Sequential):
        yield layer
        return
    for each in layer.layers:
        yield from _in_order(each)


def _run(layer: snt.Module, inputs: tf.Tensor, is_training: bool) -> tf.Tensor:
    try:
        output = modes.call(layer, inputs, is_training=is_training)
        if 0 in output.shape[1:]:
            raise ValueError("Nothing is left of it.")
    except (ValueError, TypeError, MemoryError, tf.errors.OpError) as error:
        raise InputError(
            f"{getattr(layer, 'spec_path', 'network')}, a {type(layer).__name__}, cannot take rows of shape "
            f"{inputs.shape[1:]}. Change it, or the layers before it. ({str(error).strip().splitlines()[0]})"
        ) from error
    return output


def _flat(array: tf.Tensor) -> tf.Tensor:
    return tf.reshape(array, [-1, math.prod(array.shape[1:])])
