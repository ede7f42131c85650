"""The trials that a grid stands for, and their names."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from acme_ext.errors import InputError

Command = Literal["evaluate", "train"]

_KEPT_FROM_TRIALS = {
    "out": "Each gets a folder inside the sweep's own: give --out before the `--`.",
    "actors": "Each is one process: leave it out, or run `acme-ext train` alone.",
    "ray_address": "Give it before the `--`, to run the whole sweep on that cluster.",
}
_LONGEST_NAME = 100


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run.

    Attributes:
      point: Its value of each name in the grid.
      options: All its options, those included, in JSON's types.
    """

    point: Mapping[str, Any]
    options: Mapping[str, Any]

    @property
    def name(self) -> str:
        """The name of its folder, whatever the grid's order. No other point has it, even where case is ignored."""
        pairs = [(name, spell(value)) for name, value in sorted(self.point.items())]
        safe = [(name, re.sub(r"[^a-z0-9_.+-]+", "_", text.lower())[-40:].rstrip(".")) for name, text in pairs]
        readable = ",".join(f"{name}={text}" for name, text in safe)
        if safe == pairs and len(readable) <= _LONGEST_NAME:
            return readable
        return f"{readable[:_LONGEST_NAME]}~{hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:10]}"


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a sweep runs.

    Attributes:
      command: The job of each trial.
      options: The options that all trials share. They bear the names of the command's flags.
      grid: The values to try for each other option, in every combination.
    """

    command: Command
    options: Mapping[str, Any]
    grid: Mapping[str, Sequence[Any]]

    def __post_init__(self) -> None:
        for name, remedy in _KEPT_FROM_TRIALS.items():
            if name in self.options or name in self.grid:
                raise InputError(f"A trial of a sweep takes no --{name}. {remedy}")
        if {self.options.get("replay", "memory"), *self.grid.get("replay", ())} - {"memory", "reverb"}:
            raise InputError("Trials would mix their experience in one replay server. Give replay=memory or reverb.")
        for name, values in self.grid.items():
            if name in self.options:
                raise InputError(f"{name} is both in the grid and in the flags of {self.command}. Give it once.")
            if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
                raise InputError(f"The grid has {name}={spell(repeated[0])} twice. Give each value once.")

    def trials(self) -> list[Trial]:
        """Returns every combination. The last name changes fastest."""
        options, grid = json.loads(json.dumps([self.options, self.grid]))  # As they will read back from a file.
        points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        return [Trial(point, options | point) for point in points]


def spell(value: Any) -> str:
    """Returns a value as a flag would give it."""
    if isinstance(value, Mapping):
        return " ".join(f"{key}={spell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
