"""The one way in for a log, whatever holds it."""

from __future__ import annotations

import dataclasses
import numbers
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from acme_ext.data import episodes, joining, roles, saved, sources, steps
from acme_ext.data.coding import Coding
from acme_ext.data.dataset import Dataset, Reading
from acme_ext.data.notes import Notes
from acme_ext.data.table import Table
from acme_ext.errors import InputError, InputWarning


def load_dataset(
    data: str | os.PathLike[str] | Mapping[str, Any] | Dataset | Any,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    time_limit: int | None = None,
    action_type: Literal["discrete", "continuous"] | None = None,
    num_actions: int | None = None,
) -> Dataset:
    """Reads a log with one row a step.

    Args:
      data: The log: a CSV, TSV, JSON Lines, Parquet or NPZ file, plain or compressed, a folder of them or a glob.
        From Python also a DataFrame, a dict of arrays or a Dataset.
      columns: The columns that fill a role, where their names do not say, as in observation=x,x_dot. The roles are
        episode, episode_start, step, observation, action, action_prob, reward, terminated, truncated, done and
        next_observation. A role given no column stays empty.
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
    _check_options(columns, time_limit, action_type, num_actions)
    if isinstance(data, Dataset):
        actual = "continuous" if data.num_actions is None else "discrete"
        if columns or time_limit or action_type not in (None, actual) or num_actions not in (None, data.num_actions):
            raise InputError(
                "A Dataset has been read already, so columns, time_limit, action_type and num_actions cannot "
                "change it. Pass them to the load_dataset call that reads the log."
            )
        return data
    notes = Notes()
    if isinstance(data, str | os.PathLike):
        data = list(sources.read_shards(os.fspath(data), notes))
        settled = data[0].options
        as_table, columns = bool(columns), {**settled.get("columns", {}), **(columns or {})}
        if action_type is None and num_actions is None:
            action_type, num_actions = settled.get("action_type"), settled.get("num_actions")
        data = saved.read(data, notes, as_table=as_table) or joining.join(data, notes)
    if isinstance(data, Dataset):
        dataset = _as_saved(data, time_limit, action_type, num_actions)
    else:
        logged, reading = _read_table(_as_table(data), columns or {}, action_type, num_actions, notes)
        del data  # Its memory is better spent on the episodes.
        dataset = episodes.assemble(logged, time_limit, reading, notes)
    for message in notes.warnings:
        warnings.warn(message, InputWarning, stacklevel=2)
    return dataset


def _read_table(
    table: Table,
    columns: Mapping[str, str | Sequence[str]],
    action_type: str | None,
    num_actions: int | None,
    notes: Notes,
) -> tuple[steps.Steps, Reading]:
    if not table.num_rows:
        raise InputError("The log is empty. It needs at least one row, for one step.")
    assigned = roles.assign_roles(list(table.columns), columns, notes)
    used = {name for names in assigned.values() for name in names}
    reading = Reading(tuple(assigned.items()), tuple(name for name in table.columns if name not in used))
    coding = Coding.survey([table], assigned, action_type, num_actions, notes)
    return steps.read_steps(table, assigned, coding), reading


def _as_saved(data: Dataset, time_limit: int | None, action_type: str | None, num_actions: int | None) -> Dataset:
    """Holds the options against what a saved log says of itself. Only the number of discrete actions can change."""
    actual = "continuous" if data.num_actions is None else "discrete"
    if (action_type or ("discrete" if num_actions else actual)) != actual:
        raise InputError(f"The log was saved with {actual} actions. Leave out --action_type and --num_actions.")
    if time_limit is not None and (longest := data.episode_lengths.max()) > time_limit:
        raise InputError(
            f"--time_limit is {time_limit}, but an episode has {longest} steps. Leave it out: the log marks its cuts."
        )
    return dataclasses.replace(data, num_actions=num_actions) if num_actions else data


def _check_options(columns: object, time_limit: object, action_type: object, num_actions: object) -> None:
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"columns maps roles to names, as in {{'reward': 'profit'}}, but is {columns!r}.")
    for name, value in (("time_limit", time_limit), ("num_actions", num_actions)):
        if value is not None and (not isinstance(value, numbers.Integral) or value < 1):
            raise InputError(f"--{name} must be a whole number of at least 1, but is {value!r}.")
    if action_type not in (None, "discrete", "continuous"):
        raise InputError(f"--action_type must be discrete or continuous, but is {action_type!r}.")
    if action_type == "continuous" and num_actions is not None:
        raise InputError("--num_actions counts discrete actions, but --action_type is continuous. Drop one of them.")


def _as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return Table.from_arrays(data)
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return Table.from_frame(data)
    raise InputError(f"A log is a path, a DataFrame, a dict of arrays or a Dataset, not a {type(data).__name__}.")
