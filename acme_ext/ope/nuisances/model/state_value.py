"""A policy's value of each state in the model."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from acme import types

from acme_ext.learners.optimizers import annealed
from acme_ext.learners.supervised import SupervisedLearner
from acme_ext.networks.compiled import compile_flat
from acme_ext.networks.stacked import StackedMLP
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.rollouts import Rollouts
from acme_ext.ope.task import EvaluationTask
from acme_ext.replay import InMemoryBatches

_MOST_VISITS = 120_000
_TRACES = (0.8, 0.8)


class StateValue:
    """A small network that is fitted to the plain returns of the rollouts, and then by TD(λ).

    Attributes:
      offset: Is added to every value.
    """

    def __init__(self, task: EvaluationTask, dynamics: Dynamics, visits: Rollouts) -> None:
        self._horizon, self._columns = task.horizon, dynamics.outcomes.columns
        visits = visits.thinned(_MOST_VISITS)
        inputs, returns = chunks.apply(self._inputs, (visits.states, visits.steps)), visits.returns()
        self.offset, self._scale = returns.mean(), max(returns.std(), task.rounding)
        network = StackedMLP(1, [inputs.shape[1], 64, 64], np.zeros(1), np.random.default_rng(task.options.seed))
        self._network = compile_flat(lambda rows: network(rows)[0, :, 0], [tf.TensorSpec([None, inputs.shape[1]])])

        def rows(targets: np.ndarray) -> types.Transition:
            scaled = np.float32((targets - self.offset) / self._scale)
            return types.Transition(inputs, (), scaled, np.zeros_like(scaled), ())

        batches, steps = InMemoryBatches(rows(returns)), max(130, len(inputs) // 400)
        learner = SupervisedLearner(
            network,
            lambda batch: tf.reduce_mean(tf.square(network(batch.observation)[0, :, 0] - batch.reward)),
            batches,
            learning_rate=annealed(1e-2, steps),
            weight_decay=0.05,
            seed=task.options.seed,
            checkpoint=False,
        )
        learner.run(steps)
        for trace in _TRACES:
            batches.refill(rows(visits.returns(self(visits.states, visits.steps), trace)))
            learner.run(steps)
        batches.close()

    def __call__(self, states: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        steps = np.broadcast_to(steps, len(states))
        outputs = chunks.apply(lambda pair: self._network([self._inputs(pair)]), (states, steps))
        return (self.offset + self._scale * outputs.astype(float)) * (steps < (self._horizon or np.inf))

    def _inputs(self, pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        columns, steps = self._columns(pair[0]), pair[1]
        if self._horizon is None:
            return columns
        left = np.maximum(1, self._horizon - steps) / self._horizon
        return np.column_stack([columns, 4 * left - 2, 1 + np.log(left)]).astype(np.float32)
