"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_count, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.learners.control.twin_critics import TwinCritics
from acme_ext.networks import modes
from acme_ext.networks.variables import trainable_variables


class TD3Learner(Learner):
    """Moves a deterministic policy up the first of two critics, and less often than those. It snapshots `policy`.

    Noise is measured in half-ranges of the action's bounds.
    """

    metric_names = ("critic_loss", "policy_loss")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        learning_rate: LearningRate = 3e-4,
        target_update_rate: float = 0.005,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        policy_update_period: int = 2,
        **options: Any,
    ) -> None:
        """Builds the networks and their targets, and resumes if there is a checkpoint.

        Args:
          policy_network: Maps observations to actions.
          critic_networks: Two networks from `(observation, action)` to Q, with different first weights.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          action_spec: The bounds of an action.
          learning_rate: Adam's, for all networks. A schedule is given the number of steps.
          target_update_rate: The share by which the targets follow each update of the policy.
          target_noise: The standard deviation of the noise on the next action.
          target_noise_clip: The largest size of that noise.
          policy_update_period: The number of steps from one update of the policy to the next.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        self._noise = check_range("target_noise", target_noise, 0)
        self._noise_clip = check_range("target_noise_clip", target_noise_clip, 0)
        self._period = period = check_count("policy_update_period", policy_update_period)
        networks.build_policy(policy_network, self.spec)
        self._critics = TwinCritics(
            critic_networks, self.spec, action_spec, discount, learning_rate, target_update_rate
        )
        self._box = self._critics.box
        self._policy = policy_network
        self._target_policy = copy.deepcopy(policy_network)
        self._policy_targets = Targets([self._target_policy], [policy_network], 1, target_update_rate)
        policy_rate = (lambda done: learning_rate(done * period)) if callable(learning_rate) else learning_rate
        self._policy_optimizer = Adam(trainable_variables(policy_network), policy_rate)
        self._latest_policy_loss = tf.Variable(0.0, trainable=False)  # Reported again between its updates.
        self._track(
            {"policy": policy_network},
            target_policy=self._target_policy,
            policy_optimizer=self._policy_optimizer,
            policy_loss=self._latest_policy_loss,
            **self._critics.state,
        )

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        def next_value() -> tf.Tensor:
            return self._next_value(batch, self._smoothed_action(batch.next_observation, seed))

        critic_loss, _ = self._critics.fit(batch, self._steps, next_value)
        tf.cond(self._steps % self._period == 0, lambda: self._update_policy(batch), lambda: None)
        return {"critic_loss": critic_loss, "policy_loss": self._latest_policy_loss.read_value()}

    def _next_value(self, batch: Batch, next_action: tf.Tensor) -> tf.Tensor:
        return self._critics.target_value(batch.next_observation, next_action)

    def _policy_loss(self, batch: Batch, action: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_mean(networks.critic_value(self._critics.online[0], batch.observation, action))

    def _smoothed_action(self, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        """Returns a noisy copy of the target policy's action, so that a narrow peak of Q is not trusted."""
        unit = self._box.to_unit(modes.call(self._target_policy, observation))
        noise = self._noise * tf.random.stateless_normal(tf.shape(unit), seed)
        return self._box.from_unit(unit + tf.clip_by_value(noise, -self._noise_clip, self._noise_clip))

    def _update_policy(self, batch: Batch) -> None:
        with tf.GradientTape() as tape:
            action = tf.cast(modes.call(self._policy, batch.observation, is_training=True), tf.float32)
            loss = self._policy_loss(batch, action)
            objective = loss + losses.regularization(self._policy)
        self._policy_optimizer.apply(tape.gradient(objective, self._policy_optimizer.targets))
        self._latest_policy_loss.assign(loss)
        self._policy_targets.prime(self._steps)  # Only now has the policy seen a batch.
        self._policy_targets.follow(self._steps)
        self._critics.targets.follow(self._steps)
