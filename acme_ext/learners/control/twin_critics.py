"""Two critics with slow copies, of which the lower counts (Fujimoto et al. 2018). TD3, SAC and their kin share them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
from acme import types

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import losses
from acme_ext.learners.common.batches import Batch
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks.layers.actions import ActionBox
from acme_ext.networks.variables import trainable_variables

Penalty = Callable[[snt.Module, tf.Tensor], tf.Tensor]
"""A further loss of one critic, given its values of the batch's own actions."""


class TwinCritics:
    """Builds the critics, and fits them to a target that the learner supplies.

    Attributes:
      online: The two critics.
      box: The bounds of an action.
      targets: Moves their slow copies.
      state: What a checkpoint must hold, by name.
    """

    def __init__(
        self,
        critics: Sequence[snt.Module],
        spec: types.Transition,
        action_spec: Any,
        discount: float,
        learning_rate: LearningRate,
        target_update_rate: float,
    ) -> None:
        if len(critics) != 2 or critics[0] is critics[1]:
            raise InputError("critic_networks must be two separate networks. Build them with different seeds.")
        networks.check_continuous(spec)
        self.box = ActionBox(action_spec)
        if spec.action.shape != self.box.shape:
            raise InputError(f"action_spec has shape {self.box.shape}. Give that of the actions, {spec.action.shape}.")
        self._discount = check_range("discount", discount, 0, 1)
        self.online = list(critics)
        for critic in self.online:
            networks.build_critic(critic, spec.observation, tf.TensorSpec(self.box.shape))
        self._slow = copy.deepcopy(self.online)
        self.targets = Targets(self._slow, self.online, 1, target_update_rate)
        self._optimizer = Adam([each for net in self.online for each in trainable_variables(net)], learning_rate)
        self.state = {
            "critic_1": self.online[0],
            "critic_2": self.online[1],
            "target_critic_1": self._slow[0],
            "target_critic_2": self._slow[1],
            "critic_optimizer": self._optimizer,
        }

    def value(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """Returns the lower of the two values `[B]`."""
        return _lower(self.online, observation, action)

    def target_value(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """Likewise, by the slow copies."""
        return _lower(self._slow, observation, action)

    def fit(
        self, batch: Batch, step: tf.Tensor, next_value: Callable[[], tf.Tensor], penalty: Penalty | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes a step toward r + γ·next_value(). Returns the loss, and the lower value of the batch's actions."""
        action = tf.cast(batch.action, tf.float32)
        with tf.GradientTape() as tape:
            values = [networks.critic_value(net, batch.observation, action, is_training=True) for net in self.online]
            with tape.stop_recording():
                self.targets.prime(step)
                v_t = next_value()
            errors = [losses.td_error(q, batch.reward, self._discount * batch.discount, v_t) for q in values]
            loss = sum(map(losses.mean_square, errors))
            objective = loss + sum(map(losses.regularization, self.online))
            if penalty is not None:
                objective += sum(map(penalty, self.online, values))
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        return loss, tf.minimum(*values)


def _lower(critics: Sequence[snt.Module], observation: Any, action: tf.Tensor) -> tf.Tensor:
    return tf.minimum(*(networks.critic_value(critic, observation, action) for critic in critics))
