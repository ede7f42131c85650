"""What the estimators that reweight whole episodes share."""

from __future__ import annotations

import abc
import dataclasses

from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Configurable, Estimator
from acme_ext.ope.inference import bias
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios import trajectory
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class Reweighting(Configurable):
    """Fits Q only where it must: to close the episodes that were cut.

    Attributes:
      q: The name of the estimator whose Q it uses. By default that is `fqe`.
    """

    follows_episodes = values_logger = True
    q: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.q is not None:
            registry.direct_method(self.q)

    @abc.abstractmethod
    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        """Returns the estimate, without the error of Q."""

    def needs_q(self, task: EvaluationTask) -> bool:
        return not trajectory.weights(task).reach_the_end

    def unsuited(self, task: EvaluationTask) -> str | None:
        if answerable.has_gaps(task.log):
            return "It follows whole episodes, but steps are missing within this log's."
        return None if self.q is None else self._method(task).unsuited(task)  # FQE suits all, and is slow to import.

    def q_function(self, task: EvaluationTask) -> FittedQ | None:
        return self._method(task).q_function(task) if self.needs_q(task) else None

    def estimate(self, task: EvaluationTask) -> Measurement:
        weights = trajectory.weights(task)
        q = self.q_function(task)
        found = self.reweight(weights, q)
        return found if q is None else weights.with_fit(found, q.on_log, bias.around(q.on_log.value, task, q))

    def _method(self, task: EvaluationTask) -> Estimator:
        return registry.find(self.q or "fqe")
