"""What the estimators that play Q against a test function share."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

from acme_ext.errors import check_choice, check_range
from acme_ext.learners.evaluation.games import GameLearner
from acme_ext.networks import ValueFunction
from acme_ext.ope.estimators.common.neural import TwoEndings, check_sizes
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.neural.training import LastLayer, Training
from acme_ext.ope.task import EvaluationTask

# Without the solve, only gradients carry values along an episode. That takes longer, and decay would hold them back.
_PACES = {"own": 0.8, "lstd": 0.3}
_WEIGHT_DECAYS = {"own": 0.01, "lstd": 0.1}


@dataclasses.dataclass(kw_only=True)
class Game(TwoEndings):
    """By default it answers with Q as the game left it.

    Attributes:
      test_hidden_sizes: The widths of the test function's layers.
      learning_rate: SOAP's, for Q. If Q moves as fast as its test, it outruns it and drifts.
      test_learning_rate: SOAP's, for the test function's features.
      weight_decay: On the matrices of both. By default 0.01, or 0.1 with the shared solve.
    """

    batch_size: int = 1024
    last_layer: LastLayer = "own"
    test_hidden_sizes: Sequence[int] | None = None
    learning_rate: float = 1e-3
    test_learning_rate: float = 4e-3
    weight_decay: float | None = None

    learner: ClassVar[type[GameLearner]]
    grid = {"learning_rate": (1e-3, 3e-3)}

    def __post_init__(self) -> None:
        check_choice("last_layer", self.last_layer, LastLayer)
        super().__post_init__()
        self.test_hidden_sizes = check_sizes("test_hidden_sizes", self.test_hidden_sizes)
        for name, value in self.learner_settings.items():
            check_range(name, value, 0)

    @property
    def learner_settings(self) -> dict[str, Any]:
        """The keywords of its learner."""
        return {
            "learning_rate": self.learning_rate,
            "test_learning_rate": self.test_learning_rate,
            "weight_decay": _WEIGHT_DECAYS[self.last_layer] if self.weight_decay is None else self.weight_decay,
        }

    def get_settings(self) -> dict[str, Any]:
        return super().get_settings() | self.learner_settings

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self, BellmanSystem(task)).finish()


class _Training(Training):
    def __init__(self, method: Game, system: BellmanSystem) -> None:
        self._method = method
        share = narrow_share(system)
        value_func = ValueFunction(new_features(system, method.hidden_sizes, share=share))
        self._test_function = ValueFunction(new_features(system, method.test_hidden_sizes, role=1, share=share))
        super().__init__(method.plan(_PACES[method.ending], method.ending), system, value_func, method.ending)
        self.helpers["test_function"] = self._test_function

    def make_learner(self, **options: Any) -> GameLearner:
        settings = self._method.learner_settings
        settings |= {name: self.rate(settings[name]) for name in ("learning_rate", "test_learning_rate")}
        return self._method.learner(
            self.value_func, self._test_function, None, self.task.discount, **settings, **options
        )
