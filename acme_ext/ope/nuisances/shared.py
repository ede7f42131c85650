"""What estimators are built from. Each is fitted on first use, and then shared."""

from __future__ import annotations

from acme_ext.errors import InputError
from acme_ext.ope import estimators
from acme_ext.ope.cache import per_policy
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.nuisances.logger.logging_policy import fitted as logging_policy
from acme_ext.ope.nuisances.logger.propensities import affinity, importance_ratios
from acme_ext.ope.nuisances.logger.propensities import fitted as propensities
from acme_ext.ope.nuisances.model.dynamics import fitted as dynamics
from acme_ext.ope.nuisances.q.q_on_log import QOnLog
from acme_ext.ope.nuisances.ratios.importance import ImportanceWeights
from acme_ext.ope.nuisances.ratios.nearest_neighbours import stitched_ratios
from acme_ext.ope.task import EvaluationTask

__all__ = [
    "affinity",
    "direct_method",
    "dynamics",
    "importance_ratios",
    "importance_weights",
    "logging_policy",
    "propensities",
    "q_function",
    "stitched_ratios",
]


@per_policy
def importance_weights(task: EvaluationTask) -> ImportanceWeights:
    """Returns the products of those ratios along each episode."""
    return ImportanceWeights(task, importance_ratios(task))


def q_function(task: EvaluationTask, estimator: str = "fqe") -> QOnLog:
    """Returns the Q function that a direct method fits, and its density ratio, on the rows of the log."""
    if reason := (method := direct_method(estimator)).unsuited(task):
        raise InputError(f"{estimator} cannot fit Q to this task. {reason}")
    return method.q_function(task).on_log


def direct_method(name: str) -> DirectMethod:
    """Returns an estimator that fits Q."""
    found = estimators.find(name)
    if not isinstance(found, DirectMethod):
        raise InputError(f"{name} fits no Q function. Choose one that does, such as fqe, linear or tabular.")
    return found
