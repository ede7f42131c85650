"""Sonnet modules and SavedModels as policies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tree

from acme_ext.data.frozen import Nest
from acme_ext.data.schema import Schema, as_tuples
from acme_ext.errors import InputError, StorageError
from acme_ext.policies.io.memory import Episodes
from acme_ext.policies.io.outputs import OUTPUT_NAMES, PolicyOutput
from acme_ext.policies.policy import Policy
from acme_ext.policies.special import RecurrentPolicy
from acme_ext.saving.snapshotter import load_snapshot
from acme_ext.trees import nodes


def load_saved_model(path: Path) -> Any:
    """Loads a SavedModel, be it ours, Acme's or anyone's."""
    _ = tfp.distributions.Distribution  # Registers the types of the distributions that Acme's snapshots return.
    try:
        return load_snapshot(path)
    except StorageError as error:  # The folder was the user's input.
        raise InputError(str(error)) from error


def as_policy(model: Any, name: str, policy_output: PolicyOutput | None) -> Policy:
    """Wraps a module or a loaded SavedModel, with whatever it knows of the log that it learned from.

    What `train` made acts as its plain call does. Of any other model, a `probabilities` function is preferred.
    """
    metadata = metadata if isinstance(metadata := getattr(model, "metadata", None), Mapping) else {}
    schema = Schema.from_json(metadata["schema"]) if "schema" in metadata else getattr(model, "schema", None)
    schema = schema if isinstance(schema, Schema) else None
    draws = callable(getattr(model, "probabilities", None)) and (schema is None or policy_output == "probabilities")
    method = "probabilities" if draws else "__call__"
    episodes = getattr(model, "training_episodes", None)
    options: dict[str, Any] = {
        "policy_output": "probabilities" if draws else policy_output,
        "schema": schema,
        "actions": as_tuples(metadata["functions"]["__call__"].get("action_labels")) if metadata else None,
        "training_episodes": None if episodes is None else Episodes.from_bytes(episodes),
    }
    policy: Policy
    if callable(getattr(model, "initial_state", None)):
        policy = RecurrentPolicy(functools.partial(_with_fresh_state, model, method), name, **options)
    else:
        policy = Policy(_as_function(model, method), name, **options)
        policy.goes_by_position = metadata.get("format_version") == 1
    policy.input_width = _input_width(model, method)
    if schema is not None:
        policy.tree = nodes.from_json(metadata["tree"]) if "tree" in metadata else getattr(model, "tree", None)
        policy.advantages = _as_function(model, "advantages") if hasattr(model, "advantages") else None
    return policy


def _input_width(model: Any, method: str) -> int | None:
    """Returns how many numbers a SavedModel takes of each row, unless it leaves that open."""
    if traces := getattr(getattr(model, method, None), "concrete_functions", None):
        wanted = traces[0].structured_input_signature[0][0]
    elif "serving_default" in getattr(model, "signatures", {}):
        wanted = model.signatures["serving_default"].structured_input_signature[1]
    else:
        return None
    sizes = [spec.shape[1:].num_elements() for spec in tree.flatten(wanted) if isinstance(spec, tf.TensorSpec)]
    return None if None in sizes else sum(sizes)


def _as_function(model: Any, method: str) -> Callable[..., Any]:
    # A SavedModel's functions hold its variables weakly, so the closures below refer to `model` itself.
    if traces := getattr(getattr(model, method, None), "concrete_functions", None):
        accepted = [trace.structured_input_signature[0][0] for trace in traces]
        return lambda observations, *state: getattr(model, method)(_feed(observations, accepted), *state)
    if "serving_default" in getattr(model, "signatures", {}):
        return lambda observations: _serve(model.signatures["serving_default"], observations)
    if not callable(getattr(model, method, None)):
        raise InputError("The SavedModel has no `__call__`, `probabilities` or serving signature. Export one of them.")
    wanted = list(getattr(model, "_input_signature", None) or [])[:1]
    return lambda observations, *state: getattr(model, method)(_feed(observations, wanted), *state)


def _with_fresh_state(model: Any, method: str, batch_size: int) -> Callable[[Nest], Any]:
    """Wraps a recurrent model as a function that carries its state from call to call."""
    function = _as_function(model, method)
    state = model.initial_state(tf.constant(batch_size))

    def step(observations: Nest) -> Any:
        nonlocal state
        output, state = function(observations, state)
        return output

    return step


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
