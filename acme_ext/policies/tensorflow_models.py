"""Sonnet modules and SavedModels as functions of NumPy batches."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tree

from acme_ext.data.frozen import Nest
from acme_ext.errors import InputError, StorageError
from acme_ext.policies.outputs import OUTPUT_NAMES
from acme_ext.saving.snapshotter import load_snapshot


def load_saved_model(path: Path) -> Any:
    """Loads a SavedModel, be it ours, Acme's or anyone's."""
    _ = tfp.distributions.Distribution  # Registers the types of the distributions that Acme's snapshots return.
    try:
        return load_snapshot(path)
    except StorageError as error:  # The folder was the user's input.
        raise InputError(str(error)) from error


def as_function(model: Any) -> Callable[..., Any]:
    """Wraps a module or a loaded SavedModel. Its `probabilities` function is preferred to calling it."""
    # A SavedModel's functions hold its variables weakly, so the closures below refer to `model` itself.
    method = "probabilities" if gives_probabilities(model) else "__call__"
    if traces := getattr(getattr(model, method, None), "concrete_functions", None):
        accepted = [trace.structured_input_signature[0][0] for trace in traces]
        return lambda observations, *state: getattr(model, method)(_feed(observations, accepted), *state)
    if "serving_default" in getattr(model, "signatures", {}):
        return lambda observations: _serve(model.signatures["serving_default"], observations)
    if not callable(getattr(model, method, None)):
        raise InputError("The SavedModel has no `__call__`, `probabilities` or serving signature. Export one of them.")
    wanted = list(getattr(model, "_input_signature", None) or [])[:1]
    return lambda observations, *state: getattr(model, method)(_feed(observations, wanted), *state)


def is_recurrent(model: Any) -> bool:
    """Whether the model takes a state after the observations, and returns the next one after its output."""
    return callable(getattr(model, "initial_state", None))


def with_fresh_state(model: Any, batch_size: int) -> Callable[[Nest], Any]:
    """Wraps a recurrent model as a function that carries its state from call to call."""
    function, state = as_function(model), model.initial_state(tf.constant(batch_size))

    def step(observations: Nest) -> Any:
        nonlocal state
        output, state = function(observations, state)
        return output

    return step


def gives_probabilities(model: Any) -> bool:
    """Whether the model has a function for the probability of each action."""
    return callable(getattr(model, "probabilities", None))


def _serve(signature: Any, observations: Nest) -> Any:
    """Calls a serving signature, whose inputs and outputs are named."""
    inputs = signature.structured_input_signature[1]
    if len(inputs) == 1 and isinstance(observations, np.ndarray):
        observations = dict.fromkeys(inputs, observations)
    results = signature(**_feed(observations, [inputs]))
    if len(results) == 1:
        return next(iter(results.values()))
    for key in OUTPUT_NAMES:
        if key in results:
            return results[key]
    raise ValueError(f"none of its outputs {sorted(results)} is named `probabilities` or `actions`")


def _feed(observations: Nest, candidates: list[Nest]) -> Nest:
    """Converts observations to the nest of `TensorSpec`s that suits them best, or to float32 if none is given."""
    if not candidates:
        return tree.map_structure(lambda leaf: tf.constant(leaf.astype(np.float32)), observations)
    fitting = [wanted for wanted in candidates if _fits(observations, wanted)]
    if not fitting:
        shapes = tree.map_structure(lambda spec: str(spec.shape), candidates[0])
        raise ValueError(f"the network takes observations of shape {shapes}")
    leaves = tree.flatten(observations)
    dtypes = [leaf.dtype for leaf in leaves]
    wanted = max(fitting, key=lambda nest: [spec.dtype for spec in tree.flatten(nest)] == dtypes)
    tensors = [
        tf.constant(leaf.astype(spec.dtype.as_numpy_dtype).reshape(_shape_for(leaf, spec)))
        for leaf, spec in zip(leaves, tree.flatten(wanted), strict=True)
    ]
    return tree.unflatten_as(wanted, tensors)


def _fits(observations: Nest, wanted: Nest) -> bool:
    given, specs = tree.flatten_with_path(observations), tree.flatten_with_path(wanted)
    return [path for path, _ in given] == [path for path, _ in specs] and all(
        spec.shape.is_compatible_with(_shape_for(leaf, spec)) for (_, leaf), (_, spec) in zip(given, specs, strict=True)
    )


def _shape_for(leaf: np.ndarray, spec: tf.TensorSpec) -> tuple[int, ...]:
    """A table holds each observation flat, so a flat one takes the shape that the network wants, if sizes agree."""
    if leaf.ndim <= 2 and spec.shape.rank and spec.shape[1:].num_elements() == leaf[0].size:
        return (len(leaf), *spec.shape[1:])
    return leaf.shape
