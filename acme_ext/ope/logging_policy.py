"""A model of the policy that wrote the log."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special
import sonnet as snt
import tensorflow as tf
import tree
from acme import types

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.learners.bc import BCLearner
from acme_ext.learners.optimizers import annealed
from acme_ext.networks import images, layers
from acme_ext.networks.inputs import InputLayer, Scaling
from acme_ext.ope import chunks
from acme_ext.ope.question import in_name_order
from acme_ext.replay import InMemoryBatches

_WIDTH = 48
_LEAST_NOISE = 0.03  # As a share of the actions' spread. A deterministic logger would have an infinite density.


class LoggingPolicy:
    """A classifier of discrete actions, or a diagonal Gaussian over continuous ones, fitted by maximum likelihood."""

    def __init__(self, log: Dataset, seed: int = 0) -> None:
        self._schema, observations = log.schema, in_name_order(log.schema, log.observations)
        self._network = _Network(log, Scaling.fit(observations, expect_blanks=True), seed)
        self._network.input_layer.set_sparsity(log.num_transitions, noise=0.25)
        steps = int(np.clip(log.num_transitions // 25, 200, 1000))
        unused = np.zeros(log.num_transitions, np.float32)  # Cloning reads only observations and actions.
        batches = InMemoryBatches(types.Transition(images.thumbnails(observations), log.actions, *[unused] * 3))
        BCLearner(
            self._network, batches, learning_rate=annealed(7e-3, steps), checkpoint=False, seed=seed, jit_compile=False
        ).run(steps)
        batches.close()

    def probabilities(self, observations: Nest) -> np.ndarray:
        """Returns the chance of each discrete action `[N, A]`."""
        return scipy.special.softmax(self._run(observations), axis=1)

    def gaussian(self, observations: Nest) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation of continuous actions, each `[N, K]`."""
        return self._run(observations)

    def _run(self, observations: Nest) -> Any:
        def run(part: Nest) -> Any:
            return self._network(tree.map_structure(tf.constant, in_name_order(self._schema, part)))

        return chunks.apply(run, observations)


class _Network(snt.Module):
    def __init__(self, log: Dataset, scaling: Scaling, seed: int) -> None:
        super().__init__(name="logging_policy")
        rng = np.random.default_rng(seed)
        self.input_layer = InputLayer(scaling, _WIDTH, rng)
        head = layers.linear(log.num_actions or 2 * log.actions.shape[1], rng, gain=0.1)
        self._body = snt.Sequential([layers.silu, layers.hidden_layers([_WIDTH], rng), head])
        self._box = None if log.num_actions else np.stack([log.actions.mean(0), log.actions.std(0) + 1e-6])

    def __call__(self, observation: Any) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        output = self._body(self.input_layer(observation))
        if self._box is None:
            return output
        (mean, noise), (centre, spread) = tf.split(output, 2, axis=1), self._box
        return centre + spread * mean, spread * (_LEAST_NOISE + tf.nn.softplus(noise))
