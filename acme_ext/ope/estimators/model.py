"""The model-based estimator: learn the process, and run the policy in it."""

from __future__ import annotations

from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.model import dynamics
from acme_ext.ope.nuisances.model.simulation import Simulation
from acme_ext.ope.nuisances.q import q_on_log
from acme_ext.ope.task import EvaluationTask


class Model(DirectMethod[Simulation]):
    """One fit of the dynamics serves every policy and horizon."""

    name, title = "model", "rollouts in a learned model"
    values_logger = True

    def unsuited(self, task: EvaluationTask) -> str | None:
        return dynamics.unsuited(task)

    def fit(self, task: EvaluationTask) -> Simulation:
        return Simulation(task, dynamics.fitted(task))

    def on_sample(self, task: EvaluationTask) -> Measurement:
        simulation = self.q_function(task)
        q, values = simulation.on_log, simulation.values
        influence = task.mean(q.start_values).influence + task.by_row(q.errors)
        is_intricate = dynamics.fitted(task).is_intricate
        by_loudness = (values.mean(0) - values.mean()) * is_intricate
        chance = (values - by_loudness).var(1, ddof=1).mean() / values.shape[1]  # Of one member's rollouts.
        apart = max(0.0, values.mean(1).var(ddof=1) - chance)
        # The log's correction is noisier than the model, so only as much of it is taken as noise cannot explain.
        found = q_on_log.balanced_error(task, q)
        correction = found.value * max(0.0, 1 - 2 * found.sampling_variance / max(found.value**2, 1e-300))
        doubt = apart + (chance + apart) / len(values) + max(correction**2, q_on_log.shared_variance(task, q))
        doubt += by_loudness.var(ddof=1)
        # With intricate dynamics, ω and V are no more exact than the model. The sum then gives only the error's size.
        return Measurement(q.value + (0 if is_intricate else correction), influence, doubt)
