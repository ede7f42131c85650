"""Deep IV (Hartford et al. 2017; Chen et al. 2022)."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from acme import types

from acme_ext.errors import check_range
from acme_ext.learners import DeepIVLearner
from acme_ext.networks import ValueFunction
from acme_ext.ope.estimators.common.neural import NeuralMethod
from acme_ext.ope.nuisances.model import dynamics, suitability
from acme_ext.ope.nuisances.model.ensemble import MEMBERS
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem, Solver
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DeepIV(NeuralMethod):
    """Stage 1 is the model of the dynamics. Stage 2 regresses the logged rewards on Q less its mean over draws.

    Attributes:
      learning_rate: SOAP's in stage 2, at the start of each cycle.
    """

    name: str = "deep_iv"
    learning_rate: float = 3e-3

    title = "deep instrumental variables"
    grid = {"learning_rate": (1e-3, 3e-3)}

    def unsuited(self, task: EvaluationTask) -> str | None:
        return suitability.unsuited(task)

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self, _with_draws(task)).finish()


class _Training(Training):
    def __init__(self, method: DeepIV, system: BellmanSystem) -> None:
        self._peak = check_range("learning_rate", method.learning_rate, 0)
        features = new_features(system, method.hidden_sizes, share=narrow_share(system))
        super().__init__(method.plan(pace=0.4), system, ValueFunction(features))

    def make_learner(self, **options: Any) -> DeepIVLearner:
        return DeepIVLearner(
            self.value_func, _draws, None, self.task.discount, learning_rate=self.rate(self._peak), **options
        )

    def make_solver(self) -> Solver:
        return _Solver(self.system, self.value_func.feature)


class _Solver(Solver):
    """Solves for the fixed point under the model's draws. Products of so few draws can have no minimum at all."""

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, QOnLog]:
        """The residuals are the log's own, so they show the model's error too."""
        system = self._system
        drawn = (part for draw in _draws(system.transitions) for part in self._design(draw, system.row_weights))
        weight, alpha = self._solve(drawn, prior)
        return weight, alpha, self.apply(system, weight, alpha)


def _with_draws(task: EvaluationTask) -> BellmanSystem:
    """Each row carries one draw from each member of the model."""
    system = BellmanSystem(task)
    model = dynamics.fitted(task)
    draws = []
    for number in range(MEMBERS):
        step = model.drawn_by(number)
        following = model.outcomes.states.nest(step.states)
        observations, discounts = system.rows.following(task, following, step.discounts)
        rewards = system.rows.scaled(discounts).astype(np.float32)
        choices = task.act(following, number)
        draws.append((rewards, discounts, observations, {"next_action": system.rows.repeat(choices)}))
    system.transitions.extras["draws"] = tuple(draws)
    return system


def _draws(rows: Any, seed: object = None) -> list[types.Transition]:
    return [types.Transition(rows.observation, rows.action, *draw) for draw in rows.extras["draws"]]
