"""A dense layer with learned noise on its weights (Fortunato et al. 2018)."""

from __future__ import annotations

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_count, check_range
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.layers.randomness import next_seed


class NoisyLinear(snt.Module):
    """Has weights `w + sigma_w * epsilon_w` and biases `b + sigma_b * epsilon_b`, and learns means and sigmas.

    Each epsilon starts at 0, and is held from one `sample_noise` to the next. Training draws its own noise at every
    call, since the means would learn to cancel a held one.
    """

    def __init__(self, in_features: int, out_features: int, sigma_init: float = 0.05, *, seed: Seed = 0) -> None:
        super().__init__()
        shape = check_count("in_features", in_features), check_count("out_features", out_features)
        check_range("sigma_init", sigma_init, 0)
        self._rng = np.random.default_rng(seed)
        bound = np.sqrt(3 / in_features)

        def variables(name: str, shape: tuple[int, ...]) -> tuple[tf.Variable, ...]:
            return (
                tf.Variable(self._rng.uniform(-bound, bound, shape).astype(np.float32), name=name),
                tf.Variable(np.full(shape, sigma_init, np.float32), name=f"sigma_{name}"),
                tf.Variable(np.zeros(shape, np.float32), trainable=False, name=f"epsilon_{name}"),
            )

        self.w, self.sigma_w, self.epsilon_w = variables("w", shape)
        self.b, self.sigma_b, self.epsilon_b = variables("b", shape[1:])

    def __call__(self, inputs: tf.Tensor, is_training: bool = False, noise: bool = True) -> tf.Tensor:
        """Maps `[B, in_features]` to `[B, out_features]`, by the means alone if `noise` is false."""
        inputs = tf.cast(inputs, tf.float32)
        if not noise:
            return tf.matmul(inputs, self.w) + self.b
        on_w = self.epsilon_w
        on_b = self.epsilon_b
        if is_training:
            on_w, on_b = (tf.random.stateless_normal(held.shape, next_seed()) for held in (on_w, on_b))
        return tf.matmul(inputs, self.w + self.sigma_w * on_w) + self.b + self.sigma_b * on_b

    def sample_noise(self) -> None:
        """Draws every epsilon anew from N(0, 1)."""
        for epsilon in (self.epsilon_w, self.epsilon_b):
            epsilon.assign(self._rng.standard_normal(tuple(epsilon.shape), np.float32))

    def remove_noise(self) -> None:
        """Sets every epsilon to 0."""
        for epsilon in (self.epsilon_w, self.epsilon_b):
            epsilon.assign(tf.zeros_like(epsilon))
