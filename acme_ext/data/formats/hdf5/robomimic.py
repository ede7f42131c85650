"""robomimic's HDF5: a group `data/demo_N` for each episode."""

from __future__ import annotations

import re
from collections.abc import Iterator

from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5.access import Hdf5File
from acme_ext.errors import InputError

_READ = re.compile(r"(obs|next_obs)/.+|actions|rewards|dones")
_NOTE = "Read the first success that 'dones' marks in a demonstration as its end, and left out the rows after it."


def has_layout(hdf5: Hdf5File) -> bool:
    """Returns whether a file has a group for each demonstration."""
    return "data" in hdf5 and any(name.startswith("demo_") for name in hdf5.names("data"))


def read(hdf5: Hdf5File) -> Iterator[Shard]:
    """Reads the demonstrations in the order of their numbers."""
    numbers = sorted(int(match[1]) for name in hdf5.names("data") if (match := re.fullmatch(r"demo_(\d+)", name)))
    return arrays.gather(shard for number in numbers for shard in _demonstration(hdf5, f"data/demo_{number}"))


def _demonstration(hdf5: Hdf5File, group: str) -> Iterator[Shard]:
    stored = {path.removeprefix(f"{group}/"): array for path, array in hdf5.arrays(group).items()}
    found = {key: array for key, array in stored.items() if array is not None and _READ.fullmatch(key)}
    if not (found.keys() >= {"actions", "rewards", "dones"} and any(key.startswith("obs/") for key in found)):
        raise InputError(
            f"In {hdf5.name}, {group!r} needs 'obs', 'actions', 'rewards' and 'dones'. "
            "robomimic's dataset_states_to_obs.py adds them to a raw recording."
        )
    dones, rewards = found.pop("dones").whole().reshape(-1), found["rewards"].whole().reshape(-1)
    if any(array.shape[:1] != dones.shape for array in found.values()):
        raise ValueError(f"the arrays of {group!r} differ in length")
    rows = int(dones.argmax()) + 1 if dones.any() else len(dones)
    # Some recordings set `dones` on every last row as well. With no reward there, that is no success.
    succeeded = dones.any() and (rows < len(dones) or rewards[-1] != 0)
    found |= {"episode_start": arrays.flags(rows, [0])}
    found |= {"terminated": arrays.flags(rows, [rows - 1] * bool(succeeded))}
    found |= {"truncated": arrays.flags(rows, [rows - 1] * (not succeeded))}
    for start, stop in arrays.spans(hdf5.name, rows, found.values()):
        table = arrays.as_table(hdf5.name, {key: array.read(start, stop) for key, array in found.items()})
        yield Shard(hdf5.name, table, notes=(_NOTE,), options={"action_type": "continuous"})
