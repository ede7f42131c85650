"""Checks that the observation is what every estimator takes it for: all that matters of the past, and no future."""

from __future__ import annotations

import math

import numpy as np

from acme_ext.ope import chunks, regression
from acme_ext.ope.columns import WIDEST_ARRAY, Columns
from acme_ext.ope.diagnostics import Caveat
from acme_ext.ope.q_on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

_FEWEST_ROWS = 50
_COPY = 0.999  # The share of the variance that one column explains of its copy.
_STEPS_AHEAD = 4


def not_markov(task: EvaluationTask, logged: QOnLog | None) -> Caveat | None:
    """Finds that the step number or the previous row predicts the reward, or the residual of the logger's Q.

    In a smooth system the past helps any imperfect fit a little, so the gain must be large as well as sure.
    """
    log, (rows, inputs) = task.log, regression.sample(task)
    is_tested, has_past = task.folds()[rows] == 0, log.steps[rows] > 0
    if has_past.sum() < _FEWEST_ROWS or is_tested.all() or not is_tested.any():
        return None
    before, steps = np.where(has_past, rows - 1, rows), log.steps[rows]
    actions = log.actions[before] == log.actions[rows] if log.num_actions else log.actions[before]
    past = [chunks.take(log.observations, before), actions, log.rewards[before] * has_past, np.log1p(steps), has_past]
    # With a horizon, Q itself counts the steps, and beyond it there is no residual.
    residuals = np.zeros(len(rows)) if logged is None or task.horizon else logged.residuals[rows]
    targets = np.column_stack([log.rewards[rows], residuals])
    with_past = np.hstack([inputs, chunks.apply(Columns(past), past).clip(-8, 8)])
    blind, seeing = ((targets[is_tested] - regression.predict(x, targets, is_tested)) ** 2 for x in (inputs, with_past))
    for name, size, plain, gains in zip(
        ("reward", "future"), (log.rewards.var(), task.scale**2), blind.T, (blind - seeing).T, strict=True
    ):
        if (
            gains.mean() > max(0.15 * plain.mean(), 0.03 * size, task.rounding**2)
            and regression.z_score(task, rows[is_tested], gains) > 4
        ):
            return Caveat(
                "not_markov",
                f"The step number and the previous row explain {gains.mean() / plain.mean():.0%} of what the "
                f"observation and the action leave unexplained of the {name}. Add what is missing to the observation, "
                "such as the time left or the last reward. If the reward is a running total, log its increments.",
            )
    return None


def leak(task: EvaluationTask) -> Caveat | None:
    """Finds a feature that is a copy, in any units, of the row's own action or of a later row's reward."""
    log, rows = task.log, regression.sample(task)[0]
    rows = rows[task.sources[rows] == rows]
    if len(rows) < _FEWEST_ROWS:
        return None
    left = log.episode_lengths[log.episode_indices[rows]] - log.steps[rows]
    for feature, values in zip(log.schema.features, log.schema.split(chunks.take(log.observations, rows)), strict=True):
        if math.prod(feature.shape) > WIDEST_ARRAY:
            continue
        for place, column in enumerate(values.reshape(len(rows), -1).T):
            known = np.isfinite(column)
            if source := _source(task, rows[known], left[known], column[known].astype(float)):
                name = feature.name if feature.categories or values[0].size == 1 else f"{feature.name}[{place}]"
                return Caveat(
                    "leak",
                    f"The feature {name!r} is a copy of {source}. Nobody knows that when the action is chosen, and it "
                    "hides the action's effect. List the other features with --columns=observation=NAME,NAME.",
                )
    return None


def _source(task: EvaluationTask, rows: np.ndarray, left: np.ndarray, column: np.ndarray) -> str | None:
    log = task.log
    if len(rows) < _FEWEST_ROWS or np.ptp(column) == 0:
        return None
    if _copies_action(task, rows, column):
        return "the row's own action"
    for ahead in range(1, _STEPS_AHEAD + 1):
        some, values = rows[left > ahead], column[left > ahead]
        # A price or a clock goes with the later reward only because it goes with every reward.
        innocent = (log.rewards[some], log.steps[some])
        if _is_copy(values, log.rewards[some + ahead]) and not any(_is_copy(values, each, 0.9) for each in innocent):
            return "the next row's reward" if ahead == 1 else f"the reward {ahead} rows later"
    return None


def _copies_action(task: EvaluationTask, rows: np.ndarray, column: np.ndarray) -> bool:
    """A logger that follows one column to the letter makes a copy too. It is taken for one where actions were drawn."""
    log, actions = task.log, task.log.actions[rows]
    if log.num_actions is None:
        return any(_is_copy(column, each, 1 - 1e-6) for each in actions.T)
    if log.action_probs is not None and log.action_probs[rows].min() > 1 - 1e-4:
        return False
    counts = np.bincount(actions)
    means = np.bincount(actions, column) / np.maximum(1, counts)
    changes = (log.steps[rows] > 0) & (actions != log.actions[rows - 1])  # The last action is no copy, however sticky.
    misses = (column - means[actions]) ** 2
    is_close = max(misses.mean(), misses[changes].sum() / max(1, changes.sum())) < (1 - _COPY) * column.var()
    return bool(is_close and len(rows) > 5 * np.count_nonzero(counts))


def _is_copy(one: np.ndarray, other: np.ndarray, share: float = _COPY) -> bool:
    if len(one) < _FEWEST_ROWS or np.ptp(one) == 0 or np.ptp(other) == 0:
        return False
    return bool(np.corrcoef(one, other)[0, 1] ** 2 > share)
