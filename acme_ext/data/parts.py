"""Reads a log's files a few megabytes of whole episodes at a time, and every such part in the same way."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits, saved, stream
from acme_ext.data.dataset import Dataset, Reading
from acme_ext.data.episodes import division, order, verdicts
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.formats import joining
from acme_ext.data.formats.shard import Shard
from acme_ext.data.formats.sources import Source
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options
from acme_ext.data.steps.coding import Coding
from acme_ext.data.steps.plan import Plan
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_MOST_PASSES = 10  # Each settles at least one of the choices, and nearly every log needs only the first.


class NotStreamableError(InputError):
    """The log can be read, but only as a whole."""


class _UnsettledError(InputError):
    """Some part was read by a choice that the whole log overrules. While a log is opened, the pass is repeated."""


def open_stream(source: Source, options: Options) -> stream.DatasetStream:
    """Goes through the files to measure and sample the episodes. A plain table is surveyed in a pass before that."""
    first = next(source.peek())
    if saved.is_saved(first) and not options.columns:
        opened = stream.DatasetStream(lambda: _alike(source.location, _saved_parts(source, options)))
        reading = dataclasses.replace(opened.sample.reading, notes=tuple(source.notes.messages))
    else:
        opened, reading = _open_tables(source, first, options.over(first.options))
    opened.sample = dataclasses.replace(opened.sample, reading=reading)
    return opened


def _open_tables(source: Source, first: Shard, options: Options) -> tuple[stream.DatasetStream, Reading]:
    notes, later = source.notes, Notes()  # What the files themselves have to say comes first.
    plan = Plan.of(joining.join([first], options.names_files), options, later)

    def tables() -> Iterator[Table]:
        finished = functools.partial(division.finished_rows, plan=plan)
        return (joining.join(run, options.names_files) for run in _cut(source, finished, options.names_files))

    coding = Coding.survey(_together(tables(), plan), plan.roles, options.action_type, options.num_actions, later)
    for message in later.messages:
        (notes.warn if message in later.warnings else notes.add)(message)

    settled: dict[str, bool] = {}
    judged = False

    def parts() -> Iterator[Dataset]:
        evidence = Evidence(settled)
        yield from _alike(source.location, _table_parts(tables(), plan, coding, evidence))
        if not evidence.is_consistent:
            settled.update(evidence.choices)
            raise _UnsettledError(stream.CHANGED)
        verdicts.give(plan, evidence, Notes() if judged else notes)

    for _ in range(_MOST_PASSES):
        with contextlib.suppress(_UnsettledError):
            opened, judged = stream.DatasetStream(parts), True
            return opened, plan.reading(notes)
    raise NotStreamableError("The parts of the log do not agree on the order of its rows. Add a step column.")


def _cut(source: Source, finished: Callable[[Table], int], name_files: bool = False) -> Iterator[list[Shard]]:
    """Yields runs of shards that end where an episode does. `finished` counts a table's rows in whole episodes."""
    pending: list[Shard] = []
    size, wanted = 0, stream.PART_BYTES // 2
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


def _table_parts(tables: Iterator[Table], plan: Plan, coding: Coding, evidence: Evidence) -> Iterator[Dataset]:
    for table in tables:
        if not table.num_rows:
            evidence.sums["empty"] += table.empty_rows
            continue
        divided = division.divide(division.read_table(table, plan, coding, evidence, by_id=False), plan, evidence)
        if not plan.roles.keys() & {"episode", "episode_start"} and (
            "reset" in evidence.found or order.was_changed(evidence)
        ):
            raise NotStreamableError(
                f"The log has no episode column, and after {table.locate(0)} its rows do not follow on from each "
                "other, so it cannot be read in parts. Add an episode column."
            )
        if divided.lengths.any() and not evidence.refusals:
            yield divided.as_dataset(Reading())


def _saved_parts(source: Source, options: Options) -> Iterator[Dataset]:
    for shards in _cut(source, saved.finished_rows):
        if (part := saved.read(shards, Notes(), as_table=False)) is None:
            raise NotStreamableError(
                f"{shards[0].name} has been changed since it was saved. Load it and save it again."
            )
        yield options.apply_to_saved(part)


def _together(tables: Iterator[Table], plan: Plan) -> Iterator[Table]:
    """Passes the tables on, and refuses an episode that has rows in two of them."""
    seen: list[pa.Array] = []
    for table in tables:
        if "episode" in plan.roles and table.num_rows:
            seen.append(_distinct_ids(table, plan.roles["episode"]))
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
        if (first := first or kind) != kind:
            raise NotStreamableError(
                f"The files of {location} differ in the shapes or types of their columns, so it cannot be read in "
                "parts. Write them all alike."
            )
        yield part
