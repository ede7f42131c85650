"""d3rlpy's HDF5: arrays for each episode since version 2, and flat arrays before that."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from acme_ext.data import limits
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.arrays import Stored
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5.access import Hdf5File

FLAT_ENDS = "episode_terminals"
"""In the flat layout, the flag of an episode's last row, whether it terminated or was cut."""


def has_layout(hdf5: Hdf5File) -> bool:
    """Returns whether a file has arrays for each episode."""
    return "num_episodes" in hdf5 and "columns" in hdf5


def read(hdf5: Hdf5File) -> Iterator[Shard]:
    """Reads the episodes in order. The parts of a tuple observation get the keys `0`, `1` and so on."""
    episodes = (_episode(hdf5, index) for index in range(hdf5.scalar("num_episodes")))
    return arrays.gather(itertools.chain.from_iterable(episodes))


def flat_options(hdf5: Hdf5File) -> dict[str, Any]:
    """Returns what a file of flat arrays settles, if d3rlpy wrote it."""
    options: dict[str, Any] = {}
    if FLAT_ENDS in hdf5 and "terminals" in hdf5:
        options["columns"] = {"terminated": "terminals", "done": FLAT_ENDS}
    if "discrete_action" in hdf5:
        options["action_type"] = "discrete" if hdf5.scalar("discrete_action") else "continuous"
    return options


def _episode(hdf5: Hdf5File, index: int) -> Iterator[Shard]:
    paths = {key: f"{key}_{index}" for key in ("observations", "actions", "rewards")}
    if f"observations_{index}_0" in hdf5:
        del paths["observations"]
        for part in itertools.takewhile(lambda part: f"observations_{index}_{part}" in hdf5, itertools.count()):
            limits.check_columns(hdf5.name, part)
            paths[f"observations/{part}"] = f"observations_{index}_{part}"
    found = {key: _numbers(hdf5, path) for key, path in paths.items()}
    rows = found["rewards"].shape[0]
    if any(array.shape[0] != rows for array in found.values()):
        raise ValueError(f"the arrays of episode {index} differ in length")
    terminated = bool(hdf5.scalar(f"terminated_{index}"))
    found["episode_start"] = arrays.flags(rows, [0])
    found["terminated"] = arrays.flags(rows, [rows - 1] if terminated else [])
    found["truncated"] = arrays.flags(rows, [] if terminated else [rows - 1])
    for start, stop in arrays.spans(hdf5.name, rows, found.values()):
        yield Shard(hdf5.name, arrays.as_table(hdf5.name, {key: part.read(start, stop) for key, part in found.items()}))


def _numbers(hdf5: Hdf5File, path: str) -> Stored:
    array = hdf5.arrays(path).get(path)
    if array is None or not array.shape or not array.nbytes or array.dtype.kind not in "biuf":
        raise ValueError(f"{path!r} is not an array of numbers")
    return array
