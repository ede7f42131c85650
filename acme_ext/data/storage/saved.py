"""Reads what `Dataset.save` wrote, exactly: the file's metadata settles all that a plain table leaves open."""

from __future__ import annotations

import dataclasses
import itertools
import json
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext._utils import files
from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import Reading
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.frozen import Nest, seal
from acme_ext.data.notes import Notes, Problem
from acme_ext.data.schema import Schema
from acme_ext.data.storage.concatenation import concatenate
from acme_ext.data.storage.writing import FORMAT_VERSION, METADATA_KEY, SCALARS
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table
from acme_ext.data.truncation.cuts import Timeline, steps_of
from acme_ext.errors import InputError, StorageError

_SAME_IN_EVERY_FILE = ("observation", "action", "extra", "num_actions", "action_labels", "observation_labels")
_OWN_NAME = ("episode", "step", *SCALARS.values(), "terminated", "truncated", "next_unknown")


def is_saved(shard: Shard) -> bool:
    """Returns whether the rows come from a file that `Dataset.save` wrote."""
    return METADATA_KEY in (shard.rows.schema.metadata or {})


def is_overruled(shard: Shard, columns: Mapping[str, Any] | None) -> bool:
    """Returns whether `columns` asks for more than to keep extra columns or named features that were saved."""
    wanted = dict(columns or {})
    names = shard.rows.column_names
    extras = wanted.pop("extra", [])
    lacking = set(extras.split(",") if isinstance(extras, str) else extras)
    lacking -= {urllib.parse.unquote(name.removeprefix("extra/")) for name in names if name.startswith("extra/")}
    if lacking and is_saved(shard) and (schema := _header(shard)["schema"]):
        lacking -= {feature.name for feature in Schema.from_json(schema).features} - set(names)
        if not wanted and (absent := sorted(lacking - set(names))):
            raise InputError(
                f"{shard.name} was saved without the column {absent[0]!r}. Use the log that it was saved from, or save "
                f"that again with --columns=extra={absent[0]}."
            )
    return bool(wanted or lacking)


def finished_rows(table: Table) -> int:
    """Returns how many leading rows of a saved log form whole episodes."""
    flags = [table.scalars(name) for name in ("terminated", "truncated") if name in table.columns]
    return int(np.flatnonzero(np.any(flags, axis=0)).max(initial=-1)) + 1


def read(shards: Sequence[Shard], notes: Notes, *, as_table: bool) -> Dataset | None:
    """Returns the episodes of saved logs, one file after another, or `None` if they are to be read as a plain table."""
    if not all(map(is_saved, shards)):
        return None
    plain = "was read as a plain table, without the shapes, types and labels that were saved in it"
    if as_table:
        notes.warn(f"Because of --columns, {shards[0].name} {plain}.")
        return None
    headers, parts = [], []
    for shard in _by_file(shards):
        try:
            headers.append(_header(shard))
            parts.append(_dataset(shard.rows, headers[-1]))
        except StorageError as error:  # The file is the user's input.
            raise InputError(str(error)) from None
        except (LookupError, TypeError, ValueError, cells.CellError):
            notes.warn(f"{shard.name} has been changed since it was saved, so the log {plain}.")
            return None
        if differing := [key for key in _SAME_IN_EVERY_FILE if headers[-1][key] != headers[0][key]]:
            raise InputError(
                f"{shards[0].name} and {shard.name} differ in their {differing[0]}. "
                "To leave files out, give a glob such as 'logs/cartpole*.parquet'."
            )
    names = {
        (tuple(x.path for x in part.schema.features), part.schema.extras)
        for part, header in zip(parts, headers, strict=True)
        if header["schema"]
    }
    if len(names) > 1:
        raise InputError(
            f"{shards[0].name} and the files beside it differ in their columns' names. Give a glob of one kind."
        )
    if len({part.action_probs is None for part in parts}) > 1:
        notes.warn("Only some of the files hold action probabilities, so none were kept. Read those files alone.")
    if len({part.clusters is None for part in parts}) > 1:
        notes.warn("Only some of the files hold clusters, so none were kept. Read those files alone.")
    if len({part.sample_weights is None for part in parts}) > 1:
        notes.warn("Only some of the files hold sample weights, so each episode of the others has a weight of 1.")
    for problem in (problem for header in headers for problem in header["problems"]):
        notes.record(Problem(**problem | {"rows": tuple(problem["rows"])}))
    return dataclasses.replace(concatenate(parts), reading=_reading(shards[0].rows, headers[0], notes))


def _by_file(shards: Sequence[Shard]) -> Iterator[Shard]:
    for _, group in itertools.groupby(shards, lambda shard: shard.name):
        first, *others = group
        yield dataclasses.replace(first, rows=pa.concat_tables([first.rows, *(shard.rows for shard in others)]))


def _header(shard: Shard) -> dict[str, Any]:
    header = json.loads(shard.rows.schema.metadata[METADATA_KEY])
    files.check_version(header, FORMAT_VERSION, shard.name)
    return {"observation_labels": None, "problems": [], "extra": None, "schema": None} | header


def _dataset(rows: pa.Table, header: Mapping[str, Any]) -> Dataset:
    def column(name: str) -> np.ndarray:
        return cells.numbers(rows[name])

    def gather(layout: Mapping[str, Any], prefix: str = "") -> Nest:
        if "parts" in layout:
            return {key: gather(part, prefix) for key, part in layout["parts"]}
        array = np.stack([column(prefix + name) for name in layout["columns"]], axis=1)
        return seal(array.astype(layout["dtype"], casting="no", copy=False).reshape(len(rows), *layout["shape"]))

    last = np.flatnonzero(column("terminated") | column("truncated"))
    lengths = np.diff(last, prepend=-1)
    names = rows.column_names
    episodes = np.repeat(column("episode")[last], lengths)
    if not (np.array_equal(column("step"), steps_of(lengths)) and np.array_equal(column("episode"), episodes)):
        raise ValueError("The rows are not whole episodes in order.")
    arrays = {name: column(own).copy() for name, own in SCALARS.items() if own in names}
    arrays |= {"observations": gather(header["observation"]), "actions": gather(header["action"])}
    arrays["next_observations"] = gather(header["observation"], "next_")
    arrays.setdefault("ids", episodes)
    if header["extra"]:
        arrays["extras"] = gather(header["extra"])
    cut = column("next_unknown") if "next_unknown" in names else np.zeros(len(rows), bool)
    line = Timeline(arrays, cut, lengths, column("terminated")[last])
    labels = {key: header[key] for key in ("num_actions", "action_labels", "observation_labels")}
    return Dataset(**line.separated(), **labels, schema=header["schema"] and Schema.from_json(header["schema"]))


def _reading(rows: pa.Table, header: Mapping[str, Any], notes: Notes) -> Reading:
    def names(layout: Mapping[str, Any]) -> list[str]:
        return [name for _, part in layout["parts"] for name in names(part)] if "parts" in layout else layout["columns"]

    roles = {role: [role] for role in _OWN_NAME if role in rows.column_names}
    roles |= {role: names(header[role]) for role in ("observation", "action")}
    roles["next_observation"] = [f"next_{name}" for name in roles["observation"]]
    roles |= {"extra": names(header["extra"])} if header["extra"] else {}
    used = {name for columns in roles.values() for name in columns}
    return Reading(
        tuple((role, tuple(columns)) for role, columns in roles.items()),
        tuple(name for name in rows.column_names if name not in used),
        tuple(notes.messages),
        tuple(notes.problems),
    )
