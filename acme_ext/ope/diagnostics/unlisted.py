"""Finds a column outside the features on which the logger seems to have acted.

It may as well be an outcome of the action, and to adjust for that would hide the effect. So it is only named.
"""

from __future__ import annotations

import numpy as np

from acme_ext.data.notes import listing
from acme_ext.ope.cache import per_log
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.features.columns import FARTHEST, Columns, Ramps
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q import cross_fitted
from acme_ext.ope.task import EvaluationTask

_SURE = 4.0  # Standard errors, for some hundreds of tests.
_MOST_NAMED = 3
_MOST_LEVELS = 12


def check(task: EvaluationTask) -> Caveat | None:
    """Logged probabilities undo any such column. One that would move the value by less than its noise is let be."""
    if task.policy.is_logged or not (suspects := _suspects(task)):
        return None
    listed = score(task, cross_fitted.fitted(task).on_log)
    larger = task.remembering(_with_suspects(task))
    move = score(larger, cross_fitted.fitted(larger).on_log).value - listed.value
    if abs(move) <= listed.sampling_variance**0.5 + task.rounding:
        return None
    return Caveat(
        "unlisted_column",
        f"The logged actions go with {listing(suspects)}, which is not among the features. With it, the value would "
        f"move by about {move:+.3g}. If it was known before the action, add it with --columns=observation=NAME,NAME. "
        "If it is an outcome of the action, the answer stands.",
    )


@per_log
def _suspects(task: EvaluationTask) -> list[str]:
    log = task.log
    names = [name for name, _ in log.schema.extras if name in (*log.reading.ignored, *task.options.covariates)]
    if not names or (logger := propensities.fitted(task)).are_logged:
        return []
    if log.num_actions:
        commonest = np.argsort(-np.bincount(log.actions))[:_MOST_LEVELS]
        surprises = (log.actions[:, None] == commonest) - logger.fitted[:, commonest]
    else:
        surprises = log.actions - logger.fitted[:, 0]
    surprises = task.units.weights[:, None] * surprises

    def z_score(name: str) -> float:
        columns = _columns(task, name)
        if _is_set_by_the_action(task, columns):
            return 0.0
        columns = np.hstack([columns, Ramps(columns, np.arange(1), 4)(columns)])
        return max(abs(task.units.z_score(x * y)) for x in (columns - columns.mean(0)).T for y in surprises.T)

    z_scores = {name: z_score(name) for name in names}
    return sorted((name for name in names if z_scores[name] > _SURE), key=lambda name: -z_scores[name])[:_MOST_NAMED]


@per_log
def _with_suspects(task: EvaluationTask) -> Memory:
    """After an episode's last row, a column is taken to stay as it was."""
    goes_on = np.roll(task.log.steps, -1)[:, None] > 0
    parts = [] if task.memory is None else [task.memory]
    for name in _suspects(task):
        is_text = dict(task.log.schema.extras)[name] is not None
        now = np.nan_to_num(task.log.extras[name][:, None], nan=-1) if is_text else _columns(task, name)
        parts.append(Memory.of(now, np.where(goes_on, np.roll(now, -1, axis=0), now), curved=True, category=is_text))
    return Memory.join(parts)


def _columns(task: EvaluationTask, name: str) -> np.ndarray:
    """Returns a standardised number and any flag for its blanks, or flags for the commonest levels of a text."""
    values = task.log.extras[name].reshape(-1, 1)
    if dict(task.log.schema.extras)[name] is None:
        return Columns(values)(values).clip(-FARTHEST, FARTHEST)
    levels = np.nan_to_num(values + 1).astype(int)
    return (levels == np.argsort(-np.bincount(levels[:, 0]))[:_MOST_LEVELS]).astype(np.float32)


def _is_set_by_the_action(task: EvaluationTask, columns: np.ndarray) -> bool:
    """As a fixed cost is."""
    if task.log.num_actions is None:
        return False
    _, firsts, places = np.unique(task.log.actions, return_index=True, return_inverse=True)
    return np.array_equal(columns, columns[firsts][places])
