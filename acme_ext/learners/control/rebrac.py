"""ReBRAC (Tarasov et al. 2023): TD3, with the distance to the logged actions charged to the policy and to Q."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.batches import Batch
from acme_ext.learners.control.td3 import TD3Learner


class ReBRACLearner(TD3Learner):
    """Learns continuous control from a log. The paper's critics are `CriticNetwork(..., layer_norm=True)`."""

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        actor_penalty: float = 0.1,
        critic_penalty: float = 0.01,
        **options: Any,
    ) -> None:
        """Takes the arguments of `TD3Learner`, and the paper's β₁ and β₂.

        Each weights a squared distance in half-ranges of the action's bounds. `actor_penalty` sets it against Q, which
        is scaled by its own mean size. `critic_penalty` takes it from the next state's value, and needs the extras
        that the batches of a log have.
        """
        self._actor_penalty = check_range("actor_penalty", actor_penalty, 0)
        self._critic_penalty = check_range("critic_penalty", critic_penalty, 0)
        super().__init__(policy_network, critic_networks, discount, dataset, action_spec=action_spec, **options)
        if critic_penalty and "logged_next_action" not in self.spec.extras:
            raise InputError("The batches have no logged_next_action. Give a log, or set critic_penalty to 0.")

    def _next_value(self, batch: Batch, next_action: tf.Tensor) -> tf.Tensor:
        value = super()._next_value(batch, next_action)
        if not self._critic_penalty:
            return value
        distance = self._distance(next_action, batch.extras["logged_next_action"])
        return value - self._critic_penalty * tf.where(batch.extras["has_logged_next_action"], distance, 0.0)

    def _policy_loss(self, batch: Batch, action: tf.Tensor) -> tf.Tensor:
        distance = tf.reduce_mean(self._distance(action, batch.action))
        return self._actor_penalty * distance - losses.relative_mean(self._critics.value(batch.observation, action))

    def _distance(self, action: tf.Tensor, logged: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(self._box.to_unit(action) - self._box.to_unit(logged)), axis=1)
