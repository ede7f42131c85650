"""Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016) and prioritised replay."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf
from acme.utils import counting, loggers

from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate, make_optimizer
from acme_ext.learners.common.priorities import Priorities
from acme_ext.learners.control.q_learning import QLearning
from acme_ext.networks.variables import trainable_variables


class DQNLearner(Learner):
    """Learns the optimal Q function of discrete actions. It snapshots `network`.

    It takes the arguments of Acme's learner of this name. Unlike that one, it does not clip rewards.
    """

    def __init__(
        self,
        network: snt.Module,
        target_network: snt.Module,
        discount: float,
        importance_sampling_exponent: float,
        learning_rate: LearningRate | None,
        target_update_period: int,
        dataset: batches.Source,
        huber_loss_parameter: float | None = 1.0,
        replay_client: Any = None,
        counter: counting.Counter | None = None,
        logger: loggers.Logger | None = None,
        checkpoint: bool = True,
        max_gradient_norm: float | None = None,
        *,
        double_q: bool = True,
        target_update_rate: float = 1.0,
        optimizer: snt.Optimizer | None = None,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          network: Maps observations to Q-values `[B, A]`. Only the legal actions of an OLT are backed up.
          target_network: A deep copy of it.
          discount: Multiplies the batch's own discount, which for n-step transitions holds the other n - 1 factors.
          importance_sampling_exponent: How far to undo the bias of prioritised sampling, from 0 to 1.
          learning_rate: Adam's, or None with an `optimizer`.
          target_update_period: The number of steps from one move of the target to the next.
          dataset: See `Learner`.
          huber_loss_parameter: The error at which the loss turns from squared to linear. With None it never does.
          replay_client: Gets each sampled row's absolute TD error as its new priority.
          counter: See `Learner`.
          logger: See `Learner`.
          checkpoint: See `Learner`.
          max_gradient_norm: Longer gradients are shortened to this.
          double_q: Whether the online network, rather than the target, chooses the next action.
          target_update_rate: The share of the way that the target moves. For soft targets, use a period of 1.
          optimizer: A Sonnet optimiser to use instead of Adam.
          **options: The other options of `Learner`.
        """
        super().__init__(dataset, counter=counter, logger=logger, checkpoint=checkpoint, **options)
        self._priorities = Priorities(replay_client, importance_sampling_exponent)
        self._huber = losses.check_huber(huber_loss_parameter)
        self._q = QLearning(
            network, target_network, self.spec, discount, target_update_period, target_update_rate, double_q
        )
        self._optimizer = make_optimizer(trainable_variables(network), learning_rate, optimizer, max_gradient_norm)
        self._track({"network": network}, target_network=target_network, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            error, _ = self._q.errors(batch, self._steps, tape)
            loss = tf.reduce_mean(batch.weight * losses.huber(error, self._huber))
            objective = loss + losses.regularization(self._q.network)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._q.targets.follow(self._steps)
        return {"loss": loss, "priorities": tf.abs(error)}
