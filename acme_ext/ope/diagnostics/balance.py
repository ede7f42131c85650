"""Whether weighting makes the rows where the logger did as the policy would look like the whole log."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from acme_ext.ope.nuisances.features.columns import WIDEST_ARRAY
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.task import EvaluationTask

_MOST_SHOWN = 12
_MOST_LEVELS = 8


@dataclasses.dataclass(frozen=True)
class Balance:
    """How far a feature's mean in those rows lies from its mean in all, in standard deviations. Under 0.1 is good.

    Attributes:
      before: With the rows as they are.
      after: With each weighted by the inverse of the logger's fitted probability.
    """

    before: float
    after: float


def measure(task: EvaluationTask) -> dict[str, Balance]:
    """Returns that of the features which are the least balanced. Continuous actions have no such rows."""
    log = task.log
    counts = task.units.weights
    if task.policy.is_logged or not log.num_actions:
        return {}
    agreement = task.target.choices[np.arange(log.num_transitions), log.actions]
    weights = np.stack([agreement, propensities.importance_ratios(task)]) * counts
    found = {}
    for name, values in _columns(task):
        known = np.isfinite(values)
        if weights[:, known].sum(1).all() and np.ptp(values[known]) > 0:
            centred = values[known] - np.average(values[known], weights=counts[known])
            spread = np.sqrt(np.average(centred**2, weights=counts[known])) or np.inf
            found[name] = Balance(*(weights[:, known] @ centred / weights[:, known].sum(1) / spread).tolist())
    worst = sorted(found, key=lambda name: -max(abs(found[name].before), abs(found[name].after)))
    return {name: found[name] for name in worst[:_MOST_SHOWN]}


def _columns(task: EvaluationTask) -> Iterator[tuple[str, np.ndarray]]:
    schema = task.log.schema
    for feature, values in zip(schema.features, schema.split(task.log.observations), strict=True):
        if feature.categories:
            levels = feature.positions(values)
            for level in np.argsort(-np.bincount(levels[levels >= 0]))[:_MOST_LEVELS]:
                yield f"{feature.name}={feature.categories[level]}", (levels == level).astype(float)
        elif values[0].size <= WIDEST_ARRAY:
            for place, column in enumerate(values.reshape(len(values), -1).T):
                yield feature.name if values[0].size == 1 else f"{feature.name}[{place}]", column.astype(float)
