"""Whether each row leads to the one that follows it."""

from __future__ import annotations

import numpy as np
import tree

from acme_ext.data.episodes import Episodes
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


def logged_next_actions(log: Episodes) -> dict[str, np.ndarray]:
    """Returns, as a batch's extras, the action that follows each row and whether the log shows one.

    It shows none after an episode's last row, or before a gap. The row's own action then holds the place.
    """
    is_shown = np.append(~breaks(log.observations, log.next_observations), False)
    is_shown[log.last_rows] = False
    following = log.actions[np.arange(log.num_transitions) + is_shown]
    return {"logged_next_action": following, "has_logged_next_action": is_shown}
