"""The ways in for a log, whatever holds it."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from acme_ext.data import limits
from acme_ext.data.dataset import Dataset
from acme_ext.data.formats import joining
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.sources import Paths, Source, is_files
from acme_ext.data.notes import Notes
from acme_ext.data.options import ActionType, Columns, Options, ResetRows
from acme_ext.data.parsing.columns import unlisted
from acme_ext.data.parsing.columns.coding import Coding
from acme_ext.data.parsing.episodes import division, verdicts
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.storage import parts, saved
from acme_ext.data.storage.stream import DatasetStream, row_bytes
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError, InputWarning, check_keywords

_LARGE_ROWS = 1_000_000
_LARGE_BYTES = 2**30


def load_dataset(
    data: Paths | Mapping[str, Any] | Dataset | Any,
    *,
    columns: Columns | None = None,
    time_limit: int | None = None,
    action_type: ActionType | None = None,
    num_actions: int | None = None,
    date_format: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    reset_rows: ResetRows | None = None,
) -> Dataset:
    """Reads a log with one row a step.

    Args:
      data: The log: a file, a folder of shards, a glob or `minari:ID`. It may be CSV, TSV, a workbook, JSON Lines,
        Parquet, Feather, Stata, a Delta table or NPZ, or come from Minari, D4RL, d3rlpy, robomimic, RLlib, RLDS or RL
        Unplugged. From Python also a list of files, a DataFrame, any table that exports Arrow, a dict of arrays or a
        Dataset.
      columns: The columns that fill a role, where their names do not say, as in observation=x,x_dot. The roles are
        episode, episode_start, step, time, observation, action, action_prob, action_log_prob, treatment_prob,
        legal_actions, reward, duration, step_discount, terminated, truncated, done, next_observation, sample_weight,
        cluster and extra. A role given no column stays empty. With episode=@file, each file is one episode.
      time_limit: The number of steps after which episodes were cut. In a log that does not tell a cut from a true
        end, episodes of this length are read as truncated.
      action_type: Whether whole-number actions are choices (discrete) or amounts (continuous). By default, those
        that count up from 0 are discrete. Several discrete columns are one choice each.
      num_actions: The number of discrete actions, if the log does not take them all.
      date_format: How the dates are spelt, as in %d/%m/%Y, where they do not show it themselves.
      sheet: The sheet to read in a workbook that has several, by its name or its number from 1.
      encoding: That of a text file, such as cp1251 or shift_jis, where the one that was detected is wrong.
      reset_rows: Whether to drop or to keep the rows that a vector environment spends on its resets. You are asked
        if the log seems to have them.

    Returns:
      The log's episodes. `summarize` says how they were read.

    Raises:
      InputError: The log cannot be read, or can be read in two ways. The message names the row and the remedy.
    """
    options = Options(columns, time_limit, action_type, num_actions, date_format, sheet, encoding, reset_rows)
    if isinstance(data, Dataset):
        options.check_idle(data)
        return data
    if not is_files(data):
        return _load(data, options, Notes())
    with contextlib.closing(_source(data, options)) as source:
        return _load(source, options, source.notes)


def stream_dataset(data: Paths, **options: Any) -> DatasetStream:
    """Opens a log that need not fit in memory. Each episode's rows must lie together.

    Args:
      data: A file, a folder of shards, a glob, or a list of those.
      **options: Those of `load_dataset`.

    Raises:
      InputError: The log cannot be read, or only as a whole.
    """
    check_keywords(options, load_dataset)
    if not is_files(data):
        raise InputError(f"Only files can stream, and this is a {type(data).__name__}. Use load_dataset.")
    checked = Options(**options)
    with contextlib.closing(_source(data, checked)) as source:
        return _stream(source, checked)


def open_log(data: Any, *, keep_unlisted: bool = False, **options: Any) -> Dataset | DatasetStream:
    """Reads a log whole, or as a stream if it is large. The size that counts as large is the same on every machine.

    With `keep_unlisted`, a table that is read whole and has no action probabilities keeps its plain unused columns.
    """
    if isinstance(data, DatasetStream):
        Options(**options).check_idle(data.sample)
        return data
    if isinstance(data, Dataset):
        log: Dataset | DatasetStream = load_dataset(data, **options)
    elif is_files(data):
        log = _open_files(data, options, keep_unlisted)
    else:
        log = _load(data, Options(**options, keep_unlisted=keep_unlisted), Notes())
    if isinstance(log, Dataset) and _is_large(log.num_transitions, log.num_transitions * row_bytes(log)):
        return DatasetStream.of(log)
    return log


def _is_large(rows: int, size: int) -> bool:
    return rows > _LARGE_ROWS or size > _LARGE_BYTES


def _proves_large(source: Source) -> bool:
    rows = size = 0
    for shard in source.peek():
        rows += shard.rows.num_rows
        size += shard.rows.nbytes
        if _is_large(rows, size):
            return True
    return False


def _source(paths: Any, options: Options) -> Source:
    return Source(paths, options.sheet, options.encoding)


def _open_files(path: Paths, options: Mapping[str, Any], keep_unlisted: bool) -> Dataset | DatasetStream:
    """Reads ahead until the log ends or proves large, and then goes on from there."""
    checked = Options(**options, keep_unlisted=keep_unlisted)
    with contextlib.closing(_source(path, checked)) as source:
        if not _proves_large(source):
            return _load(source, checked, source.notes)
        try:
            return _stream(source, checked)
        except parts.NotStreamableError as error:
            warnings.warn(f"{error} For now it is read whole, which takes more memory.", InputWarning, stacklevel=4)
    return load_dataset(path, **options)


def _load(data: Any, options: Options, notes: Notes) -> Dataset:
    """Takes a `Source`, a DataFrame or a dict of arrays through every stage."""
    if isinstance(data, Source):
        shards = _read_all(data)
        data = saved.read(shards, notes, as_table=saved.is_overruled(shards[0], options.columns)) or joining.join(
            shards, options.names_files
        )
        options = options.over(shards[0].options)
        del shards
    if isinstance(data, Dataset):
        dataset = options.apply_to_saved(data)
    else:
        if not (data := _as_table(data)).num_rows:
            raise InputError("The log is empty. It needs at least one row, for one step.")
        columns = ColumnRoles.of(data, options, notes)
        evidence = Evidence()
        coding = Coding.survey([data], columns, options, notes)
        if options.keep_unlisted and not _is_large(data.num_rows, 0):
            coding = unlisted.kept(data, columns, coding)
        steps = division.read_table(data, columns, coding, evidence, by_id=True)
        del data  # Its memory is better spent on the episodes.
        line = division.divide(steps, columns, evidence)
        del steps
        verdicts.give(columns, evidence, notes)
        dataset = coding.dataset(line, columns.reading(notes))
    _warn(notes)
    return dataset


def _stream(source: Source, options: Options) -> DatasetStream:
    stream = parts.open_stream(source, options)
    _warn(source.notes)
    return stream


def _read_all(source: Source) -> list[Shard]:
    shards = []
    size = 0
    for shard in source:
        limits.check_memory(source.location, size := size + shard.rows.nbytes)
        shards.append(shard.compacted())
    return shards


def _warn(notes: Notes) -> None:
    for message in notes.warnings:
        warnings.warn(message, InputWarning, stacklevel=4)  # The line that called `load_dataset` or `stream_dataset`.


def _as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return Table.from_arrays(data)
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return Table.from_frame(data)
    if cells.exports_arrow(data):
        return Table.from_arrow(data)
    raise InputError(
        "A log is a path, a list of one or more paths, a DataFrame, a table that exports Arrow, a dict of arrays or a "
        f"Dataset, not a {type(data).__name__}.{' Call its collect().' if hasattr(type(data), 'collect') else ''}"
    )
