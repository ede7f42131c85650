"""Tests a fit on the one policy whose returns are known: the logger."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.data.dataset import present_values
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.task import EvaluationTask


def measure(task: EvaluationTask, logged: QOnLog | None) -> tuple[float, Measurement]:
    """Returns the logger's observed return, and by how much that exceeds its fitted value over the same steps.

    The fitted value of an episode's steps is that of its first state less that of its last, so the gap is the
    discounted sum of its residuals. There is none where nothing was fitted.
    """
    log = task.log
    weights = present_values(log.steps, task.discount, None, log.step_discounts) * task.counted
    gap = task.mean(np.bincount(log.episode_indices, weights * (0 if logged is None else logged.residuals)))
    # A few episodes do not show their own spread, but the residuals of all rows do.
    noise = np.mean(logged.residuals**2) * np.sum(weights**2) if logged is not None and task.units.are_stretches else 0
    gap = dataclasses.replace(gap, fit_variance=float(noise) / log.num_episodes**2)
    return task.mean(np.bincount(log.episode_indices, weights * log.rewards)).value, gap


def check(task: EvaluationTask, observed: float, gap: Measurement) -> Caveat | None:
    """Finds a fit that gets the logging policy's own returns wrong."""
    if abs(gap.value) <= 1.5 * (gap.interval()[1] - gap.value) + 2 * task.tolerance:
        return None
    return Caveat(
        "self_check_failed",
        f"Over the logged steps the logger earned {observed:.4g}, but it is estimated at {observed - gap.value:.4g}. "
        "Check that the observation holds all that the future depends on, or let auto use history.",
    )
