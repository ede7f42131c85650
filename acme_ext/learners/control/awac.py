"""Advantage-weighted actor-critic (Nair et al. 2020)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.control.twin_critics import TwinCritics
from acme_ext.networks import modes
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import create_variables, trainable_variables

_HEAVIEST = 100.0


class AWACLearner(Learner):
    """Imitates each action by how far its value exceeds that of the policy's own draw. It snapshots `policy`."""

    metric_names = ("critic_loss", "policy_loss")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        temperature: float = 1.0,
        learning_rate: LearningRate = 3e-4,
        target_update_rate: float = 0.005,
        **options: Any,
    ) -> None:
        """Builds the networks and the critics' targets, and resumes if there is a checkpoint.

        Args:
          policy_network: Maps observations to the mean and the standard deviation of a Gaussian.
          critic_networks: Two networks from `(observation, action)` to Q, with different first weights.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          action_spec: The bounds of an action, to which the policy's draws are clipped.
          temperature: The advantage that makes an action count e times as much. It is λ in the paper.
          learning_rate: Adam's.
          target_update_rate: The share by which the targets follow each update.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        if not isinstance(create_variables(policy_network, [self.spec.observation]), tuple):
            raise InputError("policy_network returns one tensor. Give a policy that returns (mean, scale).")
        self._policy = policy_network
        self._temperature = check_range("temperature", temperature, 0)
        self._critics = TwinCritics(
            critic_networks, self.spec, action_spec, discount, learning_rate, target_update_rate
        )
        self._optimizer = Adam(trainable_variables(policy_network), learning_rate)
        self._track({"policy": policy_network}, policy_optimizer=self._optimizer, **self._critics.state)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        def next_value() -> tf.Tensor:
            mean, scale = modes.call(self._policy, batch.next_observation)
            action = self._draw(mean, scale, randomness.fold(seed, 1))
            return self._critics.target_value(batch.next_observation, action)

        with tf.GradientTape() as tape:
            mean, scale = modes.call(self._policy, batch.observation, is_training=True)
            with tape.stop_recording():
                v_tm1 = self._critics.value(batch.observation, self._draw(mean, scale, seed))
                critic_loss, q_tm1 = self._critics.fit(batch, self._steps, next_value)
            weights = losses.advantage_weights(q_tm1 - v_tm1, self._temperature, _HEAVIEST)
            policy_loss = tf.reduce_mean(weights * losses.gaussian_nll(mean, scale, tf.cast(batch.action, tf.float32)))
            objective = policy_loss + losses.regularization(self._policy)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._critics.targets.follow(self._steps)
        return {"critic_loss": critic_loss, "policy_loss": policy_loss}

    def _draw(self, mean: tf.Tensor, scale: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self._critics.box.clip(mean + scale * tf.random.stateless_normal(tf.shape(mean), seed))
