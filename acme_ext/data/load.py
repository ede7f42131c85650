"""The ways in for a log, whatever holds it."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from acme_ext.data import limits, parts, saved
from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import division, verdicts
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.formats import joining, sources
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import Notes
from acme_ext.data.options import ActionType, Columns, Options
from acme_ext.data.steps.coding import Coding
from acme_ext.data.steps.plan import Plan
from acme_ext.data.stream import DatasetStream, row_bytes
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError, InputWarning, check_keywords

_LARGE_ROWS, _LARGE_BYTES = 1_000_000, 2**30


def load_dataset(
    data: str | os.PathLike[str] | Mapping[str, Any] | Dataset | Any,
    *,
    columns: Columns | None = None,
    time_limit: int | None = None,
    action_type: ActionType | None = None,
    num_actions: int | None = None,
) -> Dataset:
    """Reads a log with one row a step.

    Args:
      data: The log: a file, a folder of shards or a glob. It may be CSV, TSV, JSON Lines, Parquet or NPZ, or come from
        Minari, D4RL, d3rlpy, RLlib, RLDS or RL Unplugged. From Python also a DataFrame, a dict of arrays or a Dataset.
      columns: The columns that fill a role, where their names do not say, as in observation=x,x_dot. The roles are
        episode, episode_start, step, time, observation, action, action_prob, reward, tail_reward, terminated,
        truncated, done and next_observation. A role given no column stays empty. With episode=@file, each file is one
        episode.
      time_limit: The number of steps after which episodes were cut. In a log that does not tell a cut from a true
        end, episodes of this length are read as truncated.
      action_type: Whether whole-number actions are choices (discrete) or amounts (continuous). By default, those
        that count up from 0 are discrete.
      num_actions: The number of discrete actions, if the log does not take them all.

    Returns:
      The log's episodes. `summarize` says how they were read.

    Raises:
      InputError: The log cannot be read, or can be read in two ways. The message names the row and the remedy.
    """
    options, notes = Options(columns, time_limit, action_type, num_actions), Notes()
    if isinstance(data, Dataset):
        options.check_idle(data)
        return data
    if isinstance(data, str | os.PathLike):
        shards = _read_all(os.fspath(data), notes)
        data = saved.read(shards, notes, as_table=bool(columns)) or joining.join(shards, options.names_files)
        options = options.over(shards[0].options)
        del shards
    if isinstance(data, Dataset):
        dataset = options.apply_to_saved(data)
    else:
        if not (data := _as_table(data)).num_rows:
            raise InputError("The log is empty. It needs at least one row, for one step.")
        plan, evidence = Plan.of(data, options, notes), Evidence()
        coding = Coding.survey([data], plan.roles, options.action_type, options.num_actions, notes)
        steps = division.read_table(data, plan, coding, evidence, by_id=True)
        del data  # Its memory is better spent on the episodes.
        divided = division.divide(steps, plan, evidence)
        del steps
        verdicts.give(plan, evidence, notes)
        dataset = divided.as_dataset(plan.reading(notes))
    _warn(notes)
    return dataset


def stream_dataset(data: str | os.PathLike[str], **options: Any) -> DatasetStream:
    """Opens a log that need not fit in memory. Each episode's rows must lie together.

    Args:
      data: A file, a folder of shards or a glob.
      **options: Those of `load_dataset`.

    Raises:
      InputError: The log cannot be read, or only as a whole.
    """
    check_keywords(options, load_dataset)
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Only files can stream, and this is a {type(data).__name__}. Use load_dataset.")
    stream = parts.open_stream(os.fspath(data), Options(**options), notes := Notes())
    _warn(notes)
    return stream


def open_log(data: Any, **options: Any) -> Dataset | DatasetStream:
    """Reads a log whole, or as a stream if it is large. The size that counts as large is the same on every machine."""
    if isinstance(data, DatasetStream):
        Options(**options).check_idle(data.sample)
        return data
    if isinstance(data, str | os.PathLike) and _is_large(os.fspath(data)):
        try:
            return stream_dataset(data, **options)
        except parts.NotStreamableError as error:
            warnings.warn(f"{error} For now it is read whole, which takes more memory.", InputWarning, stacklevel=3)
    log = load_dataset(data, **options)
    large = log.num_transitions > _LARGE_ROWS or log.num_transitions * row_bytes(log) > _LARGE_BYTES
    return DatasetStream.of(log) if large else log


def _is_large(location: str) -> bool:
    rows = size = 0
    with contextlib.closing(sources.read_shards(location, Notes())) as shards:
        for shard in shards:
            rows, size = rows + shard.rows.num_rows, size + shard.rows.nbytes
            if rows > _LARGE_ROWS or size > _LARGE_BYTES:
                return True
    return False


def _read_all(location: str, notes: Notes) -> list[Shard]:
    shards, size = [], 0
    for shard in sources.read_shards(location, notes):
        limits.check_memory(location, size := size + shard.rows.nbytes)
        shards.append(shard.compacted())
    return shards


def _warn(notes: Notes) -> None:
    for message in notes.warnings:
        warnings.warn(message, InputWarning, stacklevel=3)


def _as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return Table.from_arrays(data)
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return Table.from_frame(data)
    raise InputError(f"A log is a path, a DataFrame, a dict of arrays or a Dataset, not a {type(data).__name__}.")
