"""Chooses an estimator's settings by their loss on held-out episodes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acme_ext.errors import DivergenceError, InputError
from acme_ext.ope.cache import per_policy
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.nuisances.logger import models
from acme_ext.ope.request import objection
from acme_ext.ope.task import EvaluationTask

_ONE_IN = 4  # Of the episodes is held out.


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What a search found.

    Attributes:
      estimator: The one with the best settings. It has not been fitted to the whole log yet.
      settings: Those settings.
      trials: Every combination that was tried, each with its held-out loss. That is infinite if training diverged.
    """

    estimator: Estimator
    settings: Mapping[str, Any]
    trials: tuple[tuple[Mapping[str, Any], float], ...]


def tune(task: EvaluationTask, estimator: str | Estimator, grid: Mapping[str, Sequence[Any]] | None = None) -> Tuning:
    """Fits each combination of settings to three quarters of the episodes, and scores it on the rest.

    Args:
      task: The log and the policy. No true value plays a part.
      estimator: An estimator, or its name with any settings.
      grid: The values to try for each setting. By default the estimator's own `grid`.

    Raises:
      InputError: The grid names no setting of the estimator, or the log has too few episodes to hold some out.
      DivergenceError: Every combination diverged.
    """
    estimator = registry.find(estimator)
    grid = estimator.grid if grid is None else grid
    if bad := [name for name, values in grid.items() if not (isinstance(values, list | tuple) and values)]:
        raise InputError(f"The grid has {grid[bad[0]]!r} for {bad[0]}. Give a list of the values to try.")
    if not grid:
        return Tuning(estimator, {}, ())
    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    candidates = [estimator.with_settings(**settings) for settings in combinations]
    training, held_out = _split(task)
    if reason := objection(training, estimator):
        raise InputError(f"{estimator.name} cannot be tuned on this log. {reason}")
    losses = [_loss(each, training, held_out) for each in candidates]
    if math.isinf(min(losses)):
        raise DivergenceError(f"{estimator.name} diverged at every setting of its grid. Try lower learning rates.")
    best = int(np.argmin(losses))
    return Tuning(candidates[best], combinations[best], tuple(zip(combinations, losses, strict=True)))


def _loss(estimator: Estimator, training: EvaluationTask, held_out: EvaluationTask) -> float:
    try:
        loss = estimator.held_out_loss(training, held_out)
    except DivergenceError:
        return math.inf
    return loss if math.isfinite(loss) else math.inf


@per_policy
def _split(task: EvaluationTask) -> tuple[EvaluationTask, EvaluationTask]:
    """Keeps each cluster whole. All estimators get the same two parts."""
    ranks = np.unique(task.units.order[task.units.of_episodes], return_inverse=True)[1]
    is_held_out = ranks % _ONE_IN == _ONE_IN - 1
    if not is_held_out.any():
        raise InputError(f"The log has under {_ONE_IN} episodes or clusters, so none can be held out. Log more.")
    training, held_out = _part(task, ~is_held_out), _part(task, is_held_out)
    models.share(training, held_out)
    return training, held_out


def _part(task: EvaluationTask, episodes: np.ndarray) -> EvaluationTask:
    options = dataclasses.replace(task.options, directory=None)
    own = EvaluationTask.create(
        task.log.select(episodes), discount=task.discount, horizon=task.horizon, seed=options.seed
    )
    return dataclasses.replace(own, policy=task.policy, options=options, action_spec=task.action_spec)
