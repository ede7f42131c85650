"""What next observations tell about which row follows which."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tree

from acme_ext.data.frozen import Nest
from acme_ext.data.steps.conversion import Steps

_BLOCK_BYTES = 2**20
_MIX = np.uint64(0x9E3779B97F4A7C15)


def breaks(steps: Steps, order: np.ndarray | None = None) -> np.ndarray:
    """Returns whether each row's next observation differs from the following row, by more than rounding `[N - 1]`."""
    differs = np.zeros(len(steps.rewards) - 1, bool)
    if steps.next_observations is None:
        return differs
    for now, then in zip(tree.flatten(steps.observations), tree.flatten(steps.next_observations), strict=True):
        for start, stop in _blocks(now[1:]):
            rows = slice(start, stop + 1) if order is None else order[start : stop + 1]
            left, found = then[rows][:-1].reshape(stop - start, -1), now[rows][1:].reshape(stop - start, -1)
            unequal = np.flatnonzero((left != found).any(axis=1))
            if now.dtype.kind == "f" and unequal.size:
                unequal = unequal[~np.isclose(left[unequal], found[unequal], rtol=1e-6, atol=1e-9).all(axis=1)]
            differs[start + unequal] = True
    return differs


def link(steps: Steps) -> tuple[np.ndarray, np.ndarray, int] | None:
    """Chains each unflagged row to one that starts where it led, in the same episode and one step on.

    Returns:
      The order of the rows, the chain of each row in that order, and how many links had several rows to choose
      from. `None` if there is such a choice and no step column, which alone would tell where episodes start.
    """
    size = len(steps.rewards)
    context = [] if steps.episode is None else [steps.episode]
    now, then = ([], []) if steps.step is None else ([steps.step], [steps.step + 1])
    arrivals = _hash([steps.observations, *context, *now], size)
    sources = np.flatnonzero(~steps.flagged)
    departures = _hash([steps.next_observations, *context, *then], size)[sources]
    targets, by_key = np.argsort(arrivals, kind="stable"), np.argsort(departures, kind="stable")
    arrivals, departures, sources = arrivals[targets], departures[by_key], sources[by_key]
    # The k-th row that leads to a state is followed by the k-th row that starts there.
    low, high = np.searchsorted(arrivals, departures), np.searchsorted(arrivals, departures, side="right")
    turn = np.arange(len(departures)) - np.searchsorted(departures, departures)
    linked = low + turn < high
    choices = int(((high - low > 1) | ((turn > 0) & (high > low))).sum())
    if choices and steps.step is None:
        return None
    head, depth = np.arange(size), np.zeros(size, np.int64)
    followers = targets[(low + turn)[linked]]
    head[followers], depth[followers] = sources[linked], 1
    for _ in range(size.bit_length() + 1):  # Each round doubles how far back `head` points.
        if not depth[head].any():
            # Numbering chains by their first state makes the result independent of the order of the rows.
            ranks = np.argsort(targets)[head]
            order = np.lexsort((depth, ranks, *context))
            return order, np.cumsum(depth[order] == 0), choices
        head, depth = head[head], depth + depth[head]
    return None  # Some rows lead round in a circle.


def _blocks(array: np.ndarray) -> Iterator[tuple[int, int]]:
    rows = max(1, _BLOCK_BYTES // max(1, array[:1].nbytes))
    return ((start, min(start + rows, len(array))) for start in range(0, len(array), rows))


def _hash(nest: Nest, size: int) -> np.ndarray:
    """Returns 64 bits for each row, which are equal where the rows are."""
    keys, rng = np.zeros(size, np.uint64), np.random.default_rng(0)
    for leaf in tree.flatten(nest):
        salts = rng.integers(2**64, size=leaf[0].size, dtype=np.uint64)
        for start, stop in _blocks(leaf):
            block = leaf[start:stop].reshape(stop - start, -1) + 0  # The sum turns -0.0 into 0.0.
            bits = block.view(f"u{block.itemsize}").astype(np.uint64) + salts
            for _ in range(2):
                bits = (bits ^ (bits >> np.uint64(32))) * _MIX
            keys[start:stop] += (bits ^ (bits >> np.uint64(32))).sum(axis=1)
    return keys
