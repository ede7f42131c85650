"""robomimic's HDF5: a group `data/demo_N` for each episode."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5.access import Hdf5File
from acme_ext.errors import InputError

_Arrays = dict[str, arrays.Stored]

_ROBOSUITE_SUCCESS = 1.0  # robosuite scales a shaped reward so that only a success earns this much.
_READ = re.compile(r"(obs|next_obs)/.+|actions|rewards|dones")
_NOTE = "Read the first success that 'dones' marks in a demonstration as its end, and left out the rows after it."


def has_layout(hdf5: Hdf5File) -> bool:
    """Returns whether a file has a group for each demonstration."""
    return "data" in hdf5 and any(name.startswith("demo_") for name in hdf5.names("data"))


def read(hdf5: Hdf5File) -> Iterator[Shard]:
    """Reads the demonstrations in the order of their numbers."""
    numbers = sorted(int(match[1]) for name in hdf5.names("data") if (match := re.fullmatch(r"demo_(\d+)", name)))
    demonstrations = [_arrays(hdf5, f"data/demo_{number}") for number in numbers]
    success_reward = _success_reward(demonstrations)
    return arrays.gather(shard for found in demonstrations for shard in _shards(hdf5.name, found, success_reward))


def _arrays(hdf5: Hdf5File, group: str) -> _Arrays:
    stored = {path.removeprefix(f"{group}/"): array for path, array in hdf5.arrays(group).items()}
    found = {key: array for key, array in stored.items() if array is not None and _READ.fullmatch(key)}
    if not (found.keys() >= {"actions", "rewards", "dones"} and any(key.startswith("obs/") for key in found)):
        raise InputError(
            f"In {hdf5.name}, {group!r} needs 'obs', 'actions', 'rewards' and 'dones'. "
            "robomimic's dataset_states_to_obs.py adds them to a raw recording."
        )
    if len({array.shape[:1] for array in found.values()}) > 1:
        raise ValueError(f"the arrays of {group!r} differ in length")
    return found


def _outcomes(found: _Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Returns `dones` and the rewards, up to the first row that `dones` marks."""
    dones = found["dones"].whole().reshape(-1) != 0
    rows = int(dones.argmax()) + 1 if dones.any() else len(dones)
    return dones[:rows], found["rewards"].whole().reshape(-1)[:rows]


def _is_marked_early(found: _Arrays) -> bool:
    """A mark before the last row is a success. One on the last row may only say that the recording stopped."""
    return bool(found["dones"].whole().reshape(-1)[:-1].any())


def _success_reward(demonstrations: Sequence[_Arrays]) -> float:
    """Returns the least reward that shows a success."""
    if sure := [_outcomes(found)[1][-1] for found in demonstrations if _is_marked_early(found)]:
        return min(sure)
    is_shaped = any(_outcomes(found)[1][:-1].any() for found in demonstrations)
    return _ROBOSUITE_SUCCESS if is_shaped else float(np.finfo(float).tiny)


def _shards(name: str, found: _Arrays, success_reward: float) -> Iterator[Shard]:
    dones, rewards = _outcomes(found)
    rows = len(dones)
    succeeded = bool(dones.any() and rewards[-1] >= success_reward)
    columns = {key: array for key, array in found.items() if key != "dones"}
    columns["episode_start"] = arrays.flags(rows, [0])
    columns["terminated"] = arrays.flags(rows, [rows - 1] if succeeded else [])
    columns["truncated"] = arrays.flags(rows, [] if succeeded else [rows - 1])
    for start, stop in arrays.spans(name, rows, columns.values()):
        table = arrays.as_table(name, {key: array.read(start, stop) for key, array in columns.items()})
        yield Shard(name, table, notes=(_NOTE,), options={"action_type": "continuous"})
