"""How strong an unrecorded cause would have to be to undo a verdict, in the marginal sensitivity model (Tan 2006).

At each step, the cause may multiply the odds of the logged action by up to Γ or 1/Γ. In a state where an action has
probability μ, a share 1 - μ did not get it, and their outcomes are those that did, reweighted by a factor within those
limits. The worst such weights lower the mean residual by (1 - 1/Γ) times the mean of its lowest 1 / (1 + Γ) (Dorn and
Guo 2023). Those falls are summed under ω, which is exact for one step and holds to first order for more.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

MOST = 100.0


def exposure(task: EvaluationTask, q: QOnLog) -> np.ndarray:
    """Returns how much of the value rests on each row standing for others who did not take its action `[N]`."""
    if task.policy.is_logged:  # What it earned was seen.
        return np.zeros(task.log.num_transitions)
    chances = propensities.fitted(task).of_actions if task.log.num_actions else 0
    return q.density_ratios * (1 - chances) / task.log.num_transitions


def breaking_point(gain: Estimate, exposures: np.ndarray, residuals: np.ndarray, groups: np.ndarray) -> float:
    """Returns the Γ at which the interval of a difference would reach 0.

    Args:
      gain: The difference.
      exposures: The candidate's less the baseline's `[N]`.
      residuals: δ `[N]`.
      groups: Rows whose residuals are taken to have one distribution share a number `[N]`. To pool them errs low.
    """
    low, high = gain.interval
    if low <= 0 <= high:
        return 1.0
    margin, harm = (low, exposures) if low > 0 else (-high, -exposures)
    parts = []
    for rows in _rows_by(2 * groups + (harm > 0), harm != 0):
        outcomes = np.sign(harm[rows]) * residuals[rows]
        order = np.argsort(outcomes)
        weights = abs(harm[rows])[order]
        centred = outcomes[order] - np.average(outcomes[order], weights=weights)
        parts.append((np.append(0, weights.cumsum() / weights.sum()), np.append(0, np.cumsum(weights * centred))))

    def left_of_the_margin(gamma: float) -> float:
        tail = 1 / (1 + gamma)
        lowest = sum(float(np.interp(tail, shares, sums)) for shares, sums in parts)
        return margin + (1 - 1 / gamma) / tail * lowest

    return MOST if left_of_the_margin(MOST) > 0 else float(optimize.brentq(left_of_the_margin, 1, MOST, xtol=1e-3))


def _rows_by(groups: np.ndarray, is_kept: np.ndarray) -> list[np.ndarray]:
    rows = np.flatnonzero(is_kept)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if rows.size else []
