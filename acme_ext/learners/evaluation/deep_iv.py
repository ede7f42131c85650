"""Deep IV (Hartford et al. 2017) for policy evaluation (Chen et al. 2022)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
from acme import types

from acme_ext.errors import InputError
from acme_ext.learners.common import batches
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.common.soap import Soap
from acme_ext.learners.evaluation.residual import PolicyNet, ResidualLearner
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import trainable_variables

Dynamics = Callable[[Batch, tf.Tensor], Sequence[types.Transition]]
"""Takes a batch and a seed. Returns the batch two or more times, each with another draw of what follows (s, a)."""


class DeepIVLearner(ResidualLearner):
    """Stage 2: minimises the square of the residual's mean under a fitted model. It snapshots `value_func`."""

    def __init__(
        self,
        value_func: snt.Module,
        dynamics: Dynamics,
        policy_net: PolicyNet,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 3e-3,
        **options: Any,
    ) -> None:
        """Takes the model from stage 1, and the arguments of `FQELearner`. The learning rate is SOAP's."""
        super().__init__(value_func, policy_net, discount, dataset, **options)
        self.dynamics = dynamics
        self._optimizer = Soap(trainable_variables(value_func), learning_rate)
        self._track({"value_func": value_func}, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        if len(draws := self.dynamics(batch, seed)) < 2:
            raise InputError(f"dynamics returned {len(draws)} draws. Return two or more: with one, the loss is biased.")
        next_actions = [self._policy.choose(draw, randomness.fold(seed, index)) for index, draw in enumerate(draws)]
        return self._descend(self._optimizer, batch, list(zip(draws, next_actions, strict=True)))
