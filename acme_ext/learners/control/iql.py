"""Implicit Q-learning (Kostrikov et al. 2022)."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks import modes
from acme_ext.networks.variables import create_variables, trainable_variables

_HEAVIEST = 100.0


class IQLLearner(Learner):
    """Never asks for the value of an action that the log did not take. It snapshots `policy`."""

    metric_names = ("critic_loss", "value_loss", "policy_loss")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        value_network: snt.Module,
        discount: float,
        dataset: batches.Source,
        *,
        expectile: float = 0.7,
        temperature: float = 1 / 3,
        learning_rate: LearningRate = 3e-4,
        target_update_rate: float = 0.005,
        **options: Any,
    ) -> None:
        """Builds the networks and the critics' targets, and resumes if there is a checkpoint.

        Args:
          policy_network: As for `BCLearner`.
          critic_networks: One or more, of which the lowest counts. For discrete actions each maps observations to
            Q `[B, A]`, and for continuous ones it maps `(observation, action)` to Q `[B]`.
          value_network: Maps observations to V `[B]` or `[B, 1]`.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          expectile: The expectile of Q over the logged actions that V learns. At 0.5 that is the logger's value.
          temperature: The advantage that makes an action count e times as much. It is 1/β in the paper.
          learning_rate: Adam's.
          target_update_rate: The share by which the targets follow each update.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        self._discount = check_range("discount", discount, 0, 1)
        self._expectile = check_range("expectile", expectile, 0, 1)
        self._temperature = check_range("temperature", temperature, 0)
        self._policy = policy_network
        self._critics = list(critic_networks)
        self._value = value_network
        for network in (policy_network, value_network):
            create_variables(network, [self.spec.observation])
        for critic in self._critics:
            networks.build_action_value(critic, self.spec)
        self._target_critics = copy.deepcopy(self._critics)
        self._targets = Targets(self._target_critics, self._critics, 1, target_update_rate)
        self._trained = [policy_network, value_network, *self._critics]
        self._optimizer = Adam([each for net in self._trained for each in trainable_variables(net)], learning_rate)
        critics = {f"critic_{number}": each for number, each in enumerate(self._critics, start=1)}
        critics |= {f"target_{name}": each for name, each in zip(critics, self._target_critics, strict=True)}
        self._track({"policy": policy_network}, value=value_network, optimizer=self._optimizer, **critics)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        taken = batch.observation, batch.action
        with tf.GradientTape() as tape:
            values = [networks.action_value(critic, *taken, is_training=True) for critic in self._critics]
            v_tm1 = tf.reshape(modes.call(self._value, batch.observation, is_training=True), [-1])
            with tape.stop_recording():
                self._targets.prime(self._steps)
                q_tm1 = tf.reduce_min([networks.action_value(critic, *taken) for critic in self._target_critics], 0)
                v_t = tf.reshape(modes.call(self._value, batch.next_observation), [-1])
            errors = [losses.td_error(q, batch.reward, self._discount * batch.discount, v_t) for q in values]
            weights = losses.advantage_weights(q_tm1 - v_tm1, self._temperature, _HEAVIEST)
            metrics = {
                "critic_loss": sum(map(losses.mean_square, errors)),
                "value_loss": tf.reduce_mean(losses.expectile(q_tm1 - v_tm1, self._expectile)),
                "policy_loss": tf.reduce_mean(weights * networks.imitation_loss(self._policy, *taken)),
            }
            objective = sum(metrics.values()) + sum(map(losses.regularization, self._trained))
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._targets.follow(self._steps)
        return metrics
