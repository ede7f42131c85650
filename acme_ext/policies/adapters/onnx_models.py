"""ONNX files as policies."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tree

from acme_ext.data.frozen import Nest
from acme_ext.data.schema import Label, spelt
from acme_ext.errors import InputError
from acme_ext.policies.adapters import sklearn_models
from acme_ext.policies.io import columns
from acme_ext.policies.io.outputs import OUTPUT_NAMES, SCORES, PolicyOutput, are_probabilities
from acme_ext.policies.policy import Policy

if TYPE_CHECKING:
    import pandas as pd

_LABELS, _PROBABILITIES = ("label", "output_label"), ("probabilities", "output_probability")  # As skl2onnx names them.

# The element types that ONNX and NumPy share, by ONNX's names.
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "object"} | {
    f"tensor({name})": name
    for name in ("bool", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}


def as_policy(path: Path, output: str | None, policy_output: PolicyOutput | None) -> Policy:
    """Returns one output of the model in a `.onnx` file. Weights that it keeps in other files lie beside it."""
    model = _Model(path, output, policy_output)
    has_scores = model.output.name in _PROBABILITIES or (output in SCORES and policy_output is None)
    kind: Any = (output if output in SCORES else "probabilities") if has_scores else policy_output
    policy = Policy(model, path.stem, policy_output=kind, policy_input=model.takes, actions=model.classes)
    policy.is_exported = True
    policy.goes_by_position = model.has_one_array
    policy.is_classifier = model.classes is not None and policy_output != "indices"
    policy.input_width = model.width
    policy.is_vouched_for = policy_output == "actions"
    return policy


class _Model:
    """Runs on the CPU.

    Attributes:
      output: The node whose value a call returns.
      classes: The labels of a scikit-learn classifier, in the order of its probabilities.
      has_one_array: Whether all features go into one input, which does not name them.
      width: How many numbers its inputs take of each row, unless a size is left open.
      takes: A table, if it is a scikit-learn pipeline with an input for each column.
    """

    def __init__(self, path: Path, output: str | None, policy_output: PolicyOutput | None) -> None:
        self._session = _open(path)
        self._inputs = self._session.get_inputs()
        outputs = self._session.get_outputs()
        if not self._inputs or any(node.type not in _DTYPES for node in self._inputs):
            found = {node.name: node.type for node in self._inputs}
            raise InputError(f"{path} has the inputs {found}. Export a model that takes tensors of numbers or text.")
        self.output = _choose_output(path, outputs, output, policy_output)
        self._wants_chances = output is None and policy_output is None
        is_sklearn = self._session.get_modelmeta().producer_name == "skl2onnx"
        self.classes = _classes(path) if is_sklearn and outputs[0].name in _LABELS else None
        first = self._inputs[0]
        has_columns = len(self._inputs) > 1 or first.type == "tensor(string)" or (is_sklearn and first.shape[1:] == [1])
        self.has_one_array = not has_columns
        self.takes: Any = "table" if is_sklearn and has_columns else "array"
        shapes = [node.shape[1:] for node in self._inputs]
        is_sized = all(isinstance(size, int) for shape in shapes for size in shape)
        self.width = sum(map(math.prod, shapes)) if is_sized else None
        batch_axes = [node.shape[0] for node in self._inputs if node.shape]
        self._batch_size = next((size for size in batch_axes if isinstance(size, int)), None)

    def __call__(self, observations: Nest) -> np.ndarray:
        names = [node.name for node in self._inputs]
        leaves = (_match_columns if self.takes == "table" else _match_inputs)(observations, names)
        arrays = {node.name: _cast(_reshape(leaves[node.name], node), node) for node in self._inputs}
        if not (size := self._batch_size):
            return self._run(arrays)
        count = len(tree.flatten(arrays)[0])
        batches = np.resize(np.arange(count), (math.ceil(count / size), size))  # The first rows fill up the last batch.
        results = [self._run({name: array[rows] for name, array in arrays.items()}) for rows in batches]
        if size == 1 and results[0].shape[:1] != (1,):  # The model squeezes its batch axis away.
            return np.stack(results)
        return np.concatenate(results)[:count]

    def _run(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        if self.classes is None:
            return np.asarray(self._session.run([self.output.name], arrays)[0])
        labels, result = self._session.run([self._session.get_outputs()[0].name, self.output.name], arrays)
        if isinstance(result, list):  # A ZipMap gives a dict for each row.
            result = np.array([[row[label] for label in self.classes] for row in result])
        # skl2onnx calls the margins of a LinearSVC or a RidgeClassifier probabilities too.
        if self.output.name in _LABELS or (self._wants_chances and not are_probabilities(result).all()):
            return sklearn_models.indices(labels, self.classes)
        return result


def _open(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Its official builds report their use over the network.
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            f'{path} needs onnxruntime ({error}). Install it with: pip install "acme-ext[onnx]"'
        ) from error
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Whatever it would log as an error, it also raises.
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions have no other base in common.
        raise InputError(
            f"Cannot load {path} as an ONNX model: {' '.join(str(error).split()).rstrip('.')}. Export it again, keep"
            " any file of weights beside it, or upgrade onnxruntime if the model is newer than that."
        ) from error


def _choose_output(path: Path, nodes: list[Any], asked: str | None, policy_output: PolicyOutput | None) -> Any:
    by_name = {node.name: node for node in nodes}
    if asked is not None:
        wanted: tuple[str | None, ...] = (asked,)
    elif len(nodes) == 1 or _is_actor_critic(nodes):
        return nodes[0]
    elif policy_output in ("actions", "labels", "indices"):
        wanted = ("actions", "action", *_LABELS)
    else:
        wanted = (policy_output, *_PROBABILITIES * (policy_output == "probabilities"), *OUTPUT_NAMES, *_LABELS)
    if (name := next((name for name in wanted if name in by_name), None)) is None:
        raise InputError(f"{path} has the outputs {list(by_name)}. Choose one, as in {path}:{nodes[0].name}.")
    return by_name[name]


def _is_actor_critic(nodes: list[Any]) -> bool:
    """Stable-Baselines3 exports actions, values `[B, 1]` and log probabilities `[B]`, under names that say nothing."""
    if len(nodes) != 3 or {node.name for node in nodes} & {*OUTPUT_NAMES, *SCORES}:
        return False
    return nodes[1].shape[1:] == [1] and len(nodes[2].shape) == 1 and nodes[2].type == "tensor(float)"


def _classes(path: Path) -> tuple[Label, ...] | None:
    """Goes back from the predicted label to the node that lists the labels."""
    try:
        import onnx
    except ImportError as error:
        raise InputError(f'{path} needs onnx ({error}). Install it with: pip install "acme-ext[onnx]"') from error
    graph = onnx.load(path).graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {each.name: each for each in graph.initializer}
    names = [graph.output[0].name]
    for name in names:
        if (node := makers.pop(name, None)) is None:
            continue
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
            return tuple(onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist())
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return (*(label.decode() for label in attribute.strings), *attribute.ints)
        names += node.input
    raise InputError(f"{path} does not list its classes. Give the scikit-learn model itself, as file.py:name.")


def _match_columns(table: pd.DataFrame, names: list[str]) -> dict[str, np.ndarray]:
    """Finds the column that each input takes. An only input takes an only column, whatever its name."""
    if len(names) == table.shape[1] == 1:
        table = table.set_axis(names, axis=1)
    return {name: column.to_numpy() for name, column in columns.select(table, names).items()}


def _match_inputs(observations: Nest, names: list[str]) -> dict[str, np.ndarray]:
    """Finds the part of the observations that each input takes."""
    leaves = {"/".join(map(str, path)): leaf for path, leaf in tree.flatten_with_path(observations)}
    if len(leaves) == len(names) == 1:
        return dict(zip(names, leaves.values(), strict=True))
    if not leaves.keys() >= set(names):
        given = f"have the keys {list(leaves)}" if tree.is_nested(observations) else "are one array"
        raise ValueError(f"its inputs are {names}, but the observations {given}; export it with inputs that match")
    return leaves


def _reshape(leaf: np.ndarray, node: Any) -> np.ndarray:
    """Flattens, unflattens, and adds or drops axes of length 1. Any other reshaping would scramble an image."""
    given, wanted = leaf.shape[1:], node.shape[1:]
    if not node.shape or not all(isinstance(size, int) for size in wanted):
        return leaf  # The shape is left open, and onnxruntime checks what there is of it.
    given_axes, wanted_axes = ([size for size in shape if size != 1] for shape in (given, wanted))
    keeps_order = given_axes == wanted_axes or len(given_axes) == 1 or len(wanted_axes) == 1
    if math.prod(given) != math.prod(wanted) or not keeps_order:
        raise ValueError(f"its input {node.name!r} has shape {node.shape}, where the first axis is the batch")
    return leaf.reshape(len(leaf), *wanted)


def _cast(leaf: np.ndarray, node: Any) -> np.ndarray:
    if node.type == "tensor(string)":
        return np.vectorize(lambda cell: "" if cell is None or cell != cell else spelt(cell), [object])(leaf)
    with np.errstate(invalid="ignore"):
        array = leaf.astype(_DTYPES[node.type], copy=False)
    if array.dtype.kind != "f" and not np.array_equal(array, leaf):
        raise ValueError(f"its input {node.name!r} is {array.dtype}, which cannot hold this observation")
    return array
