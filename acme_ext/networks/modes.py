"""Calls a network for training or for inference, whether or not it tells the two apart."""

from __future__ import annotations

import inspect
from typing import Any

import sonnet as snt


def call(network: Any, *inputs: Any, is_training: bool = False) -> Any:
    """Calls `network`, and passes `is_training` if it takes that. An `snt.Sequential` passes it to every layer."""
    if not _has_modes(network):
        return network(*inputs)
    if type(network) is not snt.Sequential:
        return network(*inputs, is_training=is_training)
    for layer in network._layers:  # Left to itself, it would tell only the first.
        inputs = (call(layer, *inputs, is_training=is_training),)
    return inputs[0]


def _has_modes(network: Any) -> bool:
    if type(network) is snt.Sequential:
        return any(map(_has_modes, network._layers))
    if type(network) is snt.nets.MLP:  # It names the argument, but refuses it when it has no dropout.
        return bool(network._dropout_rate)
    function = _as_written(type(network).__call__) if isinstance(network, snt.Module) else network
    try:
        return "is_training" in inspect.signature(function).parameters
    except ValueError:  # A built-in has no signature.
        return False


def _as_written(method: Any) -> Any:
    """Sonnet wraps each method in a `(self, *args, **kwargs)` that `inspect.unwrap` cannot see through."""
    method = inspect.unwrap(method)
    if getattr(method, "__name__", None) != "_decorate_unbound_method":
        return method
    return _as_written(method.__closure__[method.__code__.co_freevars.index("f")].cell_contents)
