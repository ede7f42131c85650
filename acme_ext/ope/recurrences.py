"""Discounted sums along the rows of a log, as bidiagonal systems."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack


def sums_to_go(values: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Returns x with x[t] = values[t] + carry[t]·x[t + 1]."""
    bands = np.stack([-np.roll(carry, 1), np.ones(len(carry))])
    return lapack.dtbtrs(bands, values, uplo="U", diag="U")[0]


def sums_so_far(values: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Returns x with x[t] = values[t] + carry[t]·x[t - 1]."""
    return sums_to_go(values[::-1], carry[::-1])[::-1]
