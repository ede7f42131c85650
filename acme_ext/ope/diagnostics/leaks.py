"""Checks that the observation holds nothing from after the action was chosen."""

from __future__ import annotations

import math

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances import regression
from acme_ext.ope.nuisances.features.columns import WIDEST_ARRAY
from acme_ext.ope.task import EvaluationTask

_FEWEST_ROWS = 50
_COPY = 0.999  # The share of the variance that one column explains of its copy.
_STEPS_AHEAD = 4


def check(task: EvaluationTask) -> Caveat | None:
    """Finds a feature that is a copy, in any units, of the row's own action or of a reward that is yet to come."""
    log = task.log
    rows = regression.sample(task)[0]
    features = zip(log.schema.features, log.schema.split(chunks.take(log.observations, rows)), strict=True)
    columns = [
        (feature.name if feature.categories or values[0].size == 1 else f"{feature.name}[{place}]", column)
        for feature, values in features
        if math.prod(feature.shape) <= WIDEST_ARRAY
        for place, column in enumerate(values.reshape(len(rows), -1).T)
    ]
    shows_reward = any(_is_copy(column, log.rewards[rows]) for _, column in columns)
    for name, column in columns:
        known = np.isfinite(column)
        if source := _source(task, rows[known], column[known].astype(float), shows_reward):
            return Caveat(
                "leak",
                f"The feature {name!r} is a copy of {source}. If that is not known when the action is chosen, it hides "
                "the action's effect: list the other features with --columns=observation=NAME,NAME. If it is known, "
                "log action_prob, by which that can be checked.",
            )
    return None


def _source(task: EvaluationTask, rows: np.ndarray, column: np.ndarray, shows_reward: bool) -> str | None:
    """`shows_reward` is whether some feature is the row's own reward, as the level of a stock may be."""
    log = task.log
    if len(rows) < _FEWEST_ROWS or np.ptp(column) == 0:
        return None
    if _copies_action(task, rows, column):
        return "the row's own action"
    if _is_copy(column, log.rewards[rows]) and (not task.carry.any() or _follows_action(task, rows, column)):
        return "the row's own reward"
    left = log.episode_lengths[log.episode_indices[rows]] - log.steps[rows]
    for ahead in range(1, _STEPS_AHEAD + 1):
        some, values = rows[left > ahead], column[left > ahead]
        if not _is_copy(values, log.rewards[some + ahead]):
            continue
        # A price or a clock goes with every reward. An order in transit is passed on, whatever is done meanwhile.
        is_steady = any(_is_copy(values, each, 0.9) for each in (log.rewards[some], log.steps[some]))
        is_passed_on = shows_reward and all(_follows_action(task, some + k, values) is False for k in range(ahead + 1))
        if not (is_steady or is_passed_on):
            return "the next row's reward" if ahead == 1 else f"the reward {ahead} rows later"
    return None


def _follows_action(task: EvaluationTask, rows: np.ndarray, column: np.ndarray) -> bool | None:
    """Whether the column goes with the rows' actions beyond what their probabilities explain, if they have any."""
    log = task.log
    if log.action_probs is None or not log.num_actions:
        return None
    actions = log.actions[rows]
    weights = 1 / log.action_probs[rows]
    centred = column - column.mean()
    commonest = np.argsort(-np.bincount(actions))[:8]
    return any(abs(task.units.z_score(((actions == a) * weights - 1) * centred, rows)) > 4 for a in commonest)


def _copies_action(task: EvaluationTask, rows: np.ndarray, column: np.ndarray) -> bool:
    """A logger that follows one column to the letter makes a copy too. It is taken for one where actions were drawn."""
    log = task.log
    actions = task.log.actions[rows]
    if log.num_actions is None:
        return any(_is_copy(column, each, 1 - 1e-6) for each in actions.T)
    if log.action_probs is not None and log.action_probs[rows].min() > 1 - 1e-4:
        return False
    previous = np.where(log.steps[rows] > 0, 1 + log.actions[rows - 1], 0)
    changes = (previous > 0) & (actions != previous - 1)  # The last action is no copy, however sticky.
    misses = _misses(column, actions)
    is_close = max(misses.mean(), misses[changes].sum() / max(1, changes.sum())) < (1 - _COPY) * column.var()
    is_known_before = not _misses(column, previous).any()  # As are a trial's stage and its first treatment.
    return bool(is_close and not is_known_before and len(rows) > 5 * len(np.unique(actions)))


def _misses(column: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns each value's squared distance from its group's mean, or 0 where that is only rounding."""
    means = np.bincount(groups, column) / np.maximum(1, np.bincount(groups))
    return np.where(np.isclose(column, means[groups], rtol=1e-9, atol=0), 0, (column - means[groups]) ** 2)


def _is_copy(one: np.ndarray, other: np.ndarray, share: float = _COPY) -> bool:
    if len(one) < _FEWEST_ROWS or np.ptp(one) == 0 or np.ptp(other) == 0:
        return False
    return bool(np.corrcoef(one, other)[0, 1] ** 2 > share)
