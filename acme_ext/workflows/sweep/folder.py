"""The folder of a sweep: its plan, its lock, and a record of how each trial ended."""

from __future__ import annotations

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from acme_ext._utils import files
from acme_ext.agents import algorithms
from acme_ext.errors import InputError, StorageError
from acme_ext.workflows.sweep.grid import Plan, spell

FORMAT_VERSION = 1

PLAN = "sweep.json"
TRIALS = "trials"
TABLE = "summary.csv"
PLOT = "summary.png"
CURVES = "curves.png"

# In each trial's run folder.
RECORD = "trial.json"
LOG = "output.log"

_MAY_CHANGE = ("checkpoint_interval_minutes", "progress", "tensorboard", "true_values")
_BEACON = ".running-"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a trial ended.

    Attributes:
      options: Those that it ran with.
      inputs: The digest of each file that it read, by path.
      error: Why it failed, or None if it finished.
      bad_input: Whether that was an `InputError`.
      warnings: The message of each `InputWarning`.
      results: Its `results.json`, if it finished and has one.
    """

    options: Mapping[str, Any]
    inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    error: str | None = None
    bad_input: bool = False
    warnings: Sequence[str] = ()
    results: Mapping[str, Any] | None = None

    def write(self, run: Path) -> None:
        files.write_json(run / RECORD, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    @classmethod
    def read(cls, run: Path) -> Outcome | None:
        """Returns the record in a run folder, or None if it is missing or damaged. The trial can then write it anew."""
        try:
            record = files.read_json(run / RECORD)
        except StorageError:
            return None
        if not (isinstance(record, dict) and "format_version" in record):
            return None
        files.check_version(record, FORMAT_VERSION, run / RECORD)
        known = {field.name: record[field.name] for field in dataclasses.fields(cls) if field.name in record}
        return cls(**known) if "options" in known else None


@contextlib.contextmanager
def claim(out: Path, plan: Plan) -> Iterator[Path]:
    """Holds the folder for one sweep, and yields a new file in it, by which a node can tell that it shares the folder.

    Raises:
      InputError: The folder is in use, or holds trials with other options or files that a sweep would replace.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the sweep.")
    if not (out / PLAN).exists() and (
        taken := [name for name in (TRIALS, TABLE, PLOT, CURVES) if (out / name).exists()]
    ):
        raise InputError(f"{out} holds no sweep, and one would overwrite its {taken[0]}. Choose another --out.")
    with contextlib.ExitStack() as stack:
        with files.storage_errors("use the sweep's folder", out):
            out.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(out / ".lock", timeout=0))
            except filelock.Timeout:
                raise InputError(f"Another run is using {out}. Wait for it, or choose another --out.") from None
            if (out / PLAN).exists():
                _check_options(out, plan)
            files.remove_partial_writes(out, nested=False)
            for stale in out.glob(f"{_BEACON}*"):
                stale.unlink(missing_ok=True)
            files.write_json(out / PLAN, {"format_version": FORMAT_VERSION, **dataclasses.asdict(plan)})
            (beacon := out / f"{_BEACON}{uuid.uuid4().hex}").touch()
        stack.callback(beacon.unlink, missing_ok=True)
        yield beacon


def read_plan(out: Path) -> Plan:
    """Returns the plan of the latest sweep in a folder."""
    stored = files.read_json(out / PLAN, format_version=FORMAT_VERSION)
    try:
        return Plan(stored["command"], dict(stored["options"]), dict(stored["grid"]))
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{out / PLAN} is damaged ({error!r}). Restore it, or choose another --out.") from error


def _check_options(out: Path, plan: Plan) -> None:
    """Refuses other shared options once a trial has finished. Until then, each run folder guards its own work."""
    before = read_plan(out)
    old, new = ({"command": each.command, **files.jsonable(each.options)} for each in (before, plan))
    free = {*_MAY_CHANGE, *before.grid, *plan.grid}
    if plan.command == "train":
        defaults = [
            algorithms.find(name).steps
            for name in plan.grid.get("algorithm", [new["algorithm"]] if "algorithm" in new else [])
        ]
        if all(new.get("steps", default) >= old.get("steps", default) for default in defaults):
            free.add("steps")
    changes = [
        f"{name} was {spell(old.get(name, 'not given'))} and is now {spell(new.get(name, 'not given'))}"
        for name in old | new
        if name not in free and old.get(name) != new.get(name)
    ]
    if changes and any((outcome := Outcome.read(run)) and not outcome.error for run in out.glob(f"{TRIALS}/*")):
        raise InputError(
            f"{out} holds a sweep with other options: {'; '.join(changes)}. "
            "Repeat its options to resume it, or choose another --out."
        )
