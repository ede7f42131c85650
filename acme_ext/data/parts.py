"""Reads a log's files a few megabytes of whole episodes at a time, and every such part in the same way."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import cells, episodes, joining, limits, roles, saved, sources, stream
from acme_ext.data.coding import Coding
from acme_ext.data.dataset import Dataset
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options
from acme_ext.data.table import Table
from acme_ext.errors import InputError

_NEED_THE_WHOLE_LOG = ("order", "shuffled", "unflagged_reset")


class NotStreamableError(InputError):
    """The log can be read, but only as a whole."""


def open_stream(location: str, options: Options, notes: Notes) -> stream.DatasetStream:
    """Goes through the files once to settle how they are read, and once more to measure and sample the episodes."""
    with contextlib.closing(sources.read_shards(location, Notes())) as shards:
        first = next(shards)
    if saved.is_saved(first) and not options.columns:
        read = functools.partial(_saved_parts, location, options)
    else:
        options = options.over(first.options)
        assigned = roles.assign_roles(first.rows.column_names, options.columns or {}, notes)
        finished = functools.partial(episodes.finished_rows, roles=assigned, time_limit=options.time_limit)
        cut = functools.partial(_cut, location, finished)
        tables = (joining.join(part, Notes()) for part in cut(Notes()))
        coding = Coding.survey(_together(tables, assigned), assigned, options.action_type, options.num_actions, notes)
        read = functools.partial(_table_parts, cut, options, assigned, coding)

    passes = iter([notes])  # Later passes would only say the same again.
    opened = stream.DatasetStream(lambda: _alike(location, read(next(passes, Notes(given_roles=notes.given_roles)))))
    reading = dataclasses.replace(opened.sample.reading, notes=tuple(notes.messages), problems=tuple(notes.problems))
    opened.sample = dataclasses.replace(opened.sample, reading=reading)
    return opened


def _cut(location: str, finished: Callable[[Table], int], notes: Notes) -> Iterator[list[Shard]]:
    """Yields runs of shards that end where an episode does. `finished` counts a table's rows in whole episodes."""
    pending: list[Shard] = []
    size, wanted = 0, stream.PART_BYTES // 2
    for shard in sources.read_shards(location, notes):
        if size >= wanted:
            if rows := finished(joining.join(pending, Notes())):
                whole, pending = joining.cut(pending, rows)
                size = sum(shard.rows.nbytes for shard in pending)
                yield whole
            wanted = max(stream.PART_BYTES // 2, 2 * size)
        pending.append(shard)
        limits.check_memory(f"One episode of {location}", size := size + shard.rows.nbytes)
    yield pending


def _table_parts(
    cut: Callable[[Notes], Iterator[list[Shard]]], options: Options, assigned: roles.Roles, coding: Coding, notes: Notes
) -> Iterator[Dataset]:
    for shards in cut(notes):
        own = Notes(given_roles=notes.given_roles)
        if not (table := joining.join(shards, own)).num_rows:
            continue
        logged, reading = episodes.read_table(table, assigned, coding, own)
        part = episodes.assemble(logged, options.time_limit, reading, own)
        doubts = [problem for problem in own.problems if problem.kind in _NEED_THE_WHOLE_LOG]
        if doubts and "episode" not in assigned:
            raise NotStreamableError(
                f"The log has no episode column, and near {doubts[0].rows[0]} its rows do not follow on from each "
                "other, so it cannot be read in parts. Add an episode column."
            )
        notes.absorb(own, "In one part of the log: ")
        yield part


def _saved_parts(location: str, options: Options, notes: Notes) -> Iterator[Dataset]:
    for shards in _cut(location, saved.finished_rows, notes):
        if (part := saved.read(shards, Notes(), as_table=False)) is None:
            raise NotStreamableError(
                f"{shards[0].name} has been changed since it was saved. Load it and save it again."
            )
        yield options.apply_to_saved(part)


def _together(tables: Iterator[Table], assigned: roles.Roles) -> Iterator[Table]:
    """Passes the tables on, and refuses an episode that has rows in two of them."""
    seen: list[pa.Array] = []
    for table in tables:
        if "episode" in assigned and table.num_rows:
            ids = _distinct_ids(table, assigned["episode"])
            if seen and pc.any(pc.is_in(pa.chunked_array(seen), ids)).as_py():
                raise NotStreamableError(
                    f"The rows of an episode lie far apart, some of them after {table.locate(0)}, so the log cannot be "
                    "read in parts. Sort it by episode."
                )
            seen.append(ids)
        yield table


def _distinct_ids(table: Table, names: tuple[str, ...]) -> pa.Array:
    """Returns the ids as text, since parts may differ in their types."""
    columns = {str(index): cells.plain(table.columns[name]) for index, name in enumerate(names)}
    distinct = pa.table(columns).group_by(list(columns), use_threads=False).aggregate([])
    texts = [cells.plain(column).cast(pa.large_string()) for column in distinct.columns]
    return pc.binary_join_element_wise(*texts, cells.repeat("\0", len(distinct)))


def _alike(location: str, parts: Iterator[Dataset]) -> Iterator[Dataset]:
    """Passes the parts on, and refuses one whose arrays are of another kind than the first's."""
    first = None
    for part in parts:
        kind: tuple[object, ...] = (part.observation_spec, part.actions.shape[1:], part.num_actions, part.action_labels)
        kind += (part.observation_labels, part.action_probs is None)
        if (first := first or kind) != kind:
            raise NotStreamableError(
                f"The files of {location} differ in the shapes or types of their columns, so it cannot be read in "
                "parts. Write them all alike."
            )
        yield part
