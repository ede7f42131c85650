"""Dense layers whose initial weights come from a seed, not from TensorFlow's global state."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import sonnet as snt
import tensorflow as tf

Seed = int | np.random.Generator


def silu(x: tf.Tensor) -> tf.Tensor:
    """Returns x·sigmoid(x). `tf.nn.silu` has a custom gradient, which is slow to trace and cannot be saved."""
    return x * tf.sigmoid(x)


class SeededNormal(snt.initializers.Initializer):
    """Draws from N(0, gain² / fan-in) with a NumPy generator."""

    def __init__(self, seed: Seed, gain: float = 1.0) -> None:
        self._rng = np.random.default_rng(seed)
        self._gain = gain

    def __call__(self, shape: Sequence[int], dtype: tf.DType) -> tf.Tensor:
        fan_in = max(1, int(np.prod(shape[:-1])))
        return tf.constant(self._rng.normal(0, self._gain / np.sqrt(fan_in), tuple(shape)), dtype)


class _Linear(snt.Linear):
    """Adds its bias by the op that TensorFlow fuses with the product and the activation, and differentiates faster."""

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        self._initialize(inputs)
        return tf.nn.bias_add(tf.matmul(inputs, self.w), self.b)


def linear(size: int, seed: Seed, gain: float = 1.0) -> snt.Linear:
    """Returns a seeded dense layer."""
    return _Linear(size, w_init=SeededNormal(seed, gain), name="linear")


def hidden_layers(
    sizes: Sequence[int], seed: Seed, activation: Callable[[tf.Tensor], tf.Tensor] = silu, layer_norm: bool = False
) -> snt.Sequential:
    """Returns seeded dense layers, each followed by `activation`, and then perhaps by a layer norm."""
    rng = np.random.default_rng(seed)
    layers = []
    for size in sizes:
        layers += [linear(size, rng, gain=2**0.5), activation]
        if layer_norm:
            layers.append(snt.LayerNorm(-1, create_scale=True, create_offset=True))
    return snt.Sequential(layers)
