"""Writes a `Dataset` as Parquet, which keeps all of it, or as CSV."""

from __future__ import annotations

import dataclasses
import json
import mimetypes
import os
import urllib.parse
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from acme_ext._utils import files
from acme_ext.data.episodes import Episodes
from acme_ext.data.frozen import Nest
from acme_ext.data.tables import cells
from acme_ext.data.truncation.cuts import Timeline, steps_of
from acme_ext.errors import InputError, InputWarning

FORMAT_VERSION = 3
_PLAIN_VERSION = 2  # Version 3 only adds coded categories, weights and clusters, which an older reader would misread.
METADATA_KEY = b"acme_ext"

Columns = dict[str, np.ndarray]

SCALARS = {
    "action_probs": "action_prob",
    "rewards": "reward",
    "durations": "duration",
    "step_discounts": "step_discount",
    "sample_weights": "sample_weight",
    "clusters": "cluster",
    "times": "calendar_time",
    "ids": "episode_key",
}
"""The column of each array that has one number a step."""

_GROUP_ROWS = 2**16
_GROUP_BYTES = 2**25
_MOST_COLUMNS = 256  # A longer vector is one column of lists.
_OTHER_FORMATS = (".tsv", ".json", ".jsonl", ".npz", ".h5", ".hdf5", ".gz", ".zip", ".xlsx", ".pkl")


def check_destination(path: files.PathLike, observations: Nest) -> Path:
    """Returns the path, unless a log with such observations (or their specs) plainly cannot be written there."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"Cannot save the log as {os.fspath(path)!r}, a folder. Name a file, such as log.parquet.")
    parent = next(folder for folder in target.absolute().parents if os.path.exists(folder))
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot save the log as {target}: {parent} is not a folder to write in. Choose another path.")
    if (kind := mimetypes.guess_type(target.name)[0] or "").startswith(("video/", "image/")):
        raise InputError(
            f"{target} names a file of type {kind}, but what is saved is a log. End the name in .parquet or .csv. "
            "For a video, give a function that wraps the environment in gymnasium.wrappers.RecordVideo."
        )
    if _is_csv(target) and isinstance(observations, Mapping):
        raise InputError(f"CSV cannot hold nested observations. Save the log as {target.with_suffix('.parquet')}.")
    return target


def optional_arrays(data: Episodes) -> set[str]:
    """Returns what a log holds that other parts of it may do without."""
    return {x for x in ("cut_steps", "durations", "step_discounts") if getattr(data, x) is not None}


def write(data: Episodes, parts: Iterable[Episodes], path: files.PathLike, held: set[str]) -> None:
    """Writes the parts of a log atomically, in the format that the path asks for.

    `data` shows what they are like, and `held` has the `optional_arrays` of them all.
    """
    target = check_destination(path, data.observations)
    lay_out = _spread if _is_csv(target) else _lay_out
    like = _columns(dataclasses.replace(data, cut_steps=None).select([0]).timeline(), lay_out, held)
    groups = _groups((_columns(part.timeline(), lay_out, held) for part in parts), list(like))
    with files.atomic_file(target) as partial:
        if _is_csv(target):
            _write_csv(like, groups, partial)
        else:
            _write_parquet(data, like, groups, partial)
    if _is_csv(target) and (lost := _lost_in_csv(data)):
        message = f"{target} does not keep {'; '.join(lost)}. A .parquet file keeps everything."
        warnings.warn(message, InputWarning, stacklevel=3)
    elif target.suffix.lower() in _OTHER_FORMATS:
        message = f"{target} was written as Parquet, despite its name. End the name in .parquet, or in .csv for CSV."
        warnings.warn(message, InputWarning, stacklevel=3)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _write_parquet(data: Episodes, like: Columns, groups: Iterable[pa.Table], path: Path) -> None:
    is_plain = not data.schema.has_codes and data.sample_weights is None and data.clusters is None
    header = {
        "format_version": _PLAIN_VERSION if is_plain else FORMAT_VERSION,
        "observation": _lay_out("obs", data.observations, {}),
        "action": _lay_out("action", data.actions, {}),
        "num_actions": data.num_actions,
        "action_labels": data.action_labels,
        "observation_labels": data.observation_labels,
        "extra": data.extras and _lay_out("extra", data.extras, {}),
        "schema": dataclasses.asdict(data.schema),
        "problems": [dataclasses.asdict(problem) for problem in data.reading.problems if problem.lasts],
    }
    schema = _schema(like).with_metadata({METADATA_KEY: json.dumps(files.jsonable(header))})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in groups:
            writer.write_table(group)


def _write_csv(like: Columns, groups: Iterable[pa.Table], path: Path) -> None:
    # Text is read as float64, so a float32 needs all the digits of its float64 to come back as the same number.
    types = {"f": pa.float64(), "b": pa.uint8()}
    schema = pa.schema((field.name, types.get(like[field.name].dtype.kind, field.type)) for field in _schema(like))
    with open(path, "wb") as stream:
        stream.write(",".join(like).encode() + b"\n")
        for group in groups:
            pyarrow.csv.write_csv(group.cast(schema), stream, pyarrow.csv.WriteOptions(include_header=False))


def _spread(name: str, array: np.ndarray, columns: Columns) -> None:
    """Adds an array to `columns`, one for each number."""
    if name == "action" and array.ndim == 1:
        columns[name] = array
    else:
        columns |= {f"{name}_{index}": column for index, column in enumerate(array.reshape(len(array), -1).T)}


def _lay_out(name: str, nest: Nest, columns: Columns) -> dict[str, Any]:
    """Adds the nest's arrays to `columns`, and returns what is needed to put it together again."""
    if isinstance(nest, Mapping):
        names = {key: f"{name}/{urllib.parse.quote(str(key), safe='')}" for key in nest}
        return {"parts": [[key, _lay_out(names[key], part, columns)] for key, part in nest.items()]}
    if nest.ndim == 2 and nest.shape[1] <= _MOST_COLUMNS and "/" not in name:
        own = {f"{name}_{index}": column for index, column in enumerate(nest.T)}
    else:
        own = {name: nest if nest.ndim == 1 else nest.reshape(len(nest), -1)}
    columns |= own
    return {"columns": list(own), "shape": nest.shape[1:], "dtype": nest.dtype.name}


