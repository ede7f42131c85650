"""Conservative Q-learning (Kumar et al. 2020) for continuous actions: CQL(H), on top of soft actor-critic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.errors import check_count, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.batches import Batch
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.control import networks
from acme_ext.learners.control.sac import SACLearner
from acme_ext.networks.layers import randomness


class ContinuousCQLLearner(SACLearner):
    """Holds the soft maximum of Q over all actions down to the value of the logged one. It snapshots `policy`."""

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        conservative_weight: float = 5.0,
        action_samples: int = 10,
        policy_learning_rate: LearningRate | None = 1e-4,
        **options: Any,
    ) -> None:
        """Takes the arguments of `SACLearner`, the paper's α as `conservative_weight`, and `action_samples`.

        The soft maximum is found by importance sampling, from so many actions of each of three kinds: uniform ones, the
        policy's in the state, and its actions in the next state. An update's time grows in proportion.
        """
        self._weight = check_range("conservative_weight", conservative_weight, 0)
        self._samples = check_count("action_samples", action_samples)
        options |= {"action_spec": action_spec, "policy_learning_rate": policy_learning_rate}
        super().__init__(policy_network, critic_networks, discount, dataset, **options)

    def _update_critics(
        self, batch: Batch, moments: tuple[tf.Tensor, tf.Tensor], temperature: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        next_moments = self._policy.moments(batch.next_observation)
        units, log_probs = self._proposals(moments, next_moments, seed)
        actions = self._box.from_unit(units)
        observations = tree.map_structure(lambda leaf: tf.concat([leaf] * 3 * self._samples, 0), batch.observation)

        def gap(critic: snt.Module, logged_q: tf.Tensor) -> tf.Tensor:
            q = tf.reshape(networks.critic_value(critic, observations, actions), [3 * self._samples, -1])
            return self._weight * tf.reduce_mean(tf.reduce_logsumexp(q - log_probs, axis=0) - logged_q)

        def next_value() -> tf.Tensor:
            """The authors' code backs up no entropy."""
            unit, _ = losses.squashed_draw(next_moments, seed)
            return self._critics.target_value(batch.next_observation, self._box.from_unit(unit))

        return self._critics.fit(batch, self._steps, next_value, gap)[0]

    def _proposals(
        self, moments: Sequence[tf.Tensor], next_moments: Sequence[tf.Tensor], seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns unit actions `[3S, B, K]`, and the log densities `[3S, B]` with which they were drawn."""
        mean, scale = (
            tf.stack([now] * self._samples + [then] * self._samples)
            for now, then in zip(moments, next_moments, strict=True)
        )
        drawn, log_probs = losses.squashed_draw((mean, scale), randomness.fold(seed, 1))
        uniform = tf.random.stateless_uniform(tf.shape(drawn[: self._samples]), randomness.fold(seed, 2), -1, 1)
        uniform_log_probs = tf.fill(tf.shape(uniform)[:2], -math.log(2) * math.prod(self._box.shape))
        return tf.concat([uniform, drawn], 0), tf.concat([uniform_log_probs, log_probs], 0)
