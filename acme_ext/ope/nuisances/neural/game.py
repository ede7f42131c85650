"""What the estimators that play Q against a test function share."""

from __future__ import annotations

from typing import Any

from acme_ext.learners.games import GameLearner
from acme_ext.networks import ValueFunction
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


class Game(Training):
    """Each member ends with the game solved exactly for the last layers.

    The test function is then linear in Q's own features, and the solution is LSTD's.
    """

    batch_size, widest, pace = 1024, 32, 0.3
    rates = 1e-3, 4e-3  # If Q moves as fast as its test, it outruns it and drifts.

    def __init__(self, name: str, task: EvaluationTask, kind: type[GameLearner]) -> None:
        self._kind = kind
        super().__init__(name, task)

    def make_learner(self, **options: Any) -> GameLearner:
        self.helpers["test_function"] = test_function = ValueFunction(self.new_features(role=1))
        options["learning_rate"], options["test_learning_rate"] = map(self.rate, self.rates)
        return self._kind(self.value_func, test_function, None, self.task.discount, **options)
