"""A trained Q function: its members, and the networks that a user takes away."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks import StateActionFeatures, create_variables
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.features.columns import in_name_order
from acme_ext.ope.nuisances.neural.rows import clock, with_clock
from acme_ext.ope.nuisances.neural.system import BellmanSystem, Solver
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(frozen=True, eq=False)
class LinearQ:
    """Q = features·weight and ω = u·features·alpha at the end of one cycle of training, solved on every row."""

    features: StateActionFeatures
    weight: np.ndarray
    alpha: np.ndarray
    on_log: QOnLog


class QEnsemble(FittedQ):
    """The mean of the Q functions of the last cycles, each of which went without another fold of the episodes.

    Attributes:
      system: What was solved.
      functions: The members, oldest first.
      steps: The number of updates.
    """

    def __init__(
        self,
        system: BellmanSystem,
        functions: Sequence[LinearQ],
        steps: int,
        caveats: Sequence[Caveat],
        helpers: Mapping[str, snt.Module],
        extends: bool,
    ) -> None:
        """`helpers` are the other networks of `(observation, action)` that were trained, by name."""
        super().__init__([function.on_log for function in functions], caveats)
        self.system = system
        self.functions = tuple(functions)
        self.steps = steps
        self._helpers = helpers
        self.extends = extends
        self.is_quick = False

    @functools.cached_property
    def solvers(self) -> list[Solver]:
        """One for each member's features."""
        return [Solver(self.system, function.features) for function in self.functions]

    def on(self, part: EvaluationTask) -> QOnLog:
        system = BellmanSystem(part, like=self.system)
        pairs = zip(self.solvers, self.functions, strict=True)
        return QOnLog.mean([solver.apply(system, q.weight, q.alpha) for solver, q in pairs])

    def networks(self) -> dict[str, snt.Module]:
        """All take `(observation, action)` in the log's own units, at the full horizon."""
        task = self.system.task
        modules: dict[str, snt.Module] = {name: InLogUnits(task, helper) for name, helper in self._helpers.items()}
        modules["value_func"] = _Value(self.system, self.functions)
        for module in modules.values():
            create_variables(module, [task.log.observation_spec, task.log.action_spec])
            module.schema = task.log.schema
        return modules


class InLogUnits(snt.Module):
    """Calls a network of the rows on the log's own observations, at the full horizon."""

    def __init__(self, task: EvaluationTask, network: snt.Module) -> None:
        super().__init__(name="features")
        self._network = network
        self._schema = None if task.options.network else task.log.schema
        self._clock = None if task.horizon is None else clock(np.array([task.horizon]))

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        if self._schema is not None:
            observation = in_name_order(self._schema, observation, tf.gather)
        if self._clock is not None:
            rows = tf.shape(tree.flatten(observation)[0])[0]
            observation = with_clock(observation, tf.tile(self._clock, [rows, 1]))
        return self._network(observation, action)


class _Value(snt.Module):
    def __init__(self, system: BellmanSystem, functions: Sequence[LinearQ]) -> None:
        super().__init__(name="value_func")
        self._features = [InLogUnits(system.task, function.features) for function in functions]
        self._weight = np.concatenate([q.weight for q in functions])[:, None] * system.rows.scale / len(functions)
        self._offset = system.rows.offset

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        features = tf.concat([features(observation, action) for features in self._features], axis=1)
        return tf.cast(self._offset + tf.cast(features, tf.float64) @ self._weight, tf.float32)
