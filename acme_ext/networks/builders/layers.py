"""Layers by name."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
from numpy.random import Generator

from acme_ext.errors import InputError
from acme_ext.networks import modes
from acme_ext.networks.builders import functions, shapes, weighted
from acme_ext.networks.builders.checks import Place, check_type
from acme_ext.networks.builders.functions import Function
from acme_ext.networks.builders.initializers import INITIALIZERS
from acme_ext.networks.builders.specs import Kind
from acme_ext.networks.layers import randomness
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.layers.normalization import BatchNorm


def get_layer(hparams: Any, *, seed: Seed = 0) -> snt.Module:
    """Returns the Sonnet module that a spec describes.

    Args:
      hparams: `{"type": ..., "kwargs": {...}}`. The type is a short name, a dotted path, a class or an instance.
        A keyword that ends in `activation`, `_initializer`, `_regularizer` or `_constraint` takes a spec in turn, and
        `layers` a list of them.
      seed: Decides the initial weights. Layers of one shape that are built by separate calls need separate seeds.
        It does not reach a layer that has no short name, which draws its weights in its own way.

    Raises:
      InputError: A key is unknown or a value has the wrong type. The message gives the path to it.
    """
    return build_layer(hparams, Place.top(seed))


def build_layer(spec: Any, place: Place) -> snt.Module:
    """Is `get_layer`, inside another spec."""
    layer = _LAYERS.build(spec, place)
    layer.spec_path = place.path
    return layer


def resolve_keyword(name: str, value: Any, place: Place) -> Any:
    """Builds a keyword's value, if its name says that it is a spec."""
    if value is None:
        return None
    if name.endswith(("activation", "activation_fn")):
        return functions.ACTIVATIONS.build(value, place)
    if name.endswith(("_initializer", "_init")):
        return INITIALIZERS.build(value, place)
    if name.endswith("_regularizer"):
        return functions.build_regularizer(value, place)
    if name.endswith("_constraint"):
        return functions.CONSTRAINTS.build(value, place)
    if name == "layers":
        return [build_layer(spec, place.at(index)) for index, spec in enumerate(check_type(value, list, place))]
    return value


class Sequential(snt.Sequential):
    """Runs layers in turn, and tells each that asks whether it is training."""

    def __init__(self, layers: Sequence[Any], name: str | None = None) -> None:
        super().__init__(layers, name=name)

    @property
    def layers(self) -> list[snt.Module]:
        return list(self._layers)

    def __call__(self, inputs: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        for layer in self._layers:
            inputs = modes.call(layer, inputs, is_training=is_training)
        return inputs


class Activation(snt.Module):
    """An activation as a layer of its own."""

    def __init__(self, activation: Function, name: str | None = None) -> None:
        super().__init__(name=name)
        self.activation = activation

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.activation(inputs)


def _leaky_relu(alpha: float = 0.2) -> Activation:
    return Activation(functools.partial(functions.leaky_relu, alpha=alpha))


def _mlp(
    rng: Generator, output_sizes: Sequence[int], activation: Function = tf.nn.relu, activate_final: bool = False
) -> Sequential:
    if not output_sizes:
        raise InputError("output_sizes is empty. Give a size for each layer.")
    activations = [activation] * (len(output_sizes) - 1) + [activation if activate_final else None]
    return Sequential([weighted.Dense(rng, size, each) for size, each in zip(output_sizes, activations, strict=True)])


def _padding(maker: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Who writes Sonnet's keyword for a convolution expects Sonnet's default."""
    convolves = maker in (weighted.Conv1D, weighted.Conv2D, weighted.Conv3D)
    return {"padding": "same"} if convolves and "kernel_shape" in kwargs else {}


_IN_SONNET = (snt.Linear, snt.Conv1D, snt.Conv2D, snt.Conv3D, snt.Flatten, snt.Reshape, snt.Dropout, snt.Sequential)

_LAYERS = Kind(
    "layer",
    {
        "Sequential": Sequential,
        "SequentialLayer": Sequential,
        "Dense": weighted.Dense,
        "Linear": weighted.Dense,
        "MLP": _mlp,
        "Conv1D": weighted.Conv1D,
        "Conv2D": weighted.Conv2D,
        "Conv3D": weighted.Conv3D,
        **shapes.POOLS,
        "MaxReducePooling1D": shapes.POOLS["GlobalMaxPooling1D"],
        "AverageReducePooling1D": shapes.POOLS["GlobalAveragePooling1D"],
        "Flatten": shapes.Flatten,
        "Reshape": shapes.Reshape,
        "Dropout": randomness.Dropout,
        "BatchNorm": BatchNorm,
        "BatchNormalization": BatchNorm,
        "LayerNorm": weighted.layer_norm,
        "LayerNormalization": weighted.layer_norm,
        "Activation": Activation,
        "ReLU": lambda: Activation(tf.nn.relu),
        "LeakyReLU": _leaky_relu,
        "ELU": lambda: Activation(tf.nn.elu),
        "Tanh": lambda: Activation(tf.tanh),
        "Sigmoid": lambda: Activation(tf.sigmoid),
    },
    base=snt.Module,
    twins={twin: twin.__name__ for twin in (*_IN_SONNET, snt.BatchNorm, snt.LayerNorm)},
    resolve=resolve_keyword,
    implied=_padding,
)
