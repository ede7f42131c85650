"""The model of the policy that wrote the log, which is fitted once."""

from __future__ import annotations

from acme_ext.ope.log_task import LogTask
from acme_ext.ope.nuisances.logger.classifier import Classifier
from acme_ext.ope.nuisances.logger.gaussian import Gaussian


def logging_policy(task: LogTask) -> Classifier | Gaussian:
    """Returns a model with `probabilities(observations)`, or for continuous actions `gaussian(observations)`."""
    task = task.origin or task
    return task.log_cache.get(logging_policy, lambda: Classifier(task) if task.log.num_actions else Gaussian(task))


def share(task: LogTask, other: LogTask) -> None:
    """Lets a task on another part of the same log use this one's model."""
    other.log_cache.get(logging_policy, lambda: logging_policy(task))
