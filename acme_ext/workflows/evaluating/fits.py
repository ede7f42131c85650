"""Fits one policy of an `evaluate` call, and keeps its curves, checkpoints and snapshots in the run folder."""

from __future__ import annotations

import dataclasses
import hashlib
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tqdm

from acme_ext.ope import export, fitting
from acme_ext.ope.fit import Fit, Plan, Watcher
from acme_ext.ope.problem import Problem
from acme_ext.ope.target import Target
from acme_ext.policies import Policy
from acme_ext.saving import Snapshotter
from acme_ext.workflows.evaluating.threads import Workers
from acme_ext.workflows.metrics import MetricsLogger

BASELINE_SHARE = 0.25  # The work of a brief fit, as a share of that for a policy that was asked about.
_WARM_DFIV_SHARE = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """One policy. The logging policy, with no `policy` to run, is a case even if nobody `asked` about it."""

    name: str
    policy: Policy | None
    target: Target
    asked: bool = True


@dataclasses.dataclass
class Fitter:
    """What the fits of one call share. Several threads may call `fit` at once.

    Attributes:
      methods: `fqe`, `dfiv` or both, in that order.
      exported: The method whose Q goes into the snapshot.
      bar: Moves by 1 for each case that was asked about, and by `BASELINE_SHARE` for another.
    """

    methods: Sequence[str]
    exported: str
    warm_start: bool
    steps: int | None
    seed: int
    folder: Path | None
    checkpoint_interval_minutes: float
    bar: tqdm.tqdm
    workers: Workers

    def __post_init__(self) -> None:
        self.metrics = None if self.folder is None else MetricsLogger(self.folder / "metrics.csv")

    def fit(self, case: Case, problem: Problem) -> dict[str, Fit]:
        """Returns each method's fit. A case that nobody asked about gets only a brief FQE."""
        if not case.asked:
            return {"fqe": fitting.fit_fqe(problem, self._plan(case, problem, "fqe", BASELINE_SHARE))}
        fits = {}
        if "fqe" in self.methods:
            fits["fqe"] = fitting.fit_fqe(problem, self._plan(case, problem, "fqe", 1 - _WARM_DFIV_SHARE))
        if "dfiv" in self.methods:
            start = fits["fqe"] if self.warm_start else None
            plan = self._plan(case, problem, "dfiv", _WARM_DFIV_SHARE if fits else 1, after=start.steps if start else 0)
            fits["dfiv"] = fitting.fit_dfiv(problem, plan, start)
        self.workers.stop_if_asked()
        if self.folder is not None:
            modules = export.snapshots(problem.question, fits[self.exported], fits.get("dfiv"))
            by_path = {f"{_folder_name(case.name)}/{part}": module for part, module in modules.items()}
            Snapshotter(by_path, directory=self.folder).save(force=True)
        return fits

    def _plan(self, case: Case, problem: Problem, method: str, share: float, after: int = 0) -> Plan:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        self.workers.stop_if_asked()
        name = f"{method}-{case.target.fingerprint(problem.question.log.step_discounts)}"
        if self.folder is not None:  # The curve of an earlier form of the policy is about to go, so its fit goes too.
            for old in (self.folder / "checkpoints" / _folder_name(case.name)).glob(f"{method}-*"):
                if not old.name.startswith(name):
                    shutil.rmtree(old)
        return Plan(
            seed=self.seed,
            steps=self.steps if case.asked else None,
            brief=not case.asked,
            directory=self.folder,
            name=f"{_folder_name(case.name)}/{name}",
            checkpoint_interval_minutes=self.checkpoint_interval_minutes,
            watcher=_Watcher(self, {"policy": case.name, "estimator": method}, share, after),
        )


class _Watcher(Watcher):
    """Writes one fit's curve, and moves its share of the progress bar.

    A fit that starts from another's features counts its steps on from `after`, where that one ended.
    """

    def __init__(self, fitter: Fitter, labels: dict[str, Any], share: float, after: int) -> None:
        self._metrics, self._bar, self._workers = fitter.metrics, fitter.bar, fitter.workers
        self._labels, self._share, self._after, self._shown = labels, share, after, 0.0

    def start(self, steps: int, finished: bool) -> None:
        reached = self._after + steps
        if self._metrics is not None:
            self._metrics.discard(
                lambda row: self._labels.items() <= row.items() and not self._after < row["steps"] <= reached
            )
        if steps:
            fit = "{estimator} for {policy}".format(**self._labels)
            ending = ", where it had finished" if finished else ""
            self._bar.write(f"Resuming {fit} from step {reached}{ending}.", sys.stderr)

    def record(self, row: Mapping[str, float]) -> None:
        if self._metrics is not None:
            self._metrics.write({**self._labels, **row, "steps": self._after + row["steps"]})

    def advance(self, share: float) -> None:
        self._workers.stop_if_asked()
        step, self._shown = max(0.0, share - self._shown), max(share, self._shown)
        self._bar.update(min(step * self._share, self._bar.total - self._bar.n))


def _folder_name(name: str) -> str:
    """Returns the name if it is safe as a folder on any system, or else a safe one that no other name gets."""
    safe = re.sub(r"[^\w.=+-]", "_", name).strip(".")[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
