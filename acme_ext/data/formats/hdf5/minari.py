"""Minari's datasets, stored as HDF5, Arrow or Parquet.

Minari's own reader builds the environment that a dataset names when a space is missing from its metadata, and that
imports any module the file asks for. So the files are read directly, and `env_spec` is never looked at.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats import feather, parquet
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.arrays import Stored
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5 import access, jpeg
from acme_ext.data.formats.hdf5.access import Hdf5File
from acme_ext.data.notes import listing
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

_HDF5 = "main_data.hdf5"
_METADATA = "metadata.json"
_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
_SPACES = {"observations": "observation_space", "actions": "action_space"}
_SCALARS = ("rewards", "terminations", "truncations")

_Arrays = dict[str, Stored]
"""One episode's arrays, by paths such as `observations/arm/0`. Observations have one row more than the others."""

_Spaces = dict[str, dict[str, Any]]
"""The description of each space that is not a dict or tuple, by the path of its array."""


def in_store(location: str) -> str:
    """Returns the folder of a data set's id, such as `minari:mujoco/hopper/medium-v0`, and any other path as it is.

    Without its prefix, an id counts if it is in Minari's local store and is no path. Nothing is downloaded.
    """
    name = location.removeprefix("minari:")
    store = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
    if os.path.exists(location) or not (name != location or _ID.fullmatch(name)):
        return location
    if _ID.fullmatch(name) and matches_folder(store / name / "data"):
        return str(store / name / "data")
    if name == location:
        return location
    raise InputError(f"Minari's store, {store}, has no data set {name!r}. Get it with: minari download {name}")


def matches_folder(folder: Path) -> bool:
    """Returns whether this is a dataset's `data` folder."""
    first = folder / "0"
    has_episodes = os.path.isfile(folder / _HDF5) or (os.path.isfile(first / _METADATA) and any(first.glob("part-*")))
    return has_episodes and os.path.isfile(folder / _METADATA)


def read_folder(folder: Path) -> Iterator[Shard]:
    """Reads a dataset's `data` folder."""
    if (folder / _HDF5).is_file():
        with access.open_file(file := File(folder / _HDF5)) as hdf5:
            yield from read_hdf5(hdf5, file)
        return
    metadata = _read_metadata(folder)
    with explaining(str(folder), "Minari", cells.CellError):
        spaces = _spaces(str(folder), metadata)
        numbers = _numbers((path.name for path in folder.iterdir()), "", metadata)
        episodes = ((number, _arrow_episode(folder / str(number), spaces)) for number in numbers)
        yield from _shards(str(folder), episodes, spaces)


def has_layout(hdf5: Hdf5File) -> bool:
    """Returns whether a file has a group for each episode."""
    return "episode_0" in hdf5


def read_hdf5(hdf5: Hdf5File, file: File) -> Iterator[Shard]:
    """Reads `main_data.hdf5`. Its metadata lies beside it or, before Minari 0.5, in its attributes."""
    if file.member is None and file.path.name == _HDF5 and file.path.with_name(_METADATA).is_file():
        metadata = _read_metadata(file.path.parent)
    else:
        metadata = hdf5.attributes(*_SPACES.values())
    numbers = _numbers(hdf5.root, "episode_", metadata)
    episodes = ((number, _hdf5_episode(hdf5, number)) for number in numbers)
    return _shards(hdf5.name, episodes, _spaces(hdf5.name, metadata))


def _read_metadata(folder: Path) -> dict[str, Any]:
    file = File(folder / _METADATA)
    limits.check_record(file.name, file.size)
    with explaining(file.name, "Minari's metadata"):
        return dict(json.loads(file.read()))


def _numbers(names: Iterable[str], prefix: str, metadata: Mapping[str, Any]) -> list[int]:
    """Returns the numbers of the episodes, in order."""
    numbers = sorted(int(match[1]) for name in names if (match := re.fullmatch(rf"{prefix}(\d+)", name)))
    if len(numbers) < metadata.get("total_episodes", 0):
        raise ValueError(f"it holds {len(numbers)} of its {metadata['total_episodes']} episodes")
    return numbers


