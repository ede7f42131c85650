"""The last layer of a network for control: plain, or dueling (Wang et al. 2016)."""

from __future__ import annotations

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_count
from acme_ext.networks.layers import dense
from acme_ext.networks.variables import SavedNames

_GAIN = 0.1  # Outputs start small: values near 0, and actions near the centre, where tanh has a gradient.


def plain_head(size: int, seed: dense.Seed) -> snt.Linear:
    """Returns a dense layer whose outputs start small."""
    return dense.linear(size, seed, _GAIN)


def q_head(num_actions: int, dueling: bool, seed: dense.Seed) -> snt.Module:
    """Returns a layer from features to Q-values `[B, A]`."""
    size = check_count("num_actions", num_actions)
    return DuelingHead(size, seed=seed) if dueling else plain_head(size, seed)


def dueling_sum(outputs: tf.Tensor) -> tf.Tensor:
    """Takes `[B, 1 + A]` to Q-values `[B, A]`: the state's value, plus advantages whose mean is made 0."""
    value, advantages = outputs[:, :1], outputs[:, 1:]
    return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)


class DuelingHead(snt.Module):
    """Maps features to Q-values `[B, A]`, through `dueling_sum`."""

    saved_names = SavedNames(linear="_linear")

    def __init__(self, num_actions: int, *, seed: dense.Seed = 0) -> None:
        super().__init__()
        self._linear = plain_head(1 + num_actions, seed)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return dueling_sum(self._linear(features))
