"""Passes over a log in pieces, so that features never take more than a few megabytes."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np
import tree

from acme_ext.data.frozen import Nest

_ROWS = 4096


def take(nest: Nest, rows: slice | np.ndarray) -> Nest:
    """Returns the given rows of each array."""
    return tree.map_structure(operator.itemgetter(rows), nest)


def split(nest: Nest) -> Iterator[Nest]:
    """Yields consecutive rows of a nest of arrays."""
    for start in range(0, len(tree.flatten(nest)[0]), _ROWS):
        yield take(nest, slice(start, start + _ROWS))
