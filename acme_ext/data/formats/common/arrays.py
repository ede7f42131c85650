"""Named arrays as tables: the common part of every format that stores arrays rather than rows."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats.common.shard import SHARD_BYTES, Shard
from acme_ext.data.notes import listing
from acme_ext.data.parsing.roles.names import role_of
from acme_ext.data.tables import cells
from acme_ext.errors import InputError


@dataclasses.dataclass(frozen=True)
class Stored:
    """An array that stays in its file until rows of it are asked for.

    Attributes:
      shape: Its shape, as the file declares it.
      dtype: The type of its elements.
      read: Returns the rows from a start up to a stop.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int], np.ndarray]

    @classmethod
    def of(cls, array: np.ndarray) -> Stored:
        """Returns one that is in memory already."""
        return cls(array.shape, array.dtype, lambda start, stop: array[start:stop])

    @property
    def nbytes(self) -> int:
        """The memory that all of it would take, counting at least a byte an element."""
        return math.prod(self.shape) * max(1, self.dtype.itemsize)

    def whole(self) -> np.ndarray:
        """Returns all rows."""
        return self.read(0, self.shape[0])


def flat_shards(name: str, arrays: Mapping[str, Stored], notes: Sequence[str] = ()) -> Iterator[Shard]:
    """Yields the arrays that have a row for each step, and notes the others.

    Args:
      name: The file's name.
      arrays: Numbers or text by name, with the episodes end to end. `observations/arm` is part of a nested
        observation. Where `episode_lengths` adds up to the number of steps, it stands for `episode_starts`.
      notes: What the format's reader decided.
    """
    rows = _count_rows(name, arrays)
    kept = {key: array for key, array in arrays.items() if array.shape[:1] == (rows,) and array.nbytes}
    others = [key for key in arrays if key not in kept]
    runs = arrays.get("episode_lengths")
    if kept and runs and len(runs.shape) == 1 and runs.dtype.kind in "iuf" and not has_role(kept, "episode_start"):
        limits.check_memory(name, runs.nbytes)
        if (lengths := runs.whole()).sum() == rows:
            kept["episode_starts"] = flags(rows, np.cumsum(lengths) - lengths)
            others = [key for key in others if key != "episode_lengths"]
    if others:
        notes = [*notes, f"Skipped arrays that do not have a row for each step: {listing(others)}."]
    for start, stop in spans(name, rows, kept.values()):
        table = as_table(name, {key: array.read(start, stop) for key, array in kept.items()})
        yield Shard(name, table, first_row=start, notes=tuple(notes))


def has_role(names: Iterable[str], *roles: str) -> bool:
    """Returns whether any name is a common one for any of the roles."""
    return any(role_of(name) in roles for name in names)


def is_needed(key: str) -> bool:
    """Returns whether an array fills a role, or is a part of one that does."""
    return role_of(key.partition("/")[0]) not in (None, "duration", "extra")


def flags(rows: int, marked: Sequence[int] | np.ndarray) -> Stored:
    """Returns a column that is true in the marked rows."""
    positions = np.asarray(marked, np.int64)

    def read(start: int, stop: int) -> np.ndarray:
        column = np.zeros(stop - start, bool)
        column[positions[(start <= positions) & (positions < stop)] - start] = True
        return column

    return Stored((rows,), np.dtype(bool), read)


def spans(name: str, rows: int, arrays: Iterable[Stored]) -> Iterator[tuple[int, int]]:
    """Yields the start and stop of runs of rows that take about `SHARD_BYTES` in these arrays together."""
    row_bytes = sum(array.nbytes // max(1, array.shape[0]) for array in arrays)
    limits.check_record(name, row_bytes)
    if row_bytes:
        stride = max(1, SHARD_BYTES // row_bytes)
        yield from ((start, min(start + stride, rows)) for start in range(0, rows, stride))


def as_table(name: str, arrays: Mapping[str, np.ndarray]) -> pa.Table:
    """Returns arrays of one length as columns. `observations/arm` becomes a field of the column `observations`."""
    columns = {key: as_column(value) for key, value in _nest(name, arrays).items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def as_column(value: np.ndarray | Mapping[str, Any]) -> pa.Array:
    """Returns an array `[N, ...]` of numbers or text, or dicts of them, as one column."""
    if isinstance(value, Mapping):
        return pa.StructArray.from_arrays([as_column(part) for part in value.values()], list(value))
    if value.dtype.kind in "biuf":
        return cells.from_numbers(value)
    return pa.array((np.char.decode(value, "utf-8", "replace") if value.dtype.kind == "S" else value).tolist())


def gather(shards: Iterable[Shard]) -> Iterator[Shard]:
    """Joins a file's small shards, such as one an episode, and numbers their rows from 0."""
    held: list[Shard] = []
    size = first_row = 0

    def joined() -> Shard:
        rows = pa.concat_tables([shard.rows for shard in held]).combine_chunks()
        notes = tuple(dict.fromkeys(note for shard in held for note in shard.notes))
        return dataclasses.replace(held[0], rows=rows, first_row=first_row, notes=notes)

    for shard in shards:
        if held and (size + shard.rows.nbytes > SHARD_BYTES or shard.rows.schema != held[0].rows.schema):
            yield joined()
            first_row += sum(shard.rows.num_rows for shard in held)
            held = []
            size = 0
        held.append(shard)
        size += shard.rows.nbytes
    if held:
        yield joined()


def _count_rows(name: str, arrays: Mapping[str, Stored]) -> int:
    """Returns the length of the arrays that fill roles, or failing those the commonest length."""
    lengths = {key: array.shape[0] for key, array in arrays.items() if array.shape}
    needed = {key: length for key, length in lengths.items() if is_needed(key)}
    if len(set(needed.values())) > 1:
        sizes = ", ".join(f"{key!r} has {length}" for key, length in needed.items())
        message = f"In {name}, each of these arrays needs one row a step, but their lengths differ: {sizes}."
        longest = max(needed, key=needed.__getitem__)
        if role_of(longest.partition("/")[0]) == "observation":
            message += (
                " If the observations include final states, save each episode's x[:-1] as 'observations' and its "
                "x[1:] as 'next_observations'."
            )
        raise InputError(message)
    counts = collections.Counter((needed or lengths).values())
    return max(counts, key=lambda length: (counts[length], length), default=0)


def _nest(name: str, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Gathers the parts of a role. Other names keep their slashes, so that `--columns` can pick them."""
    columns: dict[str, Any] = {}
    for key, array in arrays.items():
        *parents, last = key.split("/") if "/" in key and is_needed(key) else [key]
        limits.check_nesting(name, len(parents))
        node = columns
        for depth, parent in enumerate(parents, start=1):
            if (whole := "/".join(parents[:depth])) in arrays:
                raise InputError(f"{name} holds both {whole!r} and {key!r}, which names a part of it. Rename one.")
            node = node.setdefault(parent, {})
        node[last] = array
    return columns
