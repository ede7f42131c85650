"""Passes over a log in pieces, so that features never take more than a few megabytes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator

import numpy as np
import tree

from acme_ext.data.frozen import Nest

ROWS = 4096
_NUMBERS = 2**22  # Counted in numbers, since a network turns each byte of an image into a float.


def size(nest: Nest) -> int:
    """Returns the number of rows."""
    return len(tree.flatten(nest)[0])


def take(nest: Nest, rows: slice | np.ndarray) -> Nest:
    """Returns the given rows of each array."""
    return tree.map_structure(operator.itemgetter(rows), nest)


def split(nest: Nest) -> Iterator[Nest]:
    """Yields views of consecutive rows. Nests of equal length are cut at the same rows, so their pieces pair up."""
    for start in range(0, size(nest), ROWS):
        yield take(nest, slice(start, start + ROWS))


def apply(function: Callable[[Nest], Nest], nest: Nest, rows: int = ROWS) -> Nest:
    """Runs a function of batches over all rows, fewer at a time the wider they are, and joins its results."""
    leaves = tree.flatten(nest)
    most = max(1, min(rows, _NUMBERS // sum(math.prod(leaf.shape[1:]) for leaf in leaves)))
    results = [function(take(nest, slice(start, start + most))) for start in range(0, size(nest), most)]
    return tree.map_structure(lambda *parts: np.concatenate(parts), *results)


def padded(function: Callable[[Nest], Nest], nest: Nest) -> Nest:
    """Runs a function of batches on one of a few sizes, since oneDNN builds and keeps a kernel for each size."""
    count = size(nest)
    unit = 2 ** max(5, count.bit_length() - 3)
    rows = np.arange(-(-count // unit) * unit) % count
    return take(function(take(nest, rows)), slice(count))
