"""Named arrays as a table: the common part of every format that stores arrays rather than rows."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext.data import cells
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import listing
from acme_ext.data.roles import role_of
from acme_ext.errors import InputError


def as_shard(name: str, arrays: Mapping[str, np.ndarray], notes: Sequence[str] = ()) -> Shard:
    """Returns the arrays that have a row for each step, and notes the others.

    Args:
      name: The file's name.
      arrays: Numbers or text by name. `observations/arm` is part of a nested observation. Where `episode_lengths`
        adds up to the number of steps, it stands for `episode_starts`.
      notes: What the format's reader decided.
    """
    lengths = {key: len(array) for key, array in arrays.items() if array.ndim}
    needed = {key: length for key, length in lengths.items() if role_of(key.partition("/")[0])}
    if len(set(needed.values())) > 1:
        sizes = ", ".join(f"{key!r} has {length}" for key, length in needed.items())
        raise InputError(f"In {name}, each of these arrays needs one row a step, but their lengths differ: {sizes}.")
    counts = collections.Counter((needed or lengths).values())
    rows = max(counts, key=lambda length: (counts[length], length), default=0)

    kept = {key: arrays[key] for key, length in lengths.items() if length == rows and arrays[key].size}
    others = [key for key in arrays if key not in kept]
    runs = arrays.get("episode_lengths", np.empty(0))
    if runs.ndim == 1 and runs.dtype.kind in "iuf" and runs.sum() == rows and "episode_start" not in map(role_of, kept):
        kept["episode_starts"] = np.isin(np.arange(rows), np.cumsum(runs) - runs)
        others = [key for key in others if key != "episode_lengths"]
    if others:
        notes = [*notes, f"Skipped arrays that do not have a row for each step: {listing(others)}."]
    columns = {key: _as_column(value) for key, value in _nest(name, kept).items()}
    return Shard(name, pa.Table.from_arrays(list(columns.values()), list(columns)), first_row=0, notes=tuple(notes))


def _nest(name: str, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Gathers the parts of a role. Other names keep their slashes, so that `--columns` can pick them."""
    columns: dict[str, Any] = {}
    for key, array in arrays.items():
        *parents, last = key.split("/") if role_of(key.partition("/")[0]) else [key]
        if (whole := next((other for other in arrays if key.startswith(f"{other}/")), None)) and parents:
            raise InputError(f"{name} holds both {whole!r} and {key!r}, which names a part of it. Rename one.")
        node = columns
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = array
    return columns


def _as_column(value: Any) -> pa.Array:
    if isinstance(value, dict):
        return pa.StructArray.from_arrays([_as_column(part) for part in value.values()], list(value))
    return cells.from_numbers(value) if value.dtype.kind in "biuf" else pa.array(value.astype(str).tolist())
