"""Where the model's answer is in doubt, weighs it against two value networks, all by the same held-out evidence."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.ope.estimators import registry
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.nuisances.q.predictable import predictable_part
from acme_ext.ope.task import EvaluationTask

if TYPE_CHECKING:
    from acme_ext.ope.nuisances.model.simulation import Simulation


class Combination(FittedQ):
    """The mean of some Q functions, each weighted by the inverse of its expected squared error.

    Attributes:
      reason: A sentence that gives each one's value, error and weight.
    """

    is_quick = False

    def __init__(self, task: EvaluationTask, parts: Mapping[str, FittedQ], visits: np.ndarray) -> None:
        """Takes them by name, and weights `[N]` for the policy's visits, under which each is judged."""
        self._parts = list(parts.values())
        values = np.array([q.on_log.value + q.correction for q in self._parts])
        own = np.array([_own_variance(task, q, visits) for q in self._parts])
        variances = own + [score(task, q.on_log).sampling_variance for q in self._parts] + task.rounding**2
        self._weights = weights = 1 / variances / np.sum(1 / variances)
        super().__init__([QOnLog.mean([q.on_log for q in self._parts], weights)])
        self.reach = max(q.reach for q in self._parts)
        self.correction = float(weights @ values - self.on_log.value)
        # They learned from one log, so their errors are taken to go together. Their disagreement comes on top.
        self._variance = float((weights @ np.sqrt(own)) ** 2 + weights @ (values - weights @ values) ** 2)
        self.reason = "; ".join(
            f"{name} {value:.4g} ± {math.sqrt(variance):.2g} ({weight:.0%})"
            for name, value, variance, weight in zip(parts, values, variances, weights, strict=True)
        )

    @property
    def fit_variance(self) -> tuple[float, float]:
        return self._variance, np.inf

    @functools.cached_property
    def consistent(self) -> QOnLog:
        return QOnLog.mean([q.consistent for q in self._parts], self._weights)

    def networks(self) -> dict[str, Any]:
        return {name: each for q in self._parts for name, each in q.networks().items()}


def is_in_doubt(task: EvaluationTask, model: Simulation) -> bool:
    """Whether the model's own error matters, and is more than returns from as many real episodes would have."""
    least = max(2 * task.tolerance, task.scale / math.sqrt(task.log.num_episodes))
    return _own_variance(task, model, _visits(model)) > least**2


def combine(task: EvaluationTask, model: Simulation) -> Combination:
    """Fits the two networks."""
    parts = {
        "whole rollouts in the model give": model,
        "a network that learns from short ones": model.by_branches(),
        "FQE's network": registry.direct_method("fqe").q_function(task),
    }
    return Combination(task, parts, _visits(model))


def _visits(model: Simulation) -> np.ndarray:
    return model.on_log.density_ratios.clip(min=0)


def _own_variance(task: EvaluationTask, q: FittedQ, visits: np.ndarray) -> float:
    """Returns what the luck of fitting adds to the value's variance, and what the predictable residuals do.

    Those change sign from state to state, so along an episode they add up as noise does. Their squared discounts sum to
    about half the discounted number of steps.
    """
    predictable = predictable_part(task, q.on_log.residuals, visits)
    return q.fit_variance[0] + predictable.size**2 * (1 + visits.mean()) / 2
