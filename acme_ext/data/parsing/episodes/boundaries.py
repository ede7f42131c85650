"""Where a log's ids, steps and flags say that an episode stops."""

from __future__ import annotations

import numpy as np


def stops(episode: np.ndarray | None, step: np.ndarray | None, flagged: np.ndarray, limit: int | None) -> np.ndarray:
    """Returns whether an episode stops after each row but the last `[N - 1]`. `limit` is the `unmarked_limit`."""
    if episode is not None:
        return np.diff(episode) != 0
    return cut(flagged[:-1] if step is None else flagged[:-1] | restarts(step), limit)


def restarts(step: np.ndarray) -> np.ndarray:
    """Returns whether the count falls, or stays where it began, after each row but the last `[N - 1]`."""
    falls = step[1:] < step[:-1]
    return falls | (step[1:] == step[np.maximum.accumulate(np.arange(1, len(step)) * falls)])


def cut(marked: np.ndarray, limit: int | None) -> np.ndarray:
    """Adds a stop after every `limit` rows without one."""
    if limit is None:
        return marked
    taken = np.arange(1, len(marked) + 1)
    return marked | ((taken - np.maximum.accumulate(taken * marked)) % limit == 0)
