"""A compiled function that is cheap to call from a Python loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf


class FlatFunction:
    """A function from a flat list of arrays to one array. It is traced once, at the first call."""

    def __init__(self, function: Callable[..., tf.Tensor], specs: Sequence[tf.TensorSpec], jit_compile: bool) -> None:
        self._function = tf.function(function, jit_compile=jit_compile, autograph=False)
        self._specs = specs
        self._traced: Any = None

    def __call__(self, *arrays: Any) -> np.ndarray:
        if self._traced is None:
            self._traced = self._function.get_concrete_function(*self._specs)
        tensors = [tf.convert_to_tensor(array, spec.dtype) for array, spec in zip(arrays, self._specs, strict=True)]
        # A plain call matches its arguments to the signature in Python, which costs as much as a small update.
        return self._traced._call_flat(tensors, self._traced.captured_inputs).numpy()
