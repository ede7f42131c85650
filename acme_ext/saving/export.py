"""Turns a module into functions that need nothing but TensorFlow.

The module is traced once for each function. Its weights are then frozen into the graph, and thin wrappers accept the
dtypes and containers that callers have at hand.
"""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
import tensorflow_probability as tfp
import tree
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from acme_ext.errors import InputError
from acme_ext.networks import modes
from acme_ext.networks.variables import get_input_signature

_FLOATS = (tf.float32, tf.float64)
_INTEGERS = (tf.int32, tf.int64)
_MAX_MIXED_INPUTS = 4  # Every mix of widths is a graph of its own, so their number doubles with each input.
_SEED = tf.TensorSpec(None, tf.int32)


class Export:
    """The traced functions of a module, ready to be frozen with the weights of the moment."""

    def __init__(self, module: snt.Module) -> None:
        """Traces the call, `sample` if the call returns a distribution, and the module's `snapshot_functions()`."""
        signature = get_input_signature(module)
        assert signature is not None, "The snapshotter checks this."
        inputs = {f"input_{index}": spec for index, spec in enumerate(signature)}
        recurrent = isinstance(module, snt.RNNCore)
        state = list(inputs)[-1:] if recurrent else []
        distributions: list[Any] = []
        self._labels = list(getattr(module, "action_labels", None) or ())

        def call(*args: Any) -> Any:
            outputs = modes.call(module, *args)
            distributions.extend(filter(_is_distribution, tree.flatten(outputs)))
            return tree.map_structure(_typical_value, outputs)

        self._functions = {"__call__": _Function(call, inputs, exact=state)}
        offered = dict(module.snapshot_functions()) if hasattr(module, "snapshot_functions") else {}
        if distributions:
            offered.setdefault("sample", lambda *args, seed: _sample(modes.call(module, *args), seed))
        for name, function in offered.items():
            if not name.isidentifier() or name.startswith("_") or name in ("signatures", "initial_state"):
                raise InputError(f"snapshot_functions() cannot offer a function named {name!r}. Rename it.")
            if name.startswith("sample"):  # By name, since Sonnet hides the signatures of methods.
                self._functions[name] = _Function(_seeded(function), inputs | {"seed": _SEED}, exact=state)
            else:
                self._functions[name] = _Function(function, inputs, exact=state)
        if recurrent:
            self._functions["initial_state"] = _Function(
                module.initial_state, {"batch_size": tf.TensorSpec((), tf.int32)}
            )

    def freeze(self) -> tuple[Any, Any]:
        """Returns an object for `tf.saved_model.save`, and its serving signature."""
        root = tf.__internal__.tracking.AutoTrackable()
        frozen = {name: function.freeze() for name, function in self._functions.items()}
        for name, function in self._functions.items():
            setattr(root, name, function.polymorphic(frozen[name]))
        return root, self._functions["__call__"].serving(frozen["__call__"])

    def describe(self) -> dict[str, Any]:
        """Returns the inputs and outputs of each function, and the module's `action_labels`, for the metadata."""
        described = {name: function.describe() for name, function in self._functions.items()}
        if self._labels:
            described["__call__"]["action_labels"] = self._labels
        return described


