"""Critic regularised regression (Wang et al. 2020), with exponential weights and a critic of the mean return."""

from __future__ import annotations

import copy
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks import modes
from acme_ext.networks.layers import randomness
from acme_ext.networks.layers.actions import ActionBox, mask_illegal
from acme_ext.networks.variables import create_variables, trainable_variables

_HEAVIEST = 20.0
_DRAWS = 4


class CRRLearner(Learner):
    """Imitates each logged action by how far its value exceeds the policy's own. It snapshots `policy`."""

    metric_names = ("critic_loss", "policy_loss")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_network: snt.Module,
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any = None,
        temperature: float = 1.0,
        learning_rate: LearningRate = 3e-4,
        target_update_rate: float = 0.005,
        **options: Any,
    ) -> None:
        """Builds the networks and their targets, and resumes if there is a checkpoint.

        Args:
          policy_network: Maps observations to logits, or to the mean and the standard deviation of a Gaussian.
          critic_network: As one of `IQLLearner`'s.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          action_spec: The bounds of continuous actions, to which the policy's draws are clipped.
          temperature: The advantage that makes an action count e times as much. It is β in the paper.
          learning_rate: Adam's.
          target_update_rate: The share by which the targets follow each update.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        self._discount = check_range("discount", discount, 0, 1)
        self._temperature = check_range("temperature", temperature, 0)
        self._policy, self._critic = online = [policy_network, critic_network]
        output = create_variables(policy_network, [self.spec.observation])
        if self.spec.action.dtype.is_floating and (action_spec is None or not isinstance(output, tuple)):
            raise InputError("The actions are continuous. Give action_spec, and a policy that returns (mean, scale).")
        self._box = ActionBox(action_spec) if self.spec.action.dtype.is_floating else None
        networks.build_action_value(critic_network, self.spec)
        self._target_policy, self._target_critic = targets = copy.deepcopy(online)
        self._targets = Targets(targets, online, 1, target_update_rate)
        self._optimizer = Adam([each for net in online for each in trainable_variables(net)], learning_rate)
        slow = {"target_policy": self._target_policy, "target_critic": self._target_critic}
        self._track({"policy": policy_network}, critic=critic_network, optimizer=self._optimizer, **slow)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            q_tm1 = networks.action_value(self._critic, batch.observation, batch.action, is_training=True)
            surprise = networks.imitation_loss(self._policy, batch.observation, batch.action)
            with tape.stop_recording():
                self._targets.prime(self._steps)
                v_t = self._value(self._target_policy, self._target_critic, batch.next_observation, seed, draws=1)
                v_tm1 = self._value(self._policy, self._critic, batch.observation, randomness.fold(seed, 1), _DRAWS)
            critic_loss = losses.mean_square(losses.td_error(q_tm1, batch.reward, self._discount * batch.discount, v_t))
            policy_loss = tf.reduce_mean(
                losses.advantage_weights(q_tm1 - v_tm1, self._temperature, _HEAVIEST) * surprise
            )
            objective = critic_loss + policy_loss + sum(map(losses.regularization, (self._policy, self._critic)))
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._targets.follow(self._steps)
        return {"critic_loss": critic_loss, "policy_loss": policy_loss}

    def _value(
        self, policy: snt.Module, critic: snt.Module, observation: Any, seed: tf.Tensor, draws: int
    ) -> tf.Tensor:
        """Returns the mean of Q over the policy's actions `[B]`: exactly if they are discrete, or else over draws."""
        output = modes.call(policy, observation)
        if self._box is None:
            return tf.reduce_sum(tf.nn.softmax(mask_illegal(output, observation)) * modes.call(critic, observation), 1)
        mean, scale = output
        noises = tf.unstack(tf.random.stateless_normal([draws, *tf.unstack(tf.shape(mean))], seed), num=draws)
        actions = (self._box.clip(mean + scale * noise) for noise in noises)
        return tf.reduce_mean([networks.critic_value(critic, observation, action) for action in actions], 0)
