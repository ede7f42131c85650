"""The model-based estimator: learn the process, and run the policy in it."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.ope.estimators.base import DirectMethod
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
        return Simulation(task, dynamics.fitted(task))

    def on_sample(self, task: EvaluationTask) -> Measurement:
        """The log's correction is noisier than the model, so only as much of it is taken as noise cannot explain."""
        q = self.q_function(task)
        correction, noise = q.on_log.errors.mean(), np.sum(task.by_row(q.on_log.errors) ** 2)
        share = max(0.0, 1 - 2 * noise / max(correction**2, 1e-300)) * q.has_sound_ratios
        return bias.around(q.on_log.value + float(share * correction), task, q)