class _Function:
    """One traced function. Arguments named in `exact` are accepted only as they were traced."""

    def __init__(self, function: Callable[..., Any], inputs: Mapping[str, Any], exact: Sequence[str] = ()) -> None:
        self._inputs = inputs
        self._exact = exact
        self._specs = list(inputs.values())

        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            # A global seed would be baked into the graph, and every load would draw the same numbers.
            tf.compat.v1.get_default_graph().seed = None
            outputs = function(*tree.unflatten_as(self._specs, tensors))
            outputs = tf.nest.map_structure(lambda x: x if x is None else tf.convert_to_tensor(x), outputs)
            self._outputs = tf.nest.map_structure(
                lambda x: x if x is None else tf.TensorSpec(x.shape, x.dtype), outputs
            )
            return [tensor for tensor in tf.nest.flatten(outputs) if tensor is not None]

        try:  # AutoGraph takes over a second to start, and only Python control flow on tensors needs it.
            self._traced = tf.function(flat, autograph=False).get_concrete_function(*tree.flatten(self._specs))
        except tf.errors.OperatorNotAllowedInGraphError:
            self._traced = tf.function(flat).get_concrete_function(*tree.flatten(self._specs))

    def freeze(self) -> Callable[..., Any]:
        """Returns the function from flat inputs to flat outputs, with the current weights as constants."""
        return convert_variables_to_constants_v2(self._traced, lower_control_flow=False)

    def polymorphic(self, frozen: Callable[..., Any]) -> Any:
        """Returns a `tf.function` that has been traced for every accepted form of the inputs."""

        def function(*args: Any) -> Any:
            results = iter(frozen(*_conform(self._specs, args)))
            return tf.nest.map_structure(lambda spec: spec if spec is None else next(results), self._outputs)

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in self._inputs]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        traced = tf.function(function, autograph=False)
        for form in self._forms():
            traced.get_concrete_function(*form)
        return traced

    def serving(self, frozen: Callable[..., Any]) -> Any:
        """Returns the function with flat, named inputs and outputs, as TensorFlow Serving wants it."""
        names = ["_".join(map(str, path)) for name, spec in self._inputs.items() for path in _paths(name, spec)]
        names = [re.sub(r"\W", "_", name, flags=re.ASCII) for name in names]
        if len(set(names)) < len(names):
            names = [f"{name}_{index}" for index, name in enumerate(names)]
        specs = [
            tf.TensorSpec(s.shape, s.dtype, name) for s, name in zip(tree.flatten(self._specs), names, strict=True)
        ]

        def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            return {f"output_{index}": tensor for index, tensor in enumerate(frozen(*tensors))}

        return tf.function(serve, autograph=False).get_concrete_function(*specs)

    def describe(self) -> dict[str, Any]:
        def entries(name: str, nest: Any) -> list[dict[str, Any]]:
            return [
                {"path": path, "shape": None if s.shape.rank is None else s.shape.as_list(), "dtype": s.dtype.name}
                for path, s in zip(_paths(name, nest), tree.flatten(nest), strict=True)
                if s is not None
            ]

        inputs = [entry for name, spec in self._inputs.items() for entry in entries(name, spec)]
        return {"inputs": inputs, "outputs": entries("output", self._outputs)}

    def _forms(self) -> Iterator[tuple[Any, ...]]:
        """Yields the accepted arguments: the traced ones first, then other widths, and dicts for namedtuples."""
        leaves = tree.flatten(self._specs)
        exact = [name in self._exact for name, spec in self._inputs.items() for _ in tree.flatten(spec)]
        choices = [[leaf.dtype] if fixed else _widths(leaf.dtype) for leaf, fixed in zip(leaves, exact, strict=True)]
        mixes: list[tuple[tf.DType, ...]]
        if sum(len(dtypes) > 1 for dtypes in choices) <= _MAX_MIXED_INPUTS:
            mixes = list(itertools.product(*choices))
        else:
            mixes = [
                tuple(next((dtype for dtype in dtypes if dtype in preferred), dtypes[0]) for dtypes in choices)
                for preferred in itertools.product((tf.bool, *_FLOATS), (tf.bool, *_INTEGERS))
            ]
        for mix in dict.fromkeys(mixes):
            specs = [tf.TensorSpec(leaf.shape, dtype) for leaf, dtype in zip(leaves, mix, strict=True)]
            args = tree.unflatten_as(self._specs, specs)
            yield tuple(args)
            # Without namedtuples this is the same form again, which costs no second trace.
            yield tuple(a if name in self._exact else _as_dicts(a) for name, a in zip(self._inputs, args, strict=True))


def _widths(dtype: tf.DType) -> list[tf.DType]:
    others = _FLOATS if dtype.is_floating else _INTEGERS if dtype.is_integer else ()
    return list(dict.fromkeys((dtype, *others)))


def _as_dicts(nest: Any) -> Any:
    return tree.traverse(lambda node: node._asdict() if hasattr(node, "_fields") else None, nest, top_down=False)


def _conform(specs: Any, values: Any) -> list[tf.Tensor]:
    """Flattens `values`, where a dict may stand for a namedtuple, to the order and dtypes of `specs`."""
    by_path = dict(tree.flatten_with_path(values))
    return [tf.cast(by_path[path], spec.dtype) for path, spec in tree.flatten_with_path(specs)]


def _paths(name: str, nest: Any) -> list[tuple[Any, ...]]:
    return [(name, *path) for path, _ in tree.flatten_with_path(nest)]


def _seeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Passes the last argument, one integer or two, as the `seed` pair that stateless random ops take."""
    return lambda *args: function(
        *args[:-1], seed=tf.ensure_shape(tf.pad(tf.reshape(args[-1], [-1]), [[0, 1]])[:2], [2])
    )


def _is_distribution(value: Any) -> bool:
    return isinstance(value, tfp.distributions.Distribution)


def _sample(outputs: Any, seed: tf.Tensor) -> Any:
    leaves = tree.flatten(outputs)
    seeds = tfp.random.split_seed(seed, len(leaves))
    drawn = [leaf.sample(seed=s) if _is_distribution(leaf) else leaf for leaf, s in zip(leaves, seeds, strict=True)]
    return tree.unflatten_as(outputs, drawn)


def _typical_value(value: Any) -> Any:
    """Reduces a distribution to its mean if it is over floats, and otherwise to its mode."""
    if not _is_distribution(value):
        return value
    for statistic in (value.mean, value.mode) if value.dtype.is_floating else (value.mode,):
        try:
            return statistic()
        except NotImplementedError:
            continue
    if isinstance(value, tfp.distributions.TransformedDistribution):  # Such as a squashed Gaussian.
        return value.bijector.forward(_typical_value(value.distribution))
    if isinstance(value, tfp.distributions.Independent):
        return _typical_value(value.distribution)
    raise InputError(f"A {type(value).__name__} has no mean or mode to snapshot. Make the network return a tensor.")
