"""The model-based estimator: learn the process, and run the policy in it."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.estimators.common.base import DirectMethod
from acme_ext.ope.inference import bias
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.model import dynamics, suitability
from acme_ext.ope.nuisances.model.simulation import Simulation
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class Model(DirectMethod[Simulation]):
    """One fit of the dynamics serves every policy and horizon."""

    name: str = "model"
    title = "rollouts in a learned model"
    values_logger = True

    def unsuited(self, task: EvaluationTask) -> str | None:
        return suitability.unsuited(task)

    def fit(self, task: EvaluationTask) -> Simulation:
        return Simulation.by_rollouts(task, dynamics.fitted(task))

    def on_sample(self, task: EvaluationTask) -> Measurement:
        q = self.q_function(task)
        return bias.around(q.on_log.value + q.correction, task, q)
