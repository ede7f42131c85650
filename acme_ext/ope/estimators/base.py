"""What every estimator is, and what those that fit a Q function share."""

from __future__ import annotations

import abc
from typing import Generic, TypeVar

from acme_ext.ope.inference import whole_log
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q import q_on_log
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.task import EvaluationTask

_Q = TypeVar("_Q", bound=FittedQ)


class Estimator(abc.ABC):
    """Turns a task into a value, with each episode's influence on it. It may be called from several threads at once.

    Attributes:
      name: One word, by which reports call it.
      title: What that stands for.
      follows_episodes: Whether it reweights whole episodes. Only such an estimator can value a policy with a memory.
      values_logger: Whether it should also value the logging policy, with which the others are compared. Otherwise
        `auto` does that.
    """

    name: str
    title = ""
    follows_episodes = False
    values_logger = False

    def unsuited(self, task: EvaluationTask) -> str | None:
        """Says in a sentence why the estimator cannot answer this task, if it cannot."""
        return None

    @abc.abstractmethod
    def estimate(self, task: EvaluationTask) -> Measurement:
        """Returns the policy's value."""

    def builds_on(self, task: EvaluationTask) -> str | None:
        """Names the estimator whose fit this one starts from, and of which it is therefore no check."""
        return None

    def q_function(self, task: EvaluationTask) -> FittedQ | None:
        """Returns the Q function on which the estimate rests, if any. The checks of the answer look at it."""
        return None


class DirectMethod(Estimator, Generic[_Q]):
    """Fits Q, and takes its mean over the start states."""

    @abc.abstractmethod
    def fit(self, task: EvaluationTask) -> _Q:
        """Returns the policy's Q function."""

    def q_function(self, task: EvaluationTask) -> _Q:
        return task.policy_cache.get((FittedQ, self.name), lambda: self.fit(task))

    def on_sample(self, task: EvaluationTask) -> Measurement:
        """Returns the estimate from `task.log` alone."""
        return q_on_log.fitted_value(task, self.q_function(task))

    def estimate(self, task: EvaluationTask) -> Measurement:
        q = self.q_function(task)
        return whole_log.fitted_value(task, q) if task.stream is not None and q.extends else self.on_sample(task)
