"""A Q network that also reads a window of the recent past (Tang and Wong 2022)."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_count
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.layers.heads import dueling_sum
from acme_ext.networks.variables import SavedNames


class HistoryQNetwork(snt.Module):
    """Maps `{"observation": [B, F], "history": [B, T, L]}`, oldest step first, to Q-values `[B, A]`.

    An LSTM reads the history. Its last output joins the observation, and two ReLU layers and the head follow.
    Weights start from N(0, 0.3), and biases at 0.1.
    """

    saved_names = SavedNames(lstm="_lstm", layers="_layers")

    def __init__(
        self,
        num_actions: int,
        hidden_size: int = 20,
        lstm_size: int = 20,
        *,
        dueling: bool = True,
        seed: Seed = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        weights = _Normal(seed)
        biases = snt.initializers.Constant(0.1)
        sizes = [check_count("hidden_size", hidden_size)] * 2 + [check_count("num_actions", num_actions) + dueling]
        self._lstm = snt.LSTM(
            check_count("lstm_size", lstm_size), w_i_init=weights, w_h_init=weights, b_init=biases, forget_bias=0.0
        )
        self._layers = snt.nets.MLP(sizes, w_init=weights, b_init=biases)
        self._dueling = dueling

    def __call__(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        observation, history = (tf.cast(inputs[name], tf.float32) for name in ("observation", "history"))
        state = self._lstm.initial_state(tf.shape(history)[0])
        for step in tf.unstack(history, axis=1):
            summary, state = self._lstm(step, state)
        output = self._layers(tf.concat([summary, observation], axis=1))
        return dueling_sum(output) if self._dueling else output


class _Normal(snt.initializers.Initializer):
    def __init__(self, seed: Seed) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, shape: tuple[int, ...], dtype: tf.DType) -> tf.Tensor:
        return tf.constant(self._rng.normal(0, 0.3, tuple(shape)), dtype)
