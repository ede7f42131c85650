"""Graphs that are called once for every step in an environment, where the call costs more than the arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_TENSORS_LEAK = tf.__version__.startswith("2.15.")  # On Python 3.11, no eager tensor frees its attributes' storage.


def compile_flat(
    function: Callable[..., tf.Tensor], specs: Sequence[tf.TensorSpec], jit_compile: bool = False
) -> Callable[[Sequence[Any]], np.ndarray]:
    """Traces a function of flat tensors once, and returns it as a function of a list of arrays."""
    graph = tf.function(function, autograph=False, jit_compile=jit_compile).get_concrete_function(*specs)
    dtypes = [spec.dtype for spec in specs]
    captured = graph.captured_inputs

    def call(arrays: Sequence[Any]) -> np.ndarray:
        tensors = [
            x if isinstance(x, tf.Tensor) else tf.constant(x, dtype) for x, dtype in zip(arrays, dtypes, strict=True)
        ]
        # The public call matches its arguments to the signature again, which doubles the cost.
        output = graph._call_flat(tensors, captured) if hasattr(graph, "_call_flat") else graph(*tensors)
        result = np.asarray(output)
        if _TENSORS_LEAK:
            for tensor in (output, *(made for made, given in zip(tensors, arrays, strict=True) if made is not given)):
                del tensor.__dict__
        return result

    return call
