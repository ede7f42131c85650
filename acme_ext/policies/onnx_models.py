"""ONNX files as functions of NumPy batches."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import tree

from acme_ext.data.frozen import Nest
from acme_ext.errors import InputError
from acme_ext.policies.outputs import OUTPUT_NAMES, PolicyOutput

# The element types that ONNX and NumPy share, by ONNX's names.
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"} | {
    f"tensor({name})": name
    for name in ("bool", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}


class OnnxModel:
    """One output of an ONNX model, run on the CPU.

    Args:
      path: The `.onnx` file. Weights that it keeps in other files lie beside it.
      policy_output: Among several outputs, one of this name is preferred.

    Attributes:
      output: The name of the output that a call returns.
    """

    def __init__(self, path: Path, policy_output: PolicyOutput | None = None) -> None:
        self._session = _open(path)
        self._inputs = self._session.get_inputs()
        if not self._inputs or any(node.type not in _DTYPES for node in self._inputs):
            found = {node.name: node.type for node in self._inputs}
            raise InputError(f"{path} has the inputs {found}. Export a model that takes tensors of numbers.")
        self.output = _choose_output(path, [node.name for node in self._session.get_outputs()], policy_output)
        batch_axes = [node.shape[0] for node in self._inputs if node.shape]
        self._batch_size = next((size for size in batch_axes if isinstance(size, int)), None)

    def __call__(self, observations: Nest) -> np.ndarray:
        leaves = _match_inputs(observations, [node.name for node in self._inputs])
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
        return np.asarray(self._session.run([self.output], arrays)[0])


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


def _choose_output(path: Path, names: list[str], policy_output: PolicyOutput | None) -> str:
    if len(names) == 1:
        return names[0]
    for name in (policy_output, *OUTPUT_NAMES):
        if name is not None and name in names:
            return name
    raise InputError(
        f"{path} has the outputs {names}. Export it with one output, or name the one to use `probabilities` or"
        " `actions`. One named `logits` or `q_values` is chosen by --policy_output=logits or q_values."
    )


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
    with np.errstate(invalid="ignore"):
        array = leaf.astype(_DTYPES[node.type], copy=False)
    if array.dtype.kind != "f" and not np.array_equal(array, leaf):
        raise ValueError(f"its input {node.name!r} is {array.dtype}, which cannot hold this observation")
    return array
