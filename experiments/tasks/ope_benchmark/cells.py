"""Tunes each estimator, and runs it on each log and target. Every such cell has a file, and fails alone."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import threadpoolctl

from acme_ext import ope
from acme_ext._utils import files
from acme_ext.errors import InputError
from tasks.ope_benchmark import catalogue
from tasks.ope_benchmark.problems import TUNING, Problem

CONTROL = "random_features"


@dataclasses.dataclass(frozen=True)
class Entry:
    """An estimator as the benchmark runs it.

    Attributes:
      name: That of its row.
      spec: What `--estimator` would take.
      grid: The values to try for each setting.
      version: Changes with all that does, so that its cells are then run again.
    """

    name: str
    spec: str
    grid: Mapping[str, Sequence[Any]]
    version: str

    @classmethod
    def of(cls, spec: str, grids: Mapping[str, Any] | None, tuning_noise: float | None) -> Entry:
        """Takes the grids that replace the estimators' own, by name, or None to tune nothing."""
        estimator = ope.find("drl" if spec == "auto" else spec)
        name = "auto" if spec == "auto" else estimator.name
        grid = {} if grids is None else dict(grids.get(name, estimator.grid))
        if not all(isinstance(values, list | tuple) and values for values in grid.values()):
            raise InputError(f"The grid of {name} is {grid}. Give a list of values for each setting.")
        for setting, values in grid.items():
            for value in values:
                estimator.with_settings(**{setting: value})  # So that a fault in it shows before any training.
        parts = repr([catalogue.digest(spec), spec, estimator.get_settings(), grid, tuning_noise if grid else None])
        return cls(name, "drl" if spec == "auto" else spec, grid, hashlib.sha256(parts.encode()).hexdigest()[:12])


@dataclasses.dataclass(frozen=True)
class Column:
    """A task at one noise, with one kind of log. Estimators are tuned at `tuning_noise`, on a log of its own."""

    problem: Problem
    noise: float
    kind: str
    tuning_noise: float

    def tune(self, entries: Sequence[Entry]) -> None:
        """Chooses each one's settings by their held-out loss for the first target."""
        task = functools.cache(lambda: self._task(self.tuning_noise, TUNING, self.problem.targets[0]))
        for entry in entries:
            if entry.grid:
                _keep(self._tuning_path(entry), entry, functools.partial(_tuned, entry, task))

    def estimate(self, seed: int, entries: Sequence[Entry]) -> None:
        """Fills the cells of one log."""
        self.problem.log(self.noise, self.kind, seed)  # A fault in the task is no estimator's failure.
        for target in self.problem.targets:
            self._estimate(seed, target, entries)

    def _estimate(self, seed: int, target: str, entries: Sequence[Entry]) -> None:
        """Runs them on one task, so that they share their nuisances."""
        problem, truth = self.problem, self.problem.truth(self.noise, target)
        task = functools.cache(lambda: self._task(self.noise, seed, target))
        known = {"task": problem.folder.name, "noise": self.noise, "log": self.kind, "seed": seed, "target": target}
        known |= {"truth": truth["value"], "truth_low": truth["interval"][0], "truth_high": truth["interval"][1]}
        known |= {"scale": problem.scale()}
        for entry in entries:
            path = problem.place(self.noise, self.kind, seed) / "cells" / target / f"{entry.name}.json"
            _keep(path, entry, functools.partial(self._answer, entry, task), known)

    def _answer(self, entry: Entry, task: Callable[[], ope.EvaluationTask]) -> dict[str, Any]:
        tuning = json.loads(self._tuning_path(entry).read_text()) if entry.grid else {"settings": {}}
        if "failure" in tuning:
            return {"failure": f"In tuning, {tuning['failure']}"}
        estimator = ope.find(entry.spec).with_settings(**tuning["settings"])
        if reason := estimator.unsuited(task()):
            return {"refusal": f"Unsuited: {reason}"}
        start = time.monotonic()
        found = estimator.estimate(task())
        if not math.isfinite(found.value):
            raise ArithmeticError(f"the value is {found.value}")
        low, high = found.interval()
        answer = {"value": found.value, "low": low, "high": high, "seconds": time.monotonic() - start}
        return answer | {"settings": json.dumps(estimator.get_settings(), default=str)}

    def _task(self, noise: float, seed: int, target: str) -> ope.EvaluationTask:
        log, policy = self.problem.log(noise, self.kind, seed), self.problem.policy(target)
        return ope.EvaluationTask.create(log, policy, discount=self.problem.task.discount, seed=max(seed, 0))

    def _tuning_path(self, entry: Entry) -> Path:
        return self.problem.place(self.tuning_noise, self.kind, TUNING) / f"{entry.name}.json"


def read(folder: Path, entries: Sequence[Entry]) -> pd.DataFrame:
    """Returns every cell in the folder, earlier commands' too, that is of its estimator's latest version."""
    path = folder / "versions.json"
    latest = (json.loads(path.read_text()) if path.exists() else {}) | {entry.name: entry.version for entry in entries}
    files.write_json(path, latest)
    cells = pd.DataFrame(json.loads(each.read_text()) for each in folder.glob("*/noise=*/*/seed=*/cells/*/*.json"))
    cells = cells[cells.version == cells.estimator.map(latest)]
    columns = "task noise log seed target estimator truth truth_low truth_high scale value low high seconds settings"
    cells = cells.reindex(columns=[*columns.split(), "refusal", "failure"])
    cells["error"] = abs(cells.value - cells.truth) / cells.scale
    misses = (cells.low > cells.truth_high) | (cells.high < cells.truth_low)
    cells["covers"] = (~misses).where(cells.value.notna())
    return cells.sort_values(["log", "task", "noise", "seed", "target", "estimator"], ignore_index=True)


def _tuned(entry: Entry, task: Callable[[], ope.EvaluationTask]) -> dict[str, Any]:
    if ope.find(entry.spec).unsuited(task()):
        return {"settings": {}}
    tuning = ope.tune(task(), entry.spec, entry.grid)
    return {"settings": tuning.settings, "trials": tuning.trials}


def _keep(path: Path, entry: Entry, find: Callable[[], dict[str, Any]], known: Mapping[str, Any] | None = None) -> None:
    """Writes what is found, unless the file has it. A failure is written too, and the next command retries it."""
    if path.exists() and (kept := json.loads(path.read_text()))["version"] == entry.version and "failure" not in kept:
        return
    try:
        with threadpoolctl.threadpool_limits(1, "blas"):
            found = find()
    except Exception as error:
        found = {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        print(f"{entry.name} failed, for {path}. {found['failure']}", file=sys.stderr)
    files.write_json(path, {**(known or {}), "estimator": entry.name, "version": entry.version, **found})
