"""One step of the learned process, wholly in TensorFlow."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.ope.nuisances.model.ensemble import MEMBERS, Ensemble, Heads
from acme_ext.ope.nuisances.model.noise import Noise
from acme_ext.ope.nuisances.model.outcomes import Outcomes

ALL = MEMBERS
"""In place of a member's number, stands for the mean of them all."""

_MIXES = np.vstack([np.eye(MEMBERS), np.full(MEMBERS, 1 / MEMBERS)]).astype(np.float32)


class Step(NamedTuple):
    """What follows some states and actions: the mean reward `[B]`, the mean discount `[B]`, and a draw `[B, D]`."""

    rewards: Any
    discounts: Any
    states: Any


class Simulator(snt.Module):
    """Maps observations and actions to the reward, the discount and the next observation, in the log's own units.

    Attributes:
      num_uniforms: How many random numbers a row's step takes.
    """

    def __init__(self, outcomes: Outcomes, ensemble: Ensemble, noise: Noise | None) -> None:
        super().__init__(name="dynamics")
        self._outcomes = outcomes
        self._ensemble = ensemble
        self._noise = noise
        self.num_uniforms = 1 + len(outcomes.states.factors)

    def __call__(self, observation: Any, action: tf.Tensor) -> dict[str, Any]:
        """Returns the mean of each quantity, and the likeliest of each category."""
        return self._in_log_form(observation, action, None)

    def sample(self, observation: Any, action: tf.Tensor, seed: tf.Tensor) -> dict[str, Any]:
        """Returns a draw of the next observation."""
        shape = [tf.shape(action)[0], self.num_uniforms]
        return self._in_log_form(observation, action, tf.random.stateless_uniform(shape, seed, dtype=tf.float64))

    def snapshot_functions(self) -> dict[str, Any]:
        return {"sample": self.sample}

    def step(self, states: tf.Tensor, actions: tf.Tensor, members: tf.Tensor, uniforms: tf.Tensor | None) -> Step:
        """Takes flat states, who predicts each row `[B]`, and `[B, num_uniforms]` or None for no luck."""
        inputs = self._outcomes.encode(states, actions)
        return self._outcome(states, inputs, mixed(self._ensemble(inputs), members), uniforms)

    def several_draws(self, states: tf.Tensor, actions: tf.Tensor, members: tf.Tensor, uniforms: tf.Tensor) -> Step:
        """Takes `[B, n, num_uniforms]`, and returns a list of n draws for the price of one pass of the members."""
        inputs = self._outcomes.encode(states, actions)
        heads = mixed(self._ensemble(inputs), members)
        steps = [self._outcome(states, inputs, heads, each) for each in tf.unstack(uniforms, axis=1)]
        return steps[0]._replace(states=[step.states for step in steps])

    def _outcome(self, states: tf.Tensor, inputs: tf.Tensor, heads: Heads, uniforms: tf.Tensor | None) -> Step:
        outcomes = self._outcomes
        targets = heads.means
        if uniforms is None:
            labels = [tf.argmax(logits, 1) for logits in heads.logits]
        else:
            labels = [_draw(logits, uniforms[:, 1 + place]) for place, logits in enumerate(heads.logits)]
            if self._noise is not None:
                targets += tf.pad(heads.spreads * self._noise(inputs, uniforms[:, 0]), [(0, 0), (1, 0)])
        values = outcomes.decode(inputs, targets)
        survival = tf.sigmoid(tf.cast(heads.survival[:, 0], tf.float64))
        if np.ptp(outcomes.survival) == 0:
            survival = tf.ones_like(survival) * float(outcomes.survival[0])
        following = outcomes.states.following(states, values[:, 1:], labels)
        return Step(values[:, 0], outcomes.longest_carry * survival, following)

    def _in_log_form(self, observation: Any, action: tf.Tensor, uniforms: tf.Tensor | None) -> dict[str, Any]:
        states = self._outcomes.states
        found = self.step(states.flat_in_graph(observation), action, tf.fill(tf.shape(action)[:1], ALL), uniforms)
        return {
            "reward": tf.cast(found.rewards, tf.float32),
            "discount": tf.cast(found.discounts, tf.float32),
            "next_observation": states.nest_in_graph(found.states),
        }


def mixed(heads: Heads, members: tf.Tensor) -> Heads:
    """Takes every member's prediction `[M, B, ...]` to that of each row's own member, or of `ALL`."""
    shares = tf.transpose(tf.gather(_MIXES, members))[..., None]
    return tree.map_structure(lambda each: tf.reduce_sum(shares * each, 0), heads)


def _draw(logits: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
    below = tf.cumsum(tf.nn.softmax(logits), 1)[:, :-1] <= tf.cast(uniforms, tf.float32)[:, None]
    return tf.reduce_sum(tf.cast(below, tf.int64), 1)
