"""Soft actor-critic, with a learned temperature (Haarnoja et al. 2018)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.control import networks
from acme_ext.learners.control.twin_critics import TwinCritics
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import trainable_variables


class SACLearner(Learner):
    """Maximises the rewards plus the policy's entropy. It snapshots `policy`, which takes its central action."""

    metric_names: tuple[str, ...] = ("critic_loss", "policy_loss", "temperature")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        learning_rate: LearningRate = 3e-4,
        policy_learning_rate: LearningRate | None = None,
        target_update_rate: float = 0.005,
        target_entropy: float | None = None,
        **options: Any,
    ) -> None:
        """Builds the networks and the critics' targets, and resumes if there is a checkpoint.

        Args:
          policy_network: A `SquashedGaussianPolicy`, or any network that has its `moments` too.
          critic_networks: Two networks from `(observation, action)` to Q, with different first weights.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          action_spec: The bounds of an action.
          learning_rate: Adam's.
          policy_learning_rate: That of the policy and of the temperature, if it is another.
          target_update_rate: The share by which the targets follow each update.
          target_entropy: What the temperature holds the entropy to, with actions from -1 to 1. By default -1 for each
            part of the action.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        if not hasattr(policy_network, "moments"):
            raise InputError("policy_network has no moments(observation). Give a SquashedGaussianPolicy.")
        networks.build_policy(policy_network, self.spec)
        self._policy = policy_network
        self._critics = TwinCritics(
            critic_networks, self.spec, action_spec, discount, learning_rate, target_update_rate
        )
        self._box = self._critics.box
        self._target_entropy = -math.prod(self._box.shape) if target_entropy is None else target_entropy
        self._log_temperature = tf.Variable(0.0)
        rate = learning_rate if policy_learning_rate is None else policy_learning_rate
        self._optimizer = Adam([self._log_temperature, *trainable_variables(policy_network)], rate)
        self._track(
            {"policy": policy_network},
            log_temperature=self._log_temperature,
            policy_optimizer=self._optimizer,
            **self._critics.state,
        )

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        temperature = tf.exp(self._log_temperature)
        with tf.GradientTape() as tape:
            moments = self._policy.moments(batch.observation, is_training=True)
            with tape.stop_recording():
                critic_loss = self._update_critics(batch, moments, temperature, randomness.fold(seed, 1))
            unit, log_prob = losses.squashed_draw(moments, seed)
            q = self._critics.value(batch.observation, self._box.from_unit(unit))
            policy_loss = tf.reduce_mean(temperature * log_prob - q)
            excess_entropy = tf.stop_gradient(-tf.reduce_mean(log_prob) - self._target_entropy)
            objective = policy_loss + self._log_temperature * excess_entropy + losses.regularization(self._policy)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._critics.targets.follow(self._steps)
        return {"critic_loss": critic_loss, "policy_loss": policy_loss, "temperature": temperature}

    def _update_critics(
        self, batch: Batch, moments: tuple[tf.Tensor, tf.Tensor], temperature: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Takes the policy's `moments` in the batch's own states, and returns the loss."""

        def soft_value() -> tf.Tensor:
            unit, log_prob = losses.squashed_draw(self._policy.moments(batch.next_observation), seed)
            return (
                self._critics.target_value(batch.next_observation, self._box.from_unit(unit)) - temperature * log_prob
            )

        return self._critics.fit(batch, self._steps, soft_value)[0]
