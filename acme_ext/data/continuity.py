"""Whether each row leads to the one that follows it."""

from __future__ import annotations

import numpy as np
import tree

from acme_ext.data.frozen import Nest

_BLOCK_BYTES = 2**20


def breaks(observations: Nest, next_observations: Nest) -> np.ndarray:
    """Returns whether each row's next observation differs from the following row, by more than rounding `[N - 1]`."""
    differs = np.zeros(len(tree.flatten(observations)[0]) - 1, bool)
    for now, then in zip(tree.flatten(observations), tree.flatten(next_observations), strict=True):
        size = max(1, _BLOCK_BYTES // now[:1].nbytes)
        for start in range(0, len(differs), size):
            left, found = (x[start : start + size].reshape(-1, now[0].size) for x in (then[:-1], now[1:]))
            rows = np.flatnonzero((left != found).any(axis=1))
            if now.dtype.kind == "f":
                rows = rows[~np.isclose(left[rows], found[rows], rtol=1e-6, atol=1e-9, equal_nan=True).all(axis=1)]
            differs[start + rows] = True
    return differs
