"""Bellman residual minimisation (Baird 1995)."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.learners.common import batches
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.common.soap import Soap
from acme_ext.learners.evaluation.residual import PolicyNet, ResidualLearner
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import trainable_variables


class BRMLearner(ResidualLearner):
    """Minimises δ₁·δ₂, for two draws of the policy's action in the logged next state. It snapshots `value_func`.

    The draws share that state, so where the dynamics are random the loss also rewards a flat Q.
    """

    def __init__(
        self,
        value_func: snt.Module,
        policy_net: PolicyNet,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 3e-3,
        **options: Any,
    ) -> None:
        """Takes the arguments of `FQELearner`. The learning rate is SOAP's."""
        super().__init__(value_func, policy_net, discount, dataset, **options)
        self._optimizer = Soap(trainable_variables(value_func), learning_rate)
        self._track({"value_func": value_func}, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        next_actions = [self._policy.choose(batch, randomness.fold(seed, draw) + draw) for draw in range(2)]
        return self._descend(self._optimizer, batch, [(batch, next_action) for next_action in next_actions])
