"""Whether the levels of a category differ, and how far to shrink their effects: a random-effects model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Spread(NamedTuple):
    """What some residuals say of the effects of a category's levels.

    Attributes:
      z_score: How many standard errors the variance of the effects lies above 0.
      variance: That variance.
      prior_mass: The noise over that variance. A level with this much mass is shrunk by half.
    """

    z_score: float
    variance: float
    prior_mass: float


def spread(sums: sparse.sparray, masses: sparse.sparray) -> Spread:
    """Estimates the variance from the products of residuals in different units, which share nothing but the level.

    So a column that never changes within an episode, such as an income, is not credited with that episode's luck.

    Args:
      sums: The sum of the weighted residuals of each unit at each level `[U, L]`.
      masses: The sum of their weights `[U, L]`.
    """
    products, pairs = _across_units(sums), _across_units(masses)
    noise = np.sqrt(2 * max(0.0, _across_units(sums * sums)))
    if not (products > 0 and pairs > 0 and noise > 0):
        return Spread(0.0, 0.0, np.inf)
    variance = products / pairs
    unexplained = (sums * sums).sum() - variance * (masses * masses).sum()
    return Spread(products / noise, variance, max(float(unexplained / masses.sum() / variance), 1e-6))


def spread_of_rows(units: np.ndarray, levels: np.ndarray, residuals: np.ndarray) -> Spread:
    """Takes the unit, the level and the residual of each row `[N]`, all of equal weight."""
    sums, masses = (sparse.csr_array((each, (units, levels))) for each in (residuals, np.ones(len(units))))
    return spread(sums, masses)


def indicators(levels: np.ndarray, count: int, shares: np.ndarray | None = None) -> sparse.csr_array:
    """Returns `[B, count]`, with the `shares` `[B, M]` at the `levels` `[B]` or `[B, M]`. By default they are 1."""
    levels = levels.reshape(len(levels), -1)
    rows = np.repeat(np.arange(len(levels)), levels.shape[1])
    values = np.ones(levels.size) if shares is None else shares.ravel().astype(float)
    return sparse.csr_array((values, (rows, levels.ravel())), (len(levels), count))


def _across_units(values: sparse.sparray) -> float:
    """Returns the sum, over the levels and the pairs of different units, of the products."""
    return float(np.sum(values.sum(axis=0) ** 2) - (values * values).sum())
