"""Where the model's answer is in doubt, weighs it against FQE's network by the same held-out evidence.

ω is rough there, so a correction is taken to leave about as much error as it removes.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from acme_ext.ope.estimators import registry
from acme_ext.ope.inference.score import score, shrunk_correction
from acme_ext.ope.nuisances.folds import SURE
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.nuisances.q.predictable import predictable_part
from acme_ext.ope.task import EvaluationTask


class Opinion(NamedTuple):
    """What one fit says, once its residuals have been summed under the policy's visits.

    Attributes:
      q: The fit.
      on_log: Its arrays, with those visits as ω.
      value: Its corrected value.
      own_variance: Its expected squared error, apart from the luck of the log.
    """

    q: FittedQ
    on_log: QOnLog
    value: float
    own_variance: float

    @classmethod
    def of(cls, task: EvaluationTask, q: FittedQ, on_log: QOnLog) -> Opinion:
        """Adds up three errors: the luck of fitting, the mean of the residuals, and their predictable part.

        ω is rough, so the correction for that mean is taken to leave as much again as is surely no noise. The
        predictable part changes sign from state to state, so it adds up as noise does, over about half the discounted
        number of steps.
        """
        luck = q.fit_variance[0]
        visits = on_log.density_ratios.clip(min=0)
        mean = on_log.errors.mean()
        left = max(0.0, mean**2 - SURE**2 * np.sum(task.by_row(on_log.errors - mean) ** 2))
        local = predictable_part(task, on_log.residuals, visits).size ** 2 * (1 + visits.mean()) / 2
        return cls(q, on_log, on_log.value + shrunk_correction(task, on_log.errors, luck), luck + left + local)


class Combination(FittedQ):
    """The mean of some Q functions, each weighted by the inverse of its expected squared error.

    Attributes:
      reason: A sentence that gives each one's value, error and weight.
    """

    is_quick = False

    def __init__(self, task: EvaluationTask, opinions: dict[str, Opinion]) -> None:
        self._parts, arrays, values, own = zip(*opinions.values(), strict=True)
        variances = np.add(own, [score(task, each).sampling_variance for each in arrays]) + task.rounding**2
        self._weights = weights = 1 / variances / np.sum(1 / variances)
        super().__init__([QOnLog.mean(arrays, weights)])
        value = weights @ values
        self.reach = max(q.reach for q in self._parts)
        self.correction = float(value - self.on_log.value)
        # Their own errors have other causes, and so partly cancel. Their disagreement comes on top.
        self._variance = float(weights**2 @ own + weights @ (values - value) ** 2)
        self.reason = "; ".join(
            f"{name} {value:.4g} ± {math.sqrt(variance):.2g} ({weight:.0%})"
            for name, value, variance, weight in zip(opinions, values, variances, weights, strict=True)
        )

    @property
    def fit_variance(self) -> tuple[float, float]:
        return self._variance, np.inf

    @functools.cached_property
    def consistent(self) -> QOnLog:
        return QOnLog.mean([q.consistent for q in self._parts], self._weights)

    def networks(self) -> dict[str, Any]:
        return {name: each for q in self._parts for name, each in q.networks().items()}


def second_opinion(task: EvaluationTask, model: FittedQ) -> Combination | None:
    """Trains FQE's network, unless the model's own error is too small to matter."""
    first = Opinion.of(task, model, model.on_log)
    if not is_in_doubt(task, first):
        return None
    network = registry.direct_method("fqe").q_function(task)
    # Under the network's own ω its residuals cancel, whether it is right or not.
    visits = model.on_log.density_ratios
    errors = visits * network.on_log.residuals
    on_log = dataclasses.replace(network.on_log, density_ratios=visits, errors=errors, outflow=model.on_log.outflow)
    return Combination(task, {"the model gives": first, "FQE's network": Opinion.of(task, network, on_log)})


def is_in_doubt(task: EvaluationTask, model: Opinion) -> bool:
    """Whether the model's own error matters, and is more than returns from as many real episodes would have."""
    least = max(2 * task.tolerance, task.scale / math.sqrt(task.log.num_episodes))
    return model.own_variance > least**2
