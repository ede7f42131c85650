"""TD3+BC (Fujimoto and Gu 2021): twin critics, and a policy that is held near the logged actions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_count, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks import modes
from acme_ext.networks.layers.actions import ActionBox
from acme_ext.networks.variables import trainable_variables

_ALPHA = 2.5  # The paper's weight of Q against the cloning term.


class TD3BCLearner(Learner):
    """Learns continuous control from a log. It snapshots `policy`.

    Noise and the distance to the logged action are measured in half-ranges of the action's bounds.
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
        conservative_weight: float = 1.0,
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
          conservative_weight: The weight of cloning against Q, which is scaled by its own mean size. The paper's alpha
            is 2.5 divided by this. 0 is plain TD3, and a large one clones the log.
          target_noise: The standard deviation of the noise on the next action.
          target_noise_clip: The largest size of that noise.
          policy_update_period: The number of steps from one update of the policy to the next.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        if len(critic_networks) != 2 or critic_networks[0] is critic_networks[1]:
            raise InputError("critic_networks must be two separate networks. Build them with different seeds.")
        self._box = ActionBox(action_spec)
        self._discount = check_range("discount", discount, 0, 1)
        self._alpha = _ALPHA / max(check_range("conservative_weight", conservative_weight, 0), 1e-6)
        self._noise = check_range("target_noise", target_noise, 0)
        self._noise_clip = check_range("target_noise_clip", target_noise_clip, 0)
        self._period = period = check_count("policy_update_period", policy_update_period)

        self._policy, self._critics = policy_network, list(critic_networks)
        action = networks.build_policy(policy_network, self.spec)
        if action.shape != self._box.shape:
            raise InputError(f"action_spec has shape {self._box.shape}. Give that of the actions, {action.shape}.")
        self._action_dtype = action.dtype
        for critic in self._critics:
            networks.build_critic(critic, self.spec.observation, action)
        online = [self._policy, *self._critics]
        self._target_policy, *self._target_critics = targets = copy.deepcopy(online)
        self._targets = Targets(targets, online, 1, target_update_rate)

        policy_rate = (lambda done: learning_rate(done * period)) if callable(learning_rate) else learning_rate
        self._policy_optimizer = Adam(trainable_variables(policy_network), policy_rate)
        self._critic_optimizer = Adam([v for net in self._critics for v in trainable_variables(net)], learning_rate)
        self._policy_loss = tf.Variable(0.0, trainable=False)  # Reported again on the steps between its updates.
        self._track(
            {"policy": policy_network},
            critic_1=self._critics[0],
            critic_2=self._critics[1],
            target_policy=self._target_policy,
            target_critic_1=self._target_critics[0],
            target_critic_2=self._target_critics[1],
            policy_optimizer=self._policy_optimizer,
            critic_optimizer=self._critic_optimizer,
            policy_loss=self._policy_loss,
        )

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        action = tf.cast(batch.action, self._action_dtype)
        with tf.GradientTape() as tape:
            values = [networks.critic_value(net, batch.observation, action, is_training=True) for net in self._critics]
            with tape.stop_recording():
                self._targets.prime(self._steps)
                v_t = self._next_value(batch.next_observation, seed)
            errors = [losses.td_error(q, batch.reward, self._discount * batch.discount, v_t) for q in values]
            critic_loss = sum(map(losses.mean_square, errors))
            objective = critic_loss + sum(map(losses.regularization, self._critics))
        self._critic_optimizer.apply(tape.gradient(objective, self._critic_optimizer.targets))
        tf.cond(self._steps % self._period == 0, lambda: self._update_policy(batch), lambda: None)
        return {"critic_loss": critic_loss, "policy_loss": self._policy_loss.read_value()}

    def _next_value(self, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        """Returns the lower of the target critics' values, at a noisy copy of the target policy's action."""
        unit = self._box.to_unit(modes.call(self._target_policy, observation))
        noise = self._noise * tf.random.stateless_normal(tf.shape(unit), seed)
        unit += tf.clip_by_value(noise, -self._noise_clip, self._noise_clip)
        action = tf.cast(self._box.from_unit(unit), self._action_dtype)
        return tf.minimum(*(networks.critic_value(critic, observation, action) for critic in self._target_critics))

    def _update_policy(self, batch: Batch) -> None:
        with tf.GradientTape() as tape:
            action = modes.call(self._policy, batch.observation, is_training=True)
            q = networks.critic_value(self._critics[0], batch.observation, action)
            size = tf.stop_gradient(tf.reduce_mean(tf.abs(q))) + 1e-6
            distance = tf.reduce_mean(tf.square(self._box.to_unit(action) - self._box.to_unit(batch.action)))
            loss = distance - self._alpha * tf.reduce_mean(q) / size
            objective = loss + losses.regularization(self._policy)
        self._policy_optimizer.apply(tape.gradient(objective, self._policy_optimizer.targets))
        self._policy_loss.assign(loss)
        self._targets.prime(self._steps)  # Only now has the policy seen a batch.
        self._targets.follow(self._steps)
