"""Supervised learning of stacked networks, such as the members of a model of the dynamics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.learners.common import batches
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.common.soap import Soap
from acme_ext.networks.variables import trainable_variables


class SupervisedLearner(Learner):
    """Minimises a loss of each batch by SOAP. It snapshots `network`."""

    def __init__(
        self,
        network: snt.Module,
        loss: Callable[[Batch], tf.Tensor],
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 1e-2,
        weight_decay: float = 0.0,
        period: int = 20,
        **options: Any,
    ) -> None:
        """Resumes if there is a checkpoint.

        Args:
          network: It has been built, and the first axis of each variable counts members, as in a `StackedMLP`.
          loss: Runs the network on a batch, and returns a scalar.
          dataset: See `Learner`.
          learning_rate: SOAP's.
          weight_decay: Likewise.
          period: How many updates pass before SOAP finds its eigenbases anew.
          **options: Those of `Learner`. XLA is off by default, since its eigensolver takes most of a step on a CPU.
        """
        options.setdefault("jit_compile", False)
        super().__init__(dataset, **options)
        self._loss = loss
        self._optimizer = Soap(
            trainable_variables(network),
            learning_rate,
            beta1=0.9,
            period=period,
            weight_decay=weight_decay,
            stacked=True,
        )
        self._track({"network": network}, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            loss = self._loss(batch)
        self._optimizer.apply(tape.gradient(loss, self._optimizer.targets))
        return {"loss": loss}
