"""Behaviour cloning: predict the logged action from the observation."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.control import networks
from acme_ext.networks.variables import create_variables, trainable_variables


class BCLearner(Learner):
    """Fits a policy to the log by maximum likelihood. It snapshots `network`."""

    def __init__(
        self, network: snt.Module, dataset: batches.Source, *, learning_rate: LearningRate = 1e-3, **options: Any
    ) -> None:
        """Builds the network, and resumes if there is a checkpoint.

        Args:
          network: Maps observations to logits for discrete actions, of which an OLT's illegal ones are left out. For
            continuous ones it returns the action, or the pair (mean, standard deviation) of a Gaussian.
          dataset: See `Learner`.
          learning_rate: Adam's.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        create_variables(network, [self.spec.observation])
        self._network = network
        self._optimizer = Adam(trainable_variables(network), learning_rate)
        self._track({"network": network}, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(networks.imitation_loss(self._network, batch.observation, batch.action))
            objective = loss + losses.regularization(self._network)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        return {"loss": loss}
