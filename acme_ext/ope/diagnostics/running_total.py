"""Finds a reward that is a running total. A summary of the past would predict it, and the value would be senseless."""

from __future__ import annotations

import numpy as np

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.history.selection import reward_residuals
from acme_ext.ope.task import EvaluationTask

_FEWEST_ROWS = 50


def check(task: EvaluationTask) -> Caveat | None:
    """A total keeps all of the last row's luck and grows, and its increments vary less than its residuals."""
    rewards, steps = task.log.rewards, task.log.steps
    if (later := np.flatnonzero(steps > 0)).size < _FEWEST_ROWS:
        return None
    increments, before = rewards[later] - rewards[later - 1], rewards[later - 1]
    if not task.units.are_stretches:  # Then a trend with the step can be told from a total.
        before = before - (np.bincount(steps[later], before) / np.maximum(1, np.bincount(steps[later])))[steps[later]]
    keeps_luck = increments @ (before - before.mean()) >= -0.1 * len(later) * before.var() - task.rounding**2
    grows = np.mean(rewards[later] ** 2) > 1.5 * np.mean(rewards[steps == 0] ** 2) + 0.5 * np.mean(increments**2)
    if not (keeps_luck and grows and increments.var() < 0.8 * reward_residuals(task).var() - task.rounding**2):
        return None
    return Caveat(
        "not_markov",
        "The reward looks like a running total: each row keeps the one before, and adds to it. Log the increments. If "
        "it is a level that builds up, such as a stock, add its last value to the observation.",
    )
