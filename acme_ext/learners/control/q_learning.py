"""The TD error of Q-learning on discrete actions, which DQN and CQL share."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf
from acme import types

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks import modes
from acme_ext.networks.layers.actions import legal_actions


class QLearning:
    """A Q network, and the target network from which it bootstraps.

    Attributes:
      network: The online network.
      targets: Moves the target toward it.
    """

    def __init__(
        self,
        network: snt.Module,
        target_network: snt.Module,
        spec: types.Transition,
        discount: float,
        target_update_period: int,
        target_update_rate: float,
        double_q: bool = True,
    ) -> None:
        """Builds both networks. The arguments are as for `DQNLearner`."""
        self._discount = check_range("discount", discount, 0, 1)
        self._double_q = double_q
        self.network = network
        self._target_network = target_network
        for module in (network, target_network):
            networks.build_q_network(module, spec)
        self.targets = Targets([target_network], [network], target_update_period, target_update_rate)

    def errors(self, batch: batches.Batch, step: tf.Tensor, tape: tf.GradientTape) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the TD errors `[B]`, and the Q-values `[B, A]` behind them. `tape` must be recording."""
        q_tm1 = _q_values(self.network, batch.observation, is_training=True)
        with tape.stop_recording():
            self.targets.prime(step)
            q_t = _q_values(self._target_network, batch.next_observation)
            selector = _q_values(self.network, batch.next_observation) if self._double_q else q_t
            v_t = losses.greedy_value(q_t, selector, legal_actions(batch.next_observation))
        error = losses.td_error(losses.at(q_tm1, batch.action), batch.reward, self._discount * batch.discount, v_t)
        return error, q_tm1


def _q_values(network: snt.Module, observation: Any, is_training: bool = False) -> tf.Tensor:
    return tf.cast(modes.call(network, observation, is_training=is_training), tf.float32)
