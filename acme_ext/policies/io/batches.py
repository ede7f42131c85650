"""Cuts observations into batches for a policy, and finds the row on which it fails."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
import tree

from acme_ext.data.frozen import Nest
from acme_ext.errors import InputError
from acme_ext.policies.io.outputs import abbreviate

_CHUNK_ROWS = 4096
_CHUNK_BYTES = 2**24


def size(observations: Nest) -> int:
    """Returns the number of rows."""
    return len(tree.flatten(observations)[0])


def chunks(observations: Nest, added_columns: int = 0) -> list[range]:
    """Returns runs of rows that are small enough for one call, even with so many more columns of float64."""
    if not (count := size(observations)):
        raise InputError("There are no observations to run the policy on. Pass at least one.")
    row_bytes = max(1, sum(leaf[:1].nbytes for leaf in tree.flatten(observations))) + 8 * added_columns
    most = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES // row_bytes))
    # Chunks of even size: a last chunk of one row would trip a policy that squeezes its output.
    edges = np.linspace(0, count, -(-count // most) + 1).round().astype(int).tolist()
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def take(observations: Nest, rows: range) -> Nest:
    """Returns a view of some rows."""
    return tree.map_structure(lambda leaf: leaf[rows.start : rows.stop], observations)


def describe_row(observations: Nest, row: int) -> str:
    """Returns a row's number and values, for a message."""
    shown = tree.map_structure(lambda leaf: abbreviate(leaf[row : row + 1].ravel()), observations)
    return f"row {row} (observation {shown})"


def describe_shapes(observations: Nest) -> str:
    """Returns the types and shapes of a batch, such as `float64[B, 4]`."""
    shapes = tree.map_structure(lambda leaf: f"{leaf.dtype}{['B', *leaf.shape[1:]]}", observations)
    return str(shapes).replace("'", "")


def locate_failure(function: Callable[[Nest], object], observations: Nest, rows: range) -> str:
    """Finds by bisection the first row that makes the function raise, if one row is enough, and describes it."""

    def fails(part: range) -> bool:
        try:
            function(take(observations, part))
        except Exception:
            return True
        return False

    suspects = rows
    while len(suspects) > 1:
        middle = len(suspects) // 2
        suspects = suspects[:middle] if fails(suspects[:middle]) else suspects[middle:]
    return describe_row(observations, suspects[0]) if fails(suspects) else f"rows {rows[0]} to {rows[-1]}"