def _columns(line: Timeline, lay_out: Callable[[str, Nest, Columns], Any], held: set[str]) -> Columns:
    def at_ends(values: np.ndarray) -> np.ndarray:
        column = np.zeros(len(line.cut), values.dtype)
        column[np.cumsum(line.lengths) - 1] = values
        return column

    columns = {"episode": np.repeat(np.arange(len(line.lengths)), line.lengths), "step": steps_of(line.lengths)}
    lay_out("obs", line.arrays["observations"], columns)
    lay_out("action", line.arrays["actions"], columns)
    arrays = {name: np.ones(len(line.cut)) for name in held & SCALARS.keys()} | line.arrays
    columns |= {column: arrays[name] for name, column in SCALARS.items() if name in arrays}
    columns |= {"terminated": at_ends(line.terminated), "truncated": at_ends(~line.terminated)}
    if "cut_steps" in held:
        columns["next_unknown"] = line.cut
    lay_out("next_obs", line.arrays["next_observations"], columns)
    if lay_out is _spread:
        columns.pop(SCALARS["ids"], None)
    elif "extras" in line.arrays:
        lay_out("extra", line.arrays["extras"], columns)
    return columns


def _schema(columns: Mapping[str, np.ndarray]) -> pa.Schema:
    return pa.schema((name, cells.from_numbers(column[:1]).type) for name, column in columns.items())


def _groups(parts: Iterable[Columns], names: list[str]) -> Iterator[pa.Table]:
    """Yields runs of rows small enough for a reader to hold one at a time, with the episodes numbered through."""
    episodes = 0
    for own in parts:
        columns = {**own, "episode": episodes + own["episode"]}
        episodes = columns["episode"][-1] + 1
        size = int(np.clip(_GROUP_BYTES // sum(columns[name][:1].nbytes for name in names), 1, _GROUP_ROWS))
        for start in range(0, len(columns["reward"]), size):
            yield pa.Table.from_arrays([cells.from_numbers(columns[x][start : start + size]) for x in names], names)


def _lost_in_csv(data: Episodes) -> list[str]:
    lost = []
    if data.observations.ndim != 2:
        lost.append(f"the observations' shape {list(data.observations.shape[1:])}, as each is read back flat")
    if data.num_actions is None and not (data.actions % 1).any():
        lost.append("that the actions are continuous, so read it with --action_type=continuous")
    if data.num_actions is not None and len(np.unique(data.actions)) < data.num_actions:
        lost.append(f"the actions that were never taken, so read it with --num_actions={data.num_actions}")
    if data.durations is not None:
        lost.append("the role of the durations, so read it with --columns=duration=duration")
    if data.clusters is not None:
        lost.append("the role of the clusters, so read it with --columns=cluster=cluster")
    if any(problem.lasts for problem in data.reading.problems):
        lost.append("the log's problems, which then go unnoticed")
    if data.action_labels is not None:
        lost.append("the actions' labels, only their numbers")
    if data.extras is not None:
        lost.append("the extra columns")
    if data.schema.has_codes:
        lost.append("the names of the observations' categories, and that a column of their positions is no quantity")
    elif data.observation_labels is not None:
        lost.append("the names of the observations' categories, only their columns of 0 and 1")
    return lost
