"""DualDICE (Nachum et al. 2019), with the constraints of BestDICE (Yang et al. 2020)."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from acme_ext.errors import check_range
from acme_ext.learners.common.optimizers import annealed
from acme_ext.learners.evaluation.dice import DensityRatio, DICELearner
from acme_ext.networks import ValueFunction
from acme_ext.ope.diagnostics import held_out
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.estimators.common.neural import Trained
from acme_ext.ope.inference import bias
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.neural.cycles import Cycles
from acme_ext.ope.nuisances.neural.density_ratio import Ratio, RatioEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.q import cross_fitted, ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DICE(Trained):
    """Sums the logged rewards under a learned density ratio. It needs neither Q nor the logger's probabilities.

    Attributes:
      learning_rate: SOAP's, for the ratio's features.
      multiplier_learning_rate: SOAP's, for the multipliers of its constraints.
      weight_decay: On the matrices of both.
    """

    name: str = "dice"
    batch_size: int = 1024
    learning_rate: float = 4e-3
    multiplier_learning_rate: float = 3e-3
    weight_decay: float = 0.01

    title = "a density ratio learned by DualDICE"
    grid = {"multiplier_learning_rate": (3e-3, 1e-2)}

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("learning_rate", "multiplier_learning_rate", "weight_decay"):
            check_range(name, getattr(self, name), 0)

    def unsuited(self, task: EvaluationTask) -> str | None:
        is_too_long = (task.horizon or 0) > ridge.LONGEST_HORIZON
        return f"It takes a horizon of at most {ridge.LONGEST_HORIZON:,} steps." if is_too_long else None

    def estimate(self, task: EvaluationTask) -> Measurement:
        """The errors come from the doubly robust score for tables, which owes nothing to this ratio."""
        ratio = self._ratio(task)
        return bias.around(ratio.on_log.value, task, cross_fitted.fitted(task)).with_bias(ratio.fit_variance[0])

    def held_out_loss(self, task: EvaluationTask, part: EvaluationTask) -> float:
        return held_out.flow_loss(task, part, self._ratio(task).on(part).density_ratios)

    def diagnose(self, task: EvaluationTask) -> Iterator[Caveat]:
        yield from self._ratio(task).caveats
        yield from super().diagnose(task)

    def is_quick(self, task: EvaluationTask) -> bool:
        return False

    def _ratio(self, task: EvaluationTask) -> RatioEnsemble:
        def fit() -> RatioEnsemble:
            system = BellmanSystem(self.with_options(task))
            return RatioEnsemble(system, *_Training(self, system).run())

        return task.policy_cache.get((FittedQ, type(self), self.spec), fit)


class _Training(Cycles[Ratio]):
    leaves_out_folds = False  # A ratio to some of the rows would not be the ratio to all of them.

    def __init__(self, method: DICE, system: BellmanSystem) -> None:
        super().__init__(method.plan(pace=0.5), system)
        self._method = method
        self.network = DensityRatio(self._new_network(role=0))
        self.start()

    def make_learner(self, **options: Any) -> DICELearner:
        method = self._method
        system = self.system
        discount = self.task.discount
        leak = np.average(1 - discount * system.rows.data.discounts, weights=system.sample_weights)
        return DICELearner(
            self.network,
            self._new_network(role=1),
            (*system.starts, np.float32(self.task.units.start_weights)),
            discount,
            lifetime=float(1 / leak),
            learning_rate=self.rate(method.learning_rate),
            multiplier_learning_rate=self.rate(method.multiplier_learning_rate),
            newton_share=annealed(0.3, self.cycle),
            weight_decay=method.weight_decay,
            **options,
        )

    def make_member(self) -> Ratio:
        return Ratio.of(self.network, self.system)

    def _new_network(self, role: int) -> ValueFunction:
        share = narrow_share(self.system)
        return ValueFunction(new_features(self.system, self._method.hidden_sizes, role=role, share=share))
