"""HDF5: flat arrays with the episodes end to end, as D4RL has them, or the layouts of Minari and d3rlpy."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from acme_ext.data import limits
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.arrays import Stored
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5 import access, d3rlpy, minari, robomimic
from acme_ext.data.formats.hdf5.access import Hdf5File
from acme_ext.data.notes import listing
from acme_ext.data.parsing.roles.names import role_of
from acme_ext.errors import InputError

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OFFSETS = (0, *(512 << power for power in range(11)))  # A block of the writer's own may come first.
_ENDS = ("terminated", "truncated", "done")


def matches(file: File) -> bool:
    """Returns whether the content starts like HDF5."""
    return any(file.head.startswith(_SIGNATURE, offset) for offset in _OFFSETS)


def read(file: File) -> Iterator[Shard]:
    """Reads a file in whichever layout it has."""
    with access.open_file(file) as hdf5:
        if minari.has_layout(hdf5):
            yield from minari.read_hdf5(hdf5, file)
        elif d3rlpy.has_layout(hdf5):
            yield from d3rlpy.read(hdf5)
        elif robomimic.has_layout(hdf5):
            yield from robomimic.read(hdf5)
        else:
            yield from _read_flat(hdf5)


def _read_flat(hdf5: Hdf5File) -> Iterator[Shard]:
    found: dict[str, Stored] = {}
    skipped, notes = [], []
    for key in hdf5.root:
        if key == "metadata":  # A weight matrix in there may happen to have as many rows as the log.
            notes.append("Skipped 'metadata', which describes the log as a whole.")
            continue
        for path, array in hdf5.arrays(key).items():
            if array is None:
                skipped.append(path)
            else:
                found[path] = array
        limits.check_columns(hdf5.name, len(found) + len(skipped))
    if needed := list(filter(arrays.is_needed, skipped)):
        raise InputError(
            f"In {hdf5.name}, {listing(needed)} holds records or rows of varying length. Save plain arrays with the "
            "episodes end to end, and the parts of a dict in a group, such as 'observations/arm'."
        )
    if skipped:
        notes.append(f"Skipped arrays that hold neither numbers nor text: {listing(skipped)}.")
    options = _end_options(hdf5.name, found) | d3rlpy.flat_options(hdf5)
    for shard in arrays.flat_shards(hdf5.name, found | _starts(found), notes):
        yield dataclasses.replace(shard, options=options)


def _end_options(name: str, found: dict[str, Stored]) -> dict[str, Any]:
    """Says that `terminals` with no `timeouts` are true ends, between which `--time_limit` may cut.

    That is D4RL's meaning. Where the longest run of rows recurs, the writer may have set them at a time limit too.
    """
    terminals = found.get("terminals")
    if [key for key in found if role_of(key) in _ENDS] != ["terminals"] or not terminals or not terminals.shape:
        return {}
    ends = [
        start + np.flatnonzero(terminals.read(start, stop))
        for start, stop in arrays.spans(name, terminals.shape[0], [terminals])
    ]
    runs = np.diff(np.concatenate([[-1], *ends, [terminals.shape[0] - 1]]))
    return {} if np.count_nonzero(runs == runs.max()) > 1 else {"columns": {"terminated": "terminals"}}


def _starts(found: dict[str, Stored]) -> dict[str, Stored]:
    """Marks where episodes start, so that a last one with no flag does not run on into the next file.

    Without a flag for cuts, the ends are not all known yet: `--time_limit` adds to them.
    """
    ends = [array for key, array in found.items() if role_of(key) in _ENDS or key == d3rlpy.FLAT_ENDS]
    marked = arrays.has_role(found, "episode", "episode_start", "step") or "episode_lengths" in found
    has_cuts = arrays.has_role(found, "truncated") or d3rlpy.FLAT_ENDS in found
    if marked or not has_cuts or not all(end.shape and end.dtype.kind in "biuf" for end in ends):
        return {}

    def rows(start: int, stop: int) -> np.ndarray:
        before = max(0, start - 1)
        ended = np.any([end.read(before, stop).reshape(stop - before, -1).any(axis=1) for end in ends], axis=0)
        return ended[:-1] if start else np.append(True, ended[:-1])

    return {"episode_starts": Stored(ends[0].shape[:1], np.dtype(bool), rows)}
