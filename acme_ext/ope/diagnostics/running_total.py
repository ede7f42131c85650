"""Finds a reward that is a running total. A summary of the past would predict it, and the value would be senseless."""

from __future__ import annotations

import numpy as np

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.history.selection import reward_residuals
from acme_ext.ope.task import EvaluationTask

_FEWEST_ROWS = 50


def check(task: EvaluationTask) -> Caveat | None:
    """A total keeps the last row's luck, grows on or never shrinks, and its increments vary less than its residuals."""
    rewards = task.log.rewards
    steps = task.log.steps
    if (later := np.flatnonzero(steps > 0)).size < _FEWEST_ROWS:
        return None
    increments = rewards[later] - rewards[later - 1]
    before = rewards[later - 1]
    if not task.units.are_stretches:  # Then a trend with the step can be told from a total.
        before = before - (np.bincount(steps[later], before) / np.maximum(1, np.bincount(steps[later])))[steps[later]]
    keeps_luck = increments @ (before - before.mean()) >= -0.1 * len(later) * before.var() - task.rounding**2
    is_late = steps >= max(1, np.median(steps))  # A speed grows from the start too, but soon levels off.
    grows = np.mean(rewards[is_late] ** 2) > 1.5 * np.mean(rewards[~is_late] ** 2) + 0.5 * np.mean(increments**2)
    never_shrinks = np.all(increments * rewards[later] >= 0)  # As total sales do not, even where they level off.
    if not (
        keeps_luck
        and (grows or never_shrinks)
        and increments.var() < 0.8 * reward_residuals(task).var() - task.rounding**2
    ):
        return None
    return Caveat(
        "not_markov",
        "The reward looks like a running total: each row keeps the one before, and adds to it. Log the increments. If "
        "it is a level that builds up, such as a stock, add its last value to the observation.",
    )
