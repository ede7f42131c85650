"""A policy's value of each state in the model."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from acme import types

from acme_ext.learners.common.batches import Batch
from acme_ext.learners.common.optimizers import annealed
from acme_ext.learners.evaluation.supervised import SupervisedLearner
from acme_ext.networks.compiled import compile_flat
from acme_ext.networks.stacked import StackedMLP
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.task import EvaluationTask
from acme_ext.replay import InMemoryBatches


class StateValue:
    """A small network, which learns on a fixed set of states from targets that may change."""

    def __init__(
        self,
        task: EvaluationTask,
        dynamics: Dynamics,
        states: np.ndarray,
        steps: np.ndarray,
        *,
        like: np.ndarray,
        period: int,
    ) -> None:
        """Starts at the mean of `like`, whose spread sets the scale. The rate is annealed every `period` updates."""
        self._task = task
        self._columns = dynamics.outcomes.columns
        self._rows = self._inputs(chunks.apply(self._columns, states), steps)
        self._offset = like.mean()
        self._scale = max(like.std(), task.rounding)
        width = self._rows.shape[1]
        network = StackedMLP(1, [width, 64, 64], np.zeros(1), np.random.default_rng(task.options.seed))

        def values(rows: tf.Tensor) -> tf.Tensor:
            return network(rows)[0, :, 0]

        def loss(batch: Batch) -> tf.Tensor:
            return tf.reduce_mean(tf.square(values(batch.observation) - batch.extras))

        self._network = compile_flat(values, [tf.TensorSpec([None, width])])
        self._batches = InMemoryBatches(self._transitions(np.zeros(len(states))))
        self._learner = SupervisedLearner(
            network,
            loss,
            self._batches,
            learning_rate=annealed(7e-3, period),
            weight_decay=0.05,
            seed=task.options.seed,
            checkpoint=False,
        )

    def __call__(self, states: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        return self.of_columns(chunks.apply(self._columns, states), steps)

    def of_columns(self, columns: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """Returns the value of states that have been standardised."""
        steps = np.broadcast_to(steps, len(columns))
        outputs = chunks.apply(lambda pair: self._network([self._inputs(*pair)]), (columns, steps))
        is_counted = steps < (self._task.horizon or np.inf)
        return (self._offset + self._scale * outputs.astype(float)) * is_counted

    def fit(self, targets: np.ndarray, updates: int) -> None:
        """Goes on learning, toward a target for each state."""
        self._task.options.monitor.advance("model", 0.9)
        self._batches.refill(self._transitions(targets))
        self._learner.run(updates)

    def finish(self, shift: float) -> None:
        """Frees the rows, and adds `shift` to every value."""
        self._offset += shift
        self._batches.close()
        del self._rows, self._learner

    def _transitions(self, targets: np.ndarray) -> types.Transition:
        zeros = np.zeros(len(targets), np.float32)
        return types.Transition(self._rows, (), zeros, zeros, (), np.float32((targets - self._offset) / self._scale))

    def _inputs(self, columns: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if (horizon := self._task.horizon) is None:
            return columns
        left = np.maximum(1, horizon - steps) / horizon
        return np.column_stack([columns, 4 * left - 2, 1 + np.log(left)]).astype(np.float32)
