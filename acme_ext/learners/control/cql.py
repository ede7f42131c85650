"""Conservative Q-learning (Kumar et al. 2020) for discrete actions."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate, make_optimizer
from acme_ext.learners.control.q_learning import QLearning
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.networks.variables import trainable_variables


class CQLLearner(Learner):
    """Double Q-learning from a log, which holds down the values of actions not taken. It snapshots `network`."""

    metric_names = ("td_loss", "conservative_loss")

    def __init__(
        self,
        network: snt.Module,
        target_network: snt.Module,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 1e-3,
        target_update_period: int = 100,
        target_update_rate: float = 1.0,
        conservative_weight: float = 1.0,
        huber_loss_parameter: float | None = 1.0,
        max_gradient_norm: float | None = None,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          network: Maps observations to Q-values `[B, A]`. Only the legal actions of an OLT count.
          target_network: A deep copy of it.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          learning_rate: Adam's.
          target_update_period: See `DQNLearner`.
          target_update_rate: See `DQNLearner`.
          conservative_weight: The weight of logsumexp(Q) - Q(logged action). 0 is DQN, and a large one clones the log.
          huber_loss_parameter: See `DQNLearner`.
          max_gradient_norm: See `DQNLearner`.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        self._conservative_weight = check_range("conservative_weight", conservative_weight, 0)
        self._huber = losses.check_huber(huber_loss_parameter)
        self._q = QLearning(network, target_network, self.spec, discount, target_update_period, target_update_rate)
        self._optimizer = make_optimizer(trainable_variables(network), learning_rate, None, max_gradient_norm)
        self._track({"network": network}, target_network=target_network, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            error, q_tm1 = self._q.errors(batch, self._steps, tape)
            td_loss = tf.reduce_mean(losses.huber(error, self._huber))
            gap = tf.reduce_mean(losses.cross_entropy(mask_illegal(q_tm1, batch.observation), batch.action))
            objective = td_loss + self._conservative_weight * gap + losses.regularization(self._q.network)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._q.targets.follow(self._steps)
        return {"td_loss": td_loss, "conservative_loss": gap}
