"""Several perceptrons that run as one, since a small network costs more in calls than in arithmetic."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import sonnet as snt
import tensorflow as tf


class StackedMLP(snt.Module):
    """M perceptrons of one shape, each with its own weights. Each starts with `bias` as its output.

    Attributes:
      layers: Each is `[M, I + 1, O]`, with the bias as its last row.
    """

    def __init__(self, members: int, sizes: Sequence[int], bias: np.ndarray, rng: np.random.Generator) -> None:
        """Takes the widths of the input and of the hidden layers."""
        super().__init__(name="stacked_mlp")
        shapes = [(members, inputs + 1, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        weights = [rng.normal(0, shape[1] ** -0.5, shape) for shape in shapes]
        weights.append(np.zeros((members, sizes[-1] + 1, len(bias))))
        self.layers = [tf.Variable(each, dtype=tf.float32, name="w") for each in weights]
        self._bias = np.float32(bias)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Takes each member's own rows `[M, B, I]`, or the same `[B, I]` for all. Returns `[M, B, O]`."""
        return _dense(self.hidden(inputs), self.layers[-1]) + self._bias

    def hidden(self, inputs: tf.Tensor, members: int | None = None) -> tf.Tensor:
        """Returns the last hidden layer `[M, B, H]`, of all the members or of the first few."""
        for layer in self.layers[:-1]:
            inputs = tf.nn.silu(_dense(inputs, layer if members is None else layer[:members]))
        return inputs


def _dense(inputs: tf.Tensor, layer: tf.Variable) -> tf.Tensor:
    weight, bias = tf.split(layer, [layer.shape[1] - 1, 1], axis=1)
    return inputs @ weight + bias
