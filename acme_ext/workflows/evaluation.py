"""Runs the fits of one `evaluate` call side by side, and keeps their curves, checkpoints and snapshots."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tqdm

from acme_ext.data import Dataset
from acme_ext.ope import export, fitting
from acme_ext.ope.logging_policy import LoggingPolicy
from acme_ext.ope.problem import Problem
from acme_ext.ope.question import Question
from acme_ext.ope.target import Target
from acme_ext.saving import Snapshotter
from acme_ext.workflows.metrics import MetricsLogger
from acme_ext.workflows.progress import progress_bar
from acme_ext.workflows.report import Caveat, Estimate, PolicyReport, Report
from acme_ext.workflows.threads import Workers


class Evaluation:
    """One question about one log. A policy's answer does not depend on which others are asked about."""

    def __init__(self, log: Dataset, folder: Path | None, *, progress: bool, **options: Any) -> None:
        """Takes the checked options of `evaluate`."""
        self._folder, self._progress = folder, progress
        self._estimator, self._warm_start = options["estimator"], options["warm_start"]
        needs_fqe = self._estimator != "dfiv" or self._warm_start
        self._methods = ["fqe"] * needs_fqe + ["dfiv"] * (self._estimator != "fqe")
        self._session = fitting.Session(seed=options["seed"], steps=options["steps"], directory=folder)
        self._question = Question.ask(log, options["discount"], options["horizon"], options["seed"])
        self._metrics = None if folder is None else MetricsLogger(folder / "metrics.csv")
        self._workers = Workers()

    def run(self, targets: Mapping[str, Target | None]) -> Report:
        """Answers for each target. None stands for the logging policy."""
        question = self._question
        with progress_bar("evaluating", len(targets) * len(self._methods), self._progress) as self._bar:
            model = LoggingPolicy(question.log, self._session.seed)
            jobs = [functools.partial(self._answer, name, target, model) for name, target in targets.items()]
            answers = tuple(self._workers.run(jobs))
        return Report(discount=question.discount, horizon=question.horizon, estimator=self._estimator, policies=answers)

    def _answer(self, name: str, target: Target | None, model: LoggingPolicy) -> PolicyReport:
        log = self._question.log
        target = target or Target.logged(log, model, self._session.seed)
        problem = Problem(self._question, target, target.affinity(log, model))
        session = functools.partial(self._session_for, name, target)
        fits = {}
        if "fqe" in self._methods:
            fits["fqe"] = fitting.fit_fqe(problem, session("fqe"))
        if "dfiv" in self._methods:
            fits["dfiv"] = fitting.fit_dfiv(problem, session("dfiv"), fits["fqe"] if self._warm_start else None)
        chosen = fits["dfiv" if self._estimator == "dfiv" else "fqe"]

        if self._folder is not None:
            modules = export.snapshots(self._question, chosen, fits.get("dfiv"))
            by_path = {f"{_folder_name(name)}/{part}": module for part, module in modules.items()}
            Snapshotter(by_path, directory=self._folder).save(force=True)
        steps = max(fit.steps for fit in fits.values())
        unsettled = Caveat(
            "not_converged", f"The estimate was still moving after {steps} steps. Try --steps={2 * steps}."
        )
        return PolicyReport(
            name=name,
            value=chosen.solution.value,
            warnings=() if all(fit.converged for fit in fits.values()) else (unsettled,),
            estimates={estimator: Estimate(fit.solution.value) for estimator, fit in fits.items()},
        )

    def _session_for(self, name: str, target: Target, estimator: str) -> fitting.Session:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        place = f"{_folder_name(name)}/{estimator}-{target.fingerprint()}"
        watcher = _Watcher({"policy": name, "estimator": estimator}, self._metrics, self._bar, self._workers)
        return dataclasses.replace(self._session, name=place, watcher=watcher)


class _Watcher(fitting.Watcher):
    """Writes one fit's curve, and moves its share of the progress bar."""

    def __init__(self, labels: dict[str, Any], metrics: MetricsLogger | None, bar: tqdm.tqdm, workers: Workers) -> None:
        self._labels, self._metrics, self._bar, self._workers = labels, metrics, bar, workers
        self._shown = 0.0

    def start(self, steps: int) -> None:
        if self._metrics is not None:
            self._metrics.discard(lambda row: self._labels.items() <= row.items() and row["steps"] > steps)
        if steps:
            fit = "{estimator} for {policy}".format(**self._labels)
            self._bar.write(f"Resuming {fit} from step {steps}.", sys.stderr)

    def record(self, row: Mapping[str, float]) -> None:
        if self._metrics is not None:
            self._metrics.write({**self._labels, **row})

    def advance(self, share: float) -> None:
        self._workers.stop_if_asked()
        step, self._shown = max(0.0, share - self._shown), max(share, self._shown)
        self._bar.update(min(step, self._bar.total - self._bar.n))


def _folder_name(name: str) -> str:
    """Returns the name if it is safe as a folder on any system, or else a safe one that no other name gets."""
    safe = re.sub(r"[^\w.=+-]", "_", name).strip(".")[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
