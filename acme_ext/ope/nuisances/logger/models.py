"""The model of the policy that wrote the log, which is fitted once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acme_ext.ope.nuisances.logger.classifier import Classifier
from acme_ext.ope.nuisances.logger.gaussian import Gaussian

if TYPE_CHECKING:
    from acme_ext.ope.task import EvaluationTask


def logging_policy(task: EvaluationTask) -> Classifier | Gaussian:
    """Returns a model with `probabilities(observations)`, or for continuous actions `gaussian(observations)`."""
    task = task.origin or task
    return task.log_cache.get(logging_policy, lambda: Classifier(task) if task.log.num_actions else Gaussian(task))


def share(task: EvaluationTask, other: EvaluationTask) -> None:
    """Lets a task on another part of the same log use this one's model."""
    other.log_cache.get(logging_policy, lambda: logging_policy(task))
