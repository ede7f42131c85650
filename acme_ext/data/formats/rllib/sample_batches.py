"""RLlib's logs: JSON with a batch of columns on each line, and tables with a step or a batch in each row."""

from __future__ import annotations

import base64
import collections
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import File, unpacking
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.rllib import pickled
from acme_ext.data.notes import Notes, listing
from acme_ext.data.parsing.roles.names import role_of
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

_PACKED = "BCJNG"  # How an LZ4 frame starts, in base64.
_SIGNS = re.compile(rb'"type":\s*"(Sample|MultiAgent)Batch"|"eps_id":\s*\[|"(new_)?obs":\s*"' + _PACKED.encode())
_UNITS = (
    "RLlib logs continuous actions before it clips them to -1 to 1 and scales that to the environment's bounds, unless "
    "normalize_actions was off. A policy must return those units, and one trained here does."
)
_AGENTS = ("agent_index", "agent_id")
_ALSO_READ = (*_AGENTS, "module_id")


def matches(file: File) -> bool:
    """Returns whether the first line is a batch, or a step with packed observations."""
    line = file.head.lstrip().partition(b"\n")[0]
    return line.startswith(b"{") and bool(_SIGNS.search(line))


def read(file: File) -> Iterator[Shard]:
    """Reads a JSON file a line at a time. Rows are steps, counted from the start of the file."""
    return map(_settle, arrays.gather(_lines(file)))


def has_columns(names: Collection[str]) -> bool:
    """Returns whether a table has RLlib's names."""
    return all(name in names for name in ("eps_id", "obs", "actions", "rewards"))


def from_table(shard: Shard) -> Iterator[Shard]:
    """Unpacks the rows of a Parquet file."""
    rows = shard.rows
    with explaining(shard.name, "an RLlib log"):
        if pa.types.is_nested(rows["eps_id"].type):
            batches = (_batch(shard.name, batch) for batch in rows.to_pylist())
            yield from (_settle(part) for part in arrays.gather(batches))
            return
        for index, name in enumerate(rows.column_names):
            column = rows.column(index)
            if role_of(name) and cells.is_text(column.type) and _is_packed(column[0].as_py()):
                rows = rows.set_column(index, name, _column(shard.name, column.to_pylist()))
        yield _settle(dataclasses.replace(shard, rows=rows))


def refuse_episodes(shard: Shard) -> None:
    """Explains a file of whole episode objects, which RLlib writes by default."""
    if shard.rows.column_names == ["item"]:
        raise InputError(
            f"{shard.name} holds RLlib's own episode objects, which only RLlib can rebuild. Record the log as columns "
            "with config.offline_data(output_write_episodes=False)."
        )


def without_repeats(paths: list[Path], read: Callable[[File], Iterable[Shard]], notes: Notes) -> list[Path]:
    """Leaves out each recording that a later one begins with.

    Unless `output_max_rows_per_file` is set, a worker writes all its rows so far each time, to a new `run-` folder.
    """
    if len(paths) < 2 or not paths[0].is_file() or b"eps_id" not in _edges(paths[0]):
        return paths
    recordings: dict[Path, list[Path]] = collections.defaultdict(list)
    for path in paths:
        recordings[path.parent if re.fullmatch(r"run-\d+-\d+", path.parent.name) else path].append(path)
    longest: dict[Any, tuple[Path, list[Any]]] = {}
    repeated = []
    for name, files in recordings.items():
        tables = [x.rows for file in files for x in read(File(file)) if has_columns(x.rows.column_names)]
        steps = [
            pair
            for rows in tables
            for pair in zip(rows["eps_id"].to_pylist(), rows["rewards"].to_pylist(), strict=True)
        ]
        if not steps:
            continue
        start = repr(tables[0].slice(0, 1).to_pylist())
        shorter, longest[start] = sorted([longest.get(start, (name, [])), (name, steps)], key=lambda x: len(x[1]))
        is_telling = len({episode for episode, _ in longest[start][1]}) > 1  # One episode may well repeat itself.
        if shorter[1] and is_telling and shorter[1] == longest[start][1][: len(shorter[1])]:
            repeated.append(shorter[0])
    if repeated:
        notes.add(f"Left out RLlib's recordings that a later one repeats: {listing((x.name for x in repeated), 3)}.")
    return [path for name, files in recordings.items() if name not in repeated for path in files]


def _edges(path: Path) -> bytes:
    """Returns where a file names its columns: JSON at its start, and Parquet at its end."""
    with unpacking(str(path)), path.open("rb") as stream:
        start = stream.read(1 << 16)
        stream.seek(max(0, path.stat().st_size - (1 << 16)))
        return start + stream.read()