def _spaces(name: str, metadata: Mapping[str, Any]) -> _Spaces:
    def leaves(path: str, space: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        limits.check_nesting(name, path.count("/"))
        if space["type"] not in ("Dict", "Tuple"):
            yield path, space
            return
        parts = space["subspaces"]
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from leaves(f"{path}/{key}", part)

    described = (leaves(path, json.loads(metadata[key])) for path, key in _SPACES.items() if key in metadata)
    return dict(itertools.chain.from_iterable(described))


def _hdf5_episode(hdf5: Hdf5File, number: int) -> _Arrays:
    found = {}
    prefix = f"episode_{number}/"
    for key in (*_SPACES, *_SCALARS):
        for path, array in hdf5.arrays(prefix + key).items():
            if array is None or not array.shape:
                raise ValueError(f"{path!r} is not an array with a row for each step")
            found[path.removeprefix(prefix).replace("/_index_", "/")] = jpeg.decoded(hdf5.name, path, array)
    return found


def _arrow_episode(folder: Path, spaces: _Spaces) -> _Arrays:
    """Reads an episode's table, whose last row holds the final observation and padding."""
    parts = []
    for path in sorted(folder.glob("part-*"), key=lambda path: (len(path.name), path.name)):
        file = File(path)
        parts += [shard.rows for shard in (parquet if parquet.matches(file) else feather).read(file)]
    table = pa.concat_tables(parts).select([*_SPACES, *_SCALARS])

    def leaves(path: str, column: pa.Array) -> Iterator[tuple[str, Stored]]:
        limits.check_nesting(str(folder), path.count("/"))
        if pa.types.is_struct(column.type):
            for field, part in zip(column.type, column.flatten(), strict=True):
                yield from leaves(f"{path}/{field.name}", part)
        elif pa.types.is_binary(column.type) or cells.is_text(column.type):
            yield path, jpeg.decoded(str(folder), path, Stored.of(np.array(column.to_pylist(), object)))
        else:
            values = cells.numbers(column)  # Each row is flat.
            shape = spaces.get(path, {}).get("shape", values.shape[1:])
            yield path, Stored.of(values.reshape(len(values), *shape))

    columns = {key: cells.plain(table[key] if key == "observations" else table[key][:-1]) for key in table.column_names}
    return {path: array for key, column in columns.items() for path, array in leaves(key, column)}


def _shards(name: str, episodes: Iterable[tuple[int, _Arrays]], spaces: _Spaces) -> Iterator[Shard]:
    return arrays.gather(shard for number, found in episodes for shard in _episode(name, number, found, spaces))


def _episode(name: str, number: int, found: _Arrays, spaces: _Spaces) -> Iterator[Shard]:
    rows = found["rewards"].shape[0]
    observed = [path for path in found if path.startswith("observations")]
    for path, array in found.items():
        if array.shape[0] != rows + (path in observed):
            raise ValueError(f"episode {number} has {rows} rewards, but {array.shape[0]} rows of {path!r}")
    notes = []
    if texts := [path for path in observed if "/" in path and found[path].dtype.kind == "O"]:
        notes.append(f"Left the text in {listing(texts)} out of the observation.")
        found = {path: array for path, array in found.items() if path not in texts}
    acted = [path for path in {**spaces, **found} if path.startswith("actions/")]  # In the order of the space.
    if acted:
        found = _join_actions(name, found, acted)
        notes.append(f"Each action is {listing(acted)}, flattened and in that order.")
    found["episode_start"] = arrays.flags(rows, [0])
    options = {"action_type": "continuous"} if acted else _options(spaces.get("actions", {}))
    for start, stop in arrays.spans(name, rows, found.values()):
        columns = {}
        for path, array in found.items():
            if path in observed:
                states = array.read(start, stop + 1)
                columns[path], columns[f"next_{path}"] = states[:-1], states[1:]
            else:
                columns[path] = array.read(start, stop)
        yield Shard(name, arrays.as_table(name, columns), notes=tuple(notes), options=options)


def _join_actions(name: str, found: _Arrays, paths: list[str]) -> _Arrays:
    """Lays the parts of a dict or tuple action side by side."""
    parts = [found[path] for path in paths]
    if choices := [path for path in paths if found[path].dtype.kind != "f"]:
        raise InputError(
            f"In {name}, the action has several parts, and {listing(choices)} is not continuous. An action is one "
            "discrete choice or a vector of amounts: combine the parts, and save the log again."
        )

    def rows(start: int, stop: int) -> np.ndarray:
        return np.hstack([part.read(start, stop).reshape(stop - start, -1) for part in parts])

    shape = (parts[0].shape[0], sum(math.prod(part.shape[1:]) for part in parts))
    others = {path: array for path, array in found.items() if path not in paths}
    return others | {"actions": Stored(shape, parts[0].dtype, rows)}


def _options(space: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what an action space settles."""
    if space.get("type") == "Box":
        return {"action_type": "continuous"}
    if space.get("type") == "MultiDiscrete" and math.prod(np.ravel(space["nvec"]).tolist()) <= limits.MOST_ACTIONS:
        starts = np.ravel(space.get("start", 0)) + 0 * np.ravel(space["nvec"])
        choices = [range(start, start + size) for start, size in zip(starts, np.ravel(space["nvec"]), strict=True)]
        return {"action_labels": tuple(itertools.product(*choices))} if len(choices) > 1 else {}
    if space.get("type") != "Discrete":
        return {}
    if not isinstance(space["n"], int) or not 0 < space["n"] < 2**31:
        raise ValueError(f"its action space has {space['n']!r} actions")
    limits.check_actions(count := space["n"])
    start = space.get("start")
    return {"num_actions": count, "action_labels": tuple(range(start, start + count)) if start else None}
