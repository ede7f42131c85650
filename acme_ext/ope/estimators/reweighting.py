"""What the estimators that reweight whole episodes share."""

from __future__ import annotations

import abc

from acme_ext.ope import nuisances
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.estimators.base import DirectMethod, Estimator
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.nuisances.ratios.importance import ImportanceWeights
from acme_ext.ope.task import EvaluationTask

_NEGLIGIBLE_SHARE = 1e-6


class Reweighting(Estimator):
    """Fits Q only where it must: to close the episodes that were cut."""

    follows_episodes = values_logger = True

    def __init__(self, direct_method: str = "fqe") -> None:
        """Takes the name of the estimator whose Q it uses."""
        self._direct_method = direct_method

    @abc.abstractmethod
    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        """Returns the estimate, without the error of Q."""

    def needs_q(self, task: EvaluationTask) -> bool:
        return nuisances.importance_weights(task).closed_share > _NEGLIGIBLE_SHARE

    def unsuited(self, task: EvaluationTask) -> str | None:
        if answerable.has_gaps(task.log):
            return "It follows whole episodes, but steps are missing within this log's."
        return None if self._direct_method == "fqe" else self._method().unsuited(task)  # FQE is slow to import.

    def q_function(self, task: EvaluationTask) -> FittedQ | None:
        return self._method().q_function(task) if self.needs_q(task) else None

    def estimate(self, task: EvaluationTask) -> Measurement:
        weights = nuisances.importance_weights(task)
        if (q := self.q_function(task)) is None:
            return self.reweight(weights, None)
        return weights.with_fit(self.reweight(weights, q), q.on_log, self._method().on_sample(task))

    def _method(self) -> DirectMethod:
        return nuisances.direct_method(self._direct_method)
