"""Deep feature instrumental variable regression (Xu et al. 2021; Chen et al. 2022)."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from acme_ext.errors import InputError, check_choice, check_count, check_range
from acme_ext.learners import DFIVLearner, JackknifeDFIVLearner
from acme_ext.learners.evaluation.dfiv import Stage1Target
from acme_ext.networks import ValueFunction
from acme_ext.ope.estimators.common.neural import TwoEndings, check_sizes
from acme_ext.ope.estimators.fqe import FQE
from acme_ext.ope.nuisances.neural.cycles import Plan
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask

Recipe = Literal["jackknife", "paper"]

_LAST_LAYERS = {"jackknife": "lstd", "paper": "own"}
_LEARNERS: dict[str, dict[str, Any]] = {
    "jackknife": {"learning_rate": 3e-3, "weight_decay": 0.3},
    "paper": {
        "value_learning_rate": 1e-3,
        "instrumental_learning_rate": 3e-3,
        "value_reg": 1e-6,
        "instrumental_reg": 1e-6,
        "stage1_reg": 1e-5,
        "stage2_reg": 1e-5,
        "instrumental_iter": 1,
        "value_iter": 1,
        "d_tm1_weight": 1.0,
        "stage1_target": "difference",
    },
}
_GRIDS: dict[str, dict[str, tuple[float, ...]]] = {
    "jackknife": {"learning_rate": (1e-3, 3e-3)},
    "paper": {"stage2_reg": (1e-7, 1e-5), "value_learning_rate": (3e-4, 3e-3)},
}


@dataclasses.dataclass(kw_only=True)
class DFIV(TwoEndings):
    """Trains value features φ and instruments ψ by two-stage regression. Each recipe refuses the other's settings.

    Attributes:
      warm_start: Whether to start from FQE's features, and not from random weights. By default, as `evaluate` is told.
      recipe: `paper` runs `DFIVLearner`, and answers with its two-stage weights. `jackknife` needs no tuning: it runs
        `JackknifeDFIVLearner`, and answers by the shared LSTD solve.
      instrumental_hidden_sizes: The widths of ψ's layers. Those of φ are `hidden_sizes`.
      learning_rate: For jackknife: SOAP's, for both networks. By default 0.003.
      weight_decay: For jackknife: on the matrices of both. By default 0.3.
      value_learning_rate: For paper: Adam's, for φ. By default 0.001.
      instrumental_learning_rate: For paper: Adam's, for ψ. By default 0.003.
      value_reg: For paper: the L2 penalty on φ's variables. By default 1e-6.
      instrumental_reg: For paper: the L2 penalty on ψ's variables. By default 1e-6.
      stage1_reg: For paper: the ridge penalty of stage 1. By default 1e-5.
      stage2_reg: For paper: that of stage 2, in which the returns have a spread of 1. By default 1e-5.
      instrumental_iter: For paper: the updates of ψ in a step. By default 1.
      value_iter: For paper: the updates of φ in a step. By default 1.
      d_tm1_weight: For paper: the weight of terminal transitions. By default 1.
      stage1_target: For paper: whether stage 1 predicts the `difference` of φ, as by default, or the `next_feature`.
    """

    name: str = "dfiv"
    batch_size: int = 1024
    warm_start: bool | None = None
    recipe: Recipe = "jackknife"
    instrumental_hidden_sizes: Sequence[int] | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    value_learning_rate: float | None = None
    instrumental_learning_rate: float | None = None
    value_reg: float | None = None
    instrumental_reg: float | None = None
    stage1_reg: float | None = None
    stage2_reg: float | None = None
    instrumental_iter: int | None = None
    value_iter: int | None = None
    d_tm1_weight: float | None = None
    stage1_target: Stage1Target | None = None

    title = "deep feature instrumental variables"

    def __post_init__(self) -> None:
        self.grid = _GRIDS[check_choice("recipe", self.recipe, Recipe)]
        super().__post_init__()
        if ignored := [name for name in _LEARNERS[self._other_recipe] if getattr(self, name) is not None]:
            raise InputError(
                f"The recipe {self.recipe} would ignore {ignored[0]}. Leave it out, or choose {self._other_recipe}."
            )
        self.instrumental_hidden_sizes = check_sizes("instrumental_hidden_sizes", self.instrumental_hidden_sizes)
        for name, value in self.learner_settings.items():
            if name == "stage1_target":
                check_choice(name, value, Stage1Target)
            elif name.endswith("_iter"):
                check_count(name, value)
            else:
                check_range(name, value, 0)

    @property
    def learner_settings(self) -> dict[str, Any]:
        """The keywords of the recipe's learner."""
        defaults = _LEARNERS[self.recipe]
        return {
            name: default if getattr(self, name) is None else getattr(self, name) for name, default in defaults.items()
        }

    def get_settings(self) -> dict[str, Any]:
        own = {
            name: value for name, value in super().get_settings().items() if name not in _LEARNERS[self._other_recipe]
        }
        return own | self.learner_settings | {"last_layer": self.last_layer or _LAST_LAYERS[self.recipe]}

    def builds_on(self, task: EvaluationTask) -> str | None:
        return FQE.name if self._starts_warm(task) else None

    def train(self, task: EvaluationTask) -> QEnsemble:
        system = BellmanSystem(task)
        kind = _Paper if self.recipe == "paper" else _Jackknife
        if not self._starts_warm(task):
            features = new_features(system, self.hidden_sizes, share=kind.value_share * narrow_share(system))
            return kind(self, self.plan(kind.pace), system, ValueFunction(features)).finish()
        start = (
            FQE(steps=self.steps, network=self.network, hidden_sizes=self.hidden_sizes).q_function(task).functions[-1]
        )
        value_func = ValueFunction(copy.deepcopy(start.features))
        value_func.weight.assign(start.weight[:, None].astype(np.float32))
        plan = self.plan(kind.pace)
        plan = plan._replace(variant=f"{plan.variant}-warm-{start.on_log.value:.6g}")
        return kind(self, plan, system, value_func).finish()

    @property
    def _other_recipe(self) -> str:
        return "jackknife" if self.recipe == "paper" else "paper"

    def _starts_warm(self, task: EvaluationTask) -> bool:
        return task.options.warm_start if self.warm_start is None else self.warm_start


