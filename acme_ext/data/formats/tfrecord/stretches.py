"""Stretches of steps as shards: the common part of formats that keep an episode, or a piece of one, in a record."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import SHARD_BYTES, Shard
from acme_ext.data.notes import Problem
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

Parts = dict[tuple[str, ...], np.ndarray]
"""Arrays `[N, ...]` by their paths in a nest, such as `("observation", "arm")`."""

_MOST_STRETCHES = 4096  # In a shard: a short one takes far more memory than its numbers do.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stretch:
    """T transitions in a row, with T at least 1.

    Attributes:
      where: What messages call their record.
      observations: Arrays `[T + 1, ...]`, under paths that start with `observation`.
      columns: Arrays `[T, ...]`: `action`, `reward`, and perhaps `action_prob`.
      terminated: Whether the last came to a true end.
      discounts: The log's own discount of each `[T]`, if it has any.
      starts: Whether they start an episode, rather than go on from the stretch before.
    """

    where: str
    observations: Parts
    columns: dict[str, np.ndarray]
    terminated: bool
    discounts: np.ndarray | None = None
    starts: bool = True

    def __len__(self) -> int:
        return len(self.columns["reward"])


@dataclasses.dataclass
class Remarks:
    """What a reader has to say, each thing once. It grows while a file is read."""

    notes: dict[str, None] = dataclasses.field(default_factory=dict)
    warnings: dict[str, None] = dataclasses.field(default_factory=dict)
    problems: list[Problem] = dataclasses.field(default_factory=list)

    def add(self, message: str) -> None:
        """Records a decision."""
        self.notes[message] = None

    def warn(self, message: str) -> None:
        """Records a decision that may change the answer."""
        self.warnings[message] = None

    def shard(self, name: str, rows: pa.Table, first_row: int = 1, **options: Any) -> Shard:
        """Returns rows with all that has been said."""
        return Shard(
            name, rows, first_row, True, tuple(self.notes), tuple(self.warnings), tuple(self.problems), options
        )


def as_shards(file: File, stretches: Iterable[Stretch], remarks: Remarks, **options: Any) -> Iterator[Shard]:
    """Yields one row a transition. An episode that does not terminate is truncated."""
    held: list[Stretch] = []
    layout: dict[str, tuple[int, ...]] = {}
    size = 0
    total = 0
    first_row = 1
    for stretch in itertools.chain(stretches, [None]):
        if held and (stretch is None or size >= SHARD_BYTES or len(held) >= _MOST_STRETCHES):
            limits.check_declared(file.name, file.size, total := total + size)
            rows = _as_rows(held, ends=stretch is None or stretch.starts)
            actions = held[0].columns["action"]
            amounts = {"action_type": "continuous"} if actions.dtype.kind == "f" and actions[0].size > 1 else {}
            yield remarks.shard(file.name, rows, first_row, **amounts, **options)
            held = []
            size = 0
            first_row = first_row + rows.num_rows
        if stretch is not None:
            arrays = {"/".join(path): part for path, part in stretch.observations.items()} | stretch.columns
            shapes = {name: array.shape[1:] for name, array in arrays.items()}
            if shapes != (layout := layout or shapes):
                name = next(name for name in layout | shapes if layout.get(name) != shapes.get(name))
                raise InputError(
                    f"In {stretch.where}, {name!r} has shape {shapes.get(name)}, but earlier {layout.get(name)}. "
                    "Give every step the same features, padded to one shape."
                )
            held.append(stretch)
            size += sum(array.nbytes for array in arrays.values())
    if first_row == 1:
        yield remarks.shard(file.name, pa.table({}))


def _as_rows(stretches: list[Stretch], ends: bool) -> pa.Table:
    lengths = np.array([len(stretch) for stretch in stretches])
    last = np.cumsum(lengths) - 1
    starts, terminated, truncated = np.zeros((3, last[-1] + 1), bool)
    starts[last + 1 - lengths] = [stretch.starts for stretch in stretches]
    terminated[last] = [stretch.terminated for stretch in stretches]
    truncated[:] = np.append(starts[1:], ends) & ~terminated
    discounts = np.concatenate([np.ones(len(x)) if x.discounts is None else x.discounts for x in stretches])

    parts: Parts = {("episode_start",): starts, ("terminated",): terminated, ("truncated",): truncated}
    parts["step_discount",] = discounts.astype(np.float64)
    for name in stretches[0].columns:
        parts[name,] = np.concatenate([stretch.columns[name] for stretch in stretches])
    for path in stretches[0].observations:
        parts[path] = np.concatenate([stretch.observations[path][:-1] for stretch in stretches])
        parts["next_observation", *path[1:]] = np.concatenate([stretch.observations[path][1:] for stretch in stretches])
    return pa.Table.from_struct_array(_nest(stretches[0].where, parts))


def _nest(where: str, parts: Mapping[tuple[str, ...], np.ndarray]) -> pa.Array:
    if () in parts:
        if len(parts) > 1:
            raise InputError(f"In {where}, a part of the observation is both an array and a dict. Rename one.")
        return cells.from_numbers(parts[()])
    limits.check_nesting(where, max(map(len, parts)))
    groups: dict[str, Parts] = {}
    for path, part in parts.items():
        groups.setdefault(path[0], {})[path[1:]] = part
    return pa.StructArray.from_arrays([_nest(where, group) for group in groups.values()], list(groups))
