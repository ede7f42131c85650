"""Reads a log's files a few megabytes of whole episodes at a time, and every such part in the same way."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits
from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import Reading
from acme_ext.data.formats import joining
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.sources import Source
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options
from acme_ext.data.parsing.columns.clock import Spelling
from acme_ext.data.parsing.columns.coding import Coding
from acme_ext.data.parsing.columns.conversion import finished_rows
from acme_ext.data.parsing.episodes import division, verdicts
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.schema import Schema
from acme_ext.data.storage import saved, stream
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table
from acme_ext.data.truncation.cuts import Timeline
from acme_ext.errors import InputError


class NotStreamableError(InputError):
    """The log can be read, but only as a whole."""


def open_stream(source: Source, options: Options) -> stream.DatasetStream:
    """Goes through the files to measure and sample the episodes. A plain table is surveyed in a pass before that."""
    first = next(source.peek())
    if saved.is_saved(first) and not saved.is_overruled(first, options.columns):
        opened = stream.DatasetStream(lambda: _alike(source.location, _saved_parts(source, options)))
        reading = dataclasses.replace(
            opened.sample.reading, notes=(*source.notes.messages, *opened.sample.reading.notes)
        )
    else:
        opened, reading = _open_tables(source, first, options.over(first.options))
    opened.sample = dataclasses.replace(opened.sample, reading=reading)
    return opened


def _open_tables(source: Source, first: Shard, options: Options) -> tuple[stream.DatasetStream, Reading]:
    notes, later = source.notes, Notes()  # What the files themselves have to say comes first.
    start = joining.join([first], options.names_files)
    columns = ColumnRoles.of(start, options, later)
    coding = Coding(Schema(()), dates=Spelling(options.date_format))  # It is enough to find where episodes end.

    def tables() -> Iterator[Table]:
        finished = functools.partial(finished_rows, columns=columns, coding=coding)
        for run in _cut(source, finished, options.names_files):
            table = joining.join(run, options.names_files)
            if (
                table.columns.keys() != start.columns.keys()
                and ColumnRoles.of(table, options, Notes()).roles != columns.roles
            ):
                raise NotStreamableError(
                    f"Columns first appear after {table.locate(0)}, so the log cannot be read in parts. "
                    "Give every row all its keys."
                )
            yield table

    coding = Coding.survey(_together(tables(), columns), columns, options, later)
    for message in later.messages:
        (notes.warn if message in later.warnings else notes.add)(message)
    judges = [notes]  # Only the first pass has anything new to say.

    def parts() -> Iterator[Dataset]:
        evidence = Evidence()
        yield from _alike(source.location, _table_parts(tables(), columns, coding, evidence))
        verdicts.give(columns, evidence, judges.pop() if judges else Notes())

    return stream.DatasetStream(parts), columns.reading(notes)


def _cut(source: Source, finished: Callable[[Table], int], name_files: bool = False) -> Iterator[list[Shard]]:
    """Yields runs of shards that end where an episode does. `finished` counts a table's rows in whole episodes."""
    pending: list[Shard] = []
    size = 0
    wanted = stream.PART_BYTES // 2
    for shard in source:
        if size >= wanted:
            if rows := finished(joining.join(pending, name_files)):
                whole, pending = joining.cut(pending, rows)
                size = sum(shard.rows.nbytes for shard in pending)
                yield whole
            wanted = max(stream.PART_BYTES // 2, 2 * size)
        pending.append(shard)
        limits.check_memory(f"One episode of {source.location}", size := size + shard.rows.nbytes)
    yield pending


def _table_parts(
    tables: Iterator[Table], columns: ColumnRoles, coding: Coding, evidence: Evidence
) -> Iterator[Dataset]:
    def lines() -> Iterator[Timeline]:
        for table in tables:
            if not table.num_rows:
                evidence.sums["empty"] += table.empty_rows
                continue
            yield division.divide(division.read_table(table, columns, coding, evidence, by_id=False), columns, evidence)
            if not columns.has_ids and evidence.found.keys() & {"reset", "shuffled", "order"}:
                raise NotStreamableError(
                    f"The log has no episode column, and after {table.locate(0)} its rows do not follow on from each "
                    "other, so it cannot be read in parts. Add an episode column."
                )

    # A dataset needs a transition, so a run of nothing but cut steps joins its neighbour.
    held: Timeline | None = None
    for line in lines():
        if held is not None and not (held.cut.all() or line.cut.all()):
            yield coding.dataset(held, Reading())
            held = None
        held = line if held is None else held.followed_by(line)
    if held is not None and not held.cut.all():
        yield coding.dataset(held, Reading())


def _saved_parts(source: Source, options: Options) -> Iterator[Dataset]:
    for shards in _cut(source, saved.finished_rows):
        if (part := saved.read(shards, Notes(), as_table=False)) is None:
            raise NotStreamableError(
                f"{shards[0].name} has been changed since it was saved. Load it and save it again."
            )
        yield options.apply_to_saved(part)


def _together(tables: Iterator[Table], columns: ColumnRoles) -> Iterator[Table]:
    """Passes the tables on, and refuses an episode that has rows in two of them."""
    seen: list[pa.Array] = []
    for table in tables:
        if "episode" in columns.roles and table.num_rows:
            seen.append(_distinct_ids(table, columns.roles["episode"]))
            if len(seen).bit_count() == 1:  # Checks at doubling sizes take linear time in all.
                _refuse_repeats(seen)
        yield table
    _refuse_repeats(seen)


def _refuse_repeats(seen: list[pa.Array]) -> None:
    ids, counts = pa.chunked_array(seen, pa.large_string()).value_counts().flatten()
    if (repeated := cells.numbers(counts) > 1).any():
        name = ids[int(repeated.argmax())].as_py().replace("\0", ", ")
        raise NotStreamableError(
            f"The rows of episode {name!r} lie far apart, so the log cannot be read in parts. Sort it by episode."
        )


def _distinct_ids(table: Table, names: tuple[str, ...]) -> pa.Array:
    """Returns the ids as text, since parts may differ in their types."""
    columns = {}
    for index, name in enumerate(names):
        ranks, values = table.ranks(name, sort=False)
        columns[str(index)] = values if len(names) == 1 else values.take(cells.from_numbers(ranks))
    distinct = pa.table(columns).group_by(list(columns), use_threads=False).aggregate([])
    texts = [cells.plain(column).cast(pa.large_string()) for column in distinct.columns]
    return pc.binary_join_element_wise(*texts, cells.repeat("\0", len(distinct)))


def _alike(location: str, parts: Iterator[Dataset]) -> Iterator[Dataset]:
    """Passes the parts on, and refuses one whose arrays are of another kind than the first's."""
    first = None
    for part in parts:
        kind: tuple[object, ...] = (part.observation_spec, part.actions.shape[1:], part.num_actions, part.action_labels)
        kind += (part.observation_labels, part.action_probs is None)
        kind += (part.sample_weights is None, part.clusters is None, part.times is None)
        if (first := first or kind) != kind:
            raise NotStreamableError(
                f"The files of {location} differ in the shapes or types of their columns, so it cannot be read in "
                "parts. Write them all alike."
            )
        yield part
