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

import numpy as np
import tqdm

from acme_ext.ope import diagnostics, export, fitting
from acme_ext.ope.assessment import Assessment, Estimator, assess
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.logging_policy import LoggingPolicy
from acme_ext.ope.problem import Problem
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target
from acme_ext.saving import Snapshotter
from acme_ext.workflows.metrics import MetricsLogger
from acme_ext.workflows.progress import progress_bar
from acme_ext.workflows.report import Estimate, PolicyReport, Report, SelfCheck
from acme_ext.workflows.threads import Workers


@dataclasses.dataclass
class Evaluation:
    """One question about one log. A policy's value and interval do not depend on which others are asked about."""

    question: Question
    estimator: Estimator
    warm_start: bool
    steps: int | None
    seed: int
    folder: Path | None
    progress: bool

    def run(self, targets: Mapping[str, Target | None]) -> Report:
        """Answers for each target. None stands for the logging policy, which is briefly fitted in any case."""
        question, log = self.question, self.question.log
        self._metrics = None if self.folder is None else MetricsLogger(self.folder / "metrics.csv")
        self._workers = Workers()
        with progress_bar("evaluating", len(targets) + 0.25, self.progress) as self._bar:
            model = LoggingPolicy(log, self.seed)
            self._propensities, logged = Propensities.of(log, model), Target.logged(log, model, self.seed)
            asked: dict[str | None, Target] = {name: target or logged for name, target in targets.items()}
            baseline_name = next((name for name, target in asked.items() if target is logged), None)
            asked[baseline_name] = logged
            jobs = [functools.partial(self._assess, name, target) for name, target in asked.items()]
            results = dict(zip(asked, self._workers.run(jobs), strict=True))

        baseline, solution = results[baseline_name]
        observed, gap = diagnostics.self_check(question, solution)
        failed = diagnostics.self_check_failed(question, observed, gap)
        return Report(
            discount=question.discount,
            horizon=question.horizon,
            estimator=self.estimator,
            policies=tuple(
                self._describe(name, results[name][0], None if target is None else baseline, failed)
                for name, target in targets.items()
            ),
            baseline=self._feasible(baseline.answer),
            self_check=SelfCheck(observed, observed - gap.value),
        )

    def _assess(self, name: str | None, target: Target) -> tuple[Assessment, Solution]:
        """Fits and assesses a policy. One with no name is only the baseline."""
        problem = Problem(self.question, target, self._propensities.affinity(target))
        wants_dfiv = self.estimator in ("auto", "all", "dfiv") and name is not None
        fits = {}
        if self.estimator != "dfiv" or self.warm_start or name is None:
            fits["fqe"] = fitting.fit_fqe(problem, self._plan(name, target, "fqe", 0.25 if name is None else 0.85))
        if wants_dfiv:
            plan = self._plan(name, target, "dfiv", 0.15 if fits else 1)
            fits["dfiv"] = fitting.fit_dfiv(problem, plan, fits["fqe"] if self.warm_start else None)

        if self.folder is not None and name is not None:
            modules = export.snapshots(self.question, fits.get(self.estimator) or fits["fqe"], fits.get("dfiv"))
            by_path = {f"{_folder_name(name)}/{part}": module for part, module in modules.items()}
            Snapshotter(by_path, directory=self.folder).save(force=True)
        solutions = {method: fit.solutions for method, fit in fits.items()}
        found = assess(self.question, target, self._propensities, solutions, "auto" if name is None else self.estimator)
        converged, steps = all(fit.converged for fit in fits.values()), max(fit.steps for fit in fits.values())
        if moving := diagnostics.not_converged(converged, steps):
            found = dataclasses.replace(found, caveats=(*found.caveats, moving))
        return found, Solution.mean(next(iter(solutions.values())))

    def _describe(
        self, name: str, found: Assessment, baseline: Assessment | None, failed: diagnostics.Caveat | None
    ) -> PolicyReport:
        answer = self._feasible(found.answer)
        inherited = [
            diagnostics.Caveat(caveat.code, f"For the logging policy, with which this is compared: {caveat.message}")
            for caveat in (baseline.grave_caveats if baseline and not found.grave_caveats else [])
        ]
        return PolicyReport(
            name=name,
            value=answer.value,
            interval=answer.interval,
            decision=None if baseline is None else found.decide(self.question, baseline),
            difference=None if baseline is None else _estimate(found.answer - baseline.answer),
            warnings=(*found.caveats, *inherited, *filter(None, [failed])),
            estimator=found.chosen,
            reason=found.reason,
            estimates={method: _estimate(each) for method, each in found.estimates.items()},
            coverage=found.coverage,
        )

    def _feasible(self, measurement: Measurement) -> Estimate:
        """Keeps to what the rewards allow. A value far beyond that says only that the truth could be anywhere in it."""
        bounds = self.question.value_range
        lost = diagnostics.out_of_range(self.question, measurement) and np.isfinite(bounds).all()
        value, low, high = np.clip([measurement.value, *(bounds if lost else measurement.interval())], *bounds).tolist()
        return Estimate(value, (low - self.question.rounding, high + self.question.rounding))

    def _plan(self, name: str | None, target: Target, method: str, share: float) -> fitting.Plan:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        labels = {"policy": name or "(baseline)", "estimator": method}
        return fitting.Plan(
            seed=self.seed,
            steps=self.steps if name is not None else None,
            brief=name is None,
            directory=self.folder,
            name=f"{_folder_name(labels['policy'])}/{method}-{target.fingerprint()}",
            watcher=_Watcher(labels, self._metrics, self._bar, share, self._workers),
        )


def _estimate(measurement: Measurement) -> Estimate:
    return Estimate(float(measurement.value), measurement.interval())


class _Watcher(fitting.Watcher):
    """Writes one fit's curve, and moves its share of the progress bar."""

    def __init__(
        self, labels: dict[str, Any], metrics: MetricsLogger | None, bar: tqdm.tqdm, share: float, workers: Workers
    ) -> None:
        self._labels, self._metrics, self._bar, self._workers = labels, metrics, bar, workers
        self._share, self._shown = share, 0.0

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
        self._bar.update(min(step * self._share, self._bar.total - self._bar.n))


def _folder_name(name: str) -> str:
    """Returns the name if it is safe as a folder on any system, or else a safe one that no other name gets."""
    safe = re.sub(r"[^\w.=+-]", "_", name).strip(".")[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