def _lines(file: File) -> Iterator[Shard]:
    policies: dict[str, None] = {}
    with file.open() as stream:
        for number, line in enumerate(iter(functools.partial(stream.readline, limits.LONGEST_RECORD + 1), b""), 1):
            limits.check_record(file.name, len(line))
            if line.isspace():
                continue
            with explaining(place := f"Line {number} of {file.name}", "an RLlib batch"):
                batch = dict(json.loads(line))
                if batch.get("type") == "MultiAgentBatch":
                    policies |= dict.fromkeys(batches := dict(batch["policy_batches"]))
                    _check_one_policy(file.name, policies)
                    if not batches:
                        continue
                    batch = dict(*batches.values())
                shard = _batch(place, batch)
            yield dataclasses.replace(shard, name=file.name)


def _batch(name: str, batch: Mapping[str, Any]) -> Shard:
    """Returns the columns that matter. The others, such as `infos`, come and go from one batch to the next."""
    kept = {key: value for key, value in batch.items() if _is_read(key) and value is not None}
    if isinstance(batch["rewards"], int | float):  # One step.
        kept = {key: [value] for key, value in kept.items()}
    columns = {key: _column(name, value) for key, value in kept.items()}
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError(f"its columns differ in length: { ({key: len(column) for key, column in columns.items()}) }")
    others = [key for key in batch if not _is_read(key) and key != "type"]
    notes = (f"Skipped RLlib's columns {listing(others)}.",) if others else ()
    return Shard(name, pa.Table.from_arrays(list(columns.values()), list(columns)), notes=notes)


@functools.lru_cache(maxsize=1024)
def _is_read(key: str) -> bool:
    return key in _ALSO_READ or arrays.is_needed(key)


def _is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_PACKED)


def _column(name: str, values: Any, depth: int = 0) -> pa.Array:
    """Converts a packed array, a list with a value a step, or a dict of those."""
    limits.check_nesting(name, depth)
    if _is_packed(values):
        values = _unpack(name, values)
    elif isinstance(values, list) and values and _is_packed(values[0]):
        values = np.stack([_unpack(name, value) for value in values])
    elif isinstance(values, list) and values and all(isinstance(value, dict) for value in values):
        values = {key: [value[key] for value in values] for key in values[0]}
    if isinstance(values, dict):
        return pa.StructArray.from_arrays([_column(name, part, depth + 1) for part in values.values()], list(values))
    array = np.asarray(values, object if isinstance(values, list) and str in map(type, values) else None)
    if not array.ndim or (len(array) and not array.size):
        raise ValueError("a column does not have a value for each step")
    return arrays.as_column(array)


def _unpack(name: str, text: str) -> np.ndarray:
    """Decodes base64 of LZ4 of a pickle."""
    decompressor = lz4.frame.LZ4FrameDecompressor()  # Unlike `decompress`, it allocates nothing on the frame's word.
    content = decompressor.decompress(base64.b64decode(text))
    if not decompressor.eof:
        raise ValueError("a packed array is cut short")
    try:
        return pickled.read_array(content)
    except pickled.NotAnArrayError:
        raise InputError(
            f"{name} holds a pickle that is not one plain array of numbers, and nothing is ever unpickled. "
            "Have RLlib write the log with output_compress_columns=[]."
        ) from None


def _check_one_policy(name: str, policies: Collection[str]) -> None:
    if len(policies) > 1:
        raise InputError(
            f"{name} holds the steps of several policies: {listing(policies)}. Write each one's to a log of its own."
        )


def _settle(shard: Shard) -> Shard:
    """Says what the columns mean where their names do not."""
    rows = shard.rows
    names = shard.rows.column_names
    if "module_id" in names and cells.is_text(rows["module_id"].type):
        _check_one_policy(shard.name, pc.unique(rows["module_id"].drop_null()).to_pylist())
    # Agents that share a policy also share an episode's id, but each has a trajectory of its own.
    agents = [name for name in _AGENTS if name in names and not rows[name].null_count]
    columns = {"episode": ["eps_id", agents[0]]} if agents and "eps_id" in names else {}
    if "action_logp" in names and rows["action_logp"].null_count:
        columns["action_log_prob"] = []
    kind = rows["actions"].type if "actions" in names else pa.null()
    are_continuous = pa.types.is_floating(getattr(kind, "value_type", kind))
    return dataclasses.replace(shard, options={"columns": columns}, warnings=(_UNITS,) * are_continuous)