class _Recipe(Training):
    """Trains both networks.

    Attributes:
      pace: See `Plan`.
      value_share: The width of φ, as a share of the usual.
      instrumental_share: Likewise for ψ.
    """

    pace: float
    value_share: float
    instrumental_share: float

    def __init__(self, method: DFIV, plan: Plan, system: BellmanSystem, value_func: ValueFunction) -> None:
        self._method = method
        share = self.instrumental_share * narrow_share(system)
        self._instruments = new_features(system, method.instrumental_hidden_sizes, role=1, share=share)
        super().__init__(plan, system, value_func, method.ending)
        self.helpers["instrumental_feature"] = self._instruments

    def _settings(self) -> dict[str, Any]:
        settings = self._method.learner_settings
        return settings | {name: self.rate(peak) for name, peak in settings.items() if name.endswith("learning_rate")}


class _Jackknife(_Recipe):
    """φ joins the instruments, so ψ can be narrow."""

    pace, value_share, instrumental_share = 0.3, 1.0, 0.5

    def make_learner(self, **options: Any) -> JackknifeDFIVLearner:
        options |= self._settings() | {"damping": 1 / self.task.effective_horizon}
        return JackknifeDFIVLearner(self.value_func, self._instruments, None, self.task.discount, **options)


class _Paper(_Recipe):
    """ψ is the wider. With as many value features, stage 2 would fit the rewards alike whatever φ is."""

    pace, value_share, instrumental_share = 0.3, 0.5, 1.5
    learner: DFIVLearner

    def make_learner(self, **options: Any) -> DFIVLearner:
        if self.task.log.sample_weights is not None:
            self.batches.set_sample_weights(self.system.sample_weights)
        return DFIVLearner(self.value_func, self._instruments, None, self.task.discount, **self._settings(), **options)

    def after_cycle(self) -> None:
        """An update leaves w solved for its one batch. This solves both stages on the whole log."""
        self.learner.solve()
