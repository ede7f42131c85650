"""Builds a network's variables and remembers the inputs that it takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.errors import InputError
from acme_ext.networks import modes

# Acme's OLT is known by its fields, because importing it from `acme.wrappers` needs Gym.
_OLT_FIELDS = ("observation", "legal_actions", "terminal")


def create_variables(network: snt.Module, input_spec: Sequence[Any]) -> Any:
    """Builds `network` by running a batch of one through it, and stores its input signature for snapshots.

    Args:
        network: The module to build. An `snt.RNNCore` is also given its initial state, and a module that takes
            `is_training` is given False.
        input_spec: One nest of unbatched specs for each argument. A spec is anything with a shape and a dtype.

    Returns:
        The unbatched specs of the output, with None for a part that is no tensor, such as a distribution.
    """
    if not isinstance(input_spec, list | tuple) or hasattr(input_spec, "_fields"):
        raise InputError(
            f"input_spec must be a list with one entry for each argument, not a {type(input_spec).__name__}. "
            "For a network of one argument, pass [spec]."
        )
    inputs = [_dummy_batch(_unwrapped(spec)) for spec in input_spec]
    if isinstance(network, snt.RNNCore):
        inputs.append(_unwrapped(network.initial_state(1)))
    signature = _batched_specs(inputs)  # Taken first, since a network may edit a dict that it is given.
    outputs = modes.call(network, *inputs)
    # Plain assignment would wrap each dict in a tracking proxy, which TensorFlow 2.15 cannot trace.
    object.__setattr__(network, "_input_signature", signature)
    return tree.map_structure(_unbatched_spec, outputs)


def get_input_signature(module: snt.Module) -> list[Any] | None:
    """Returns a copy of the signature that `create_variables` stored, or None if there is none.

    It has one nest of `tf.TensorSpec` for each argument, with an open batch axis. An `snt.Sequential` or
    `snt.DeepRNN` that has no signature takes that of its first layer, with the state of the outermost core.
    """
    if hasattr(module, "_input_signature"):
        return list(_unwrapped(module._input_signature))
    if not isinstance(module, snt.Sequential | snt.DeepRNN) or not module._layers:
        return None
    first = module._layers[0]
    signature = get_input_signature(first)
    if signature is None or not isinstance(module, snt.DeepRNN):
        return signature
    inputs = signature[:-1] if isinstance(first, snt.RNNCore) else signature
    return [*inputs, _batched_specs(_unwrapped(module.initial_state(1)))]


def all_variables(module: tf.Module) -> tuple[tf.Variable, ...]:
    """Returns the module's variables. Sonnet's own property raises if there are none, as with fixed features."""
    return tuple(tf.Module.variables.fget(module))


def trainable_variables(module: tf.Module) -> tuple[tf.Variable, ...]:
    """Returns those of `all_variables` that are trainable."""
    return tuple(variable for variable in all_variables(module) if variable.trainable)


def _dummy_batch(spec: Any) -> Any:
    """Returns zeros, except that every action of an OLT is legal: a mask of zeros gives NaN."""

    def visit(node: Any) -> Any:
        if getattr(node, "_fields", None) == _OLT_FIELDS:
            return node._replace(legal_actions=tree.map_structure(tf.ones_like, node.legal_actions))
        return None

    return tree.traverse(visit, tree.map_structure(_zeros, spec), top_down=False)


def _zeros(spec: Any) -> tf.Tensor:
    if not hasattr(spec, "shape") or not hasattr(spec, "dtype") or not tf.TensorShape(spec.shape).is_fully_defined():
        raise InputError(f"input_spec holds {spec!r}. Give each input a dtype and a full shape, with no batch axis.")
    return tf.zeros((1, *spec.shape), spec.dtype)


def _batched_specs(batch: Any) -> Any:
    return tree.map_structure(lambda tensor: tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype), batch)


def _unbatched_spec(output: Any) -> tf.TensorSpec | None:
    if not isinstance(output, tf.Tensor):
        return None
    return tf.TensorSpec(output.shape[1:], output.dtype)


def _unwrapped(nest: Any) -> Any:
    """Copies a nest without the proxies that TensorFlow puts round a module's dicts, lists and tuples."""
    if isinstance(nest, Mapping):
        return {key: _unwrapped(value) for key, value in nest.items()}
    if isinstance(nest, list):
        return [_unwrapped(value) for value in nest]
    if isinstance(nest, tuple):
        values = [_unwrapped(value) for value in nest]
        return nest._make(values) if hasattr(nest, "_make") else tuple(values)
    return nest


class SavedNames:
    """As a module's class attribute `saved_names`, says what a checkpoint calls its parts.

    A part that is not named here goes by its attribute.

    Attributes:
      attributes: The attribute that holds each name's part.
      borrowed: Attributes that hold variables of other modules, under which those are saved.
    """

    def __init__(self, *, borrowed: Sequence[str] = (), **attributes: str) -> None:
        self.attributes = attributes
        self.borrowed = borrowed
