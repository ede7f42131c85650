"""Runs the fits of one `evaluate` call side by side, and keeps their curves, checkpoints and snapshots."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm

from acme_ext.errors import InputWarning
from acme_ext.networks import create_variables
from acme_ext.ope import diagnostics, export, fitting
from acme_ext.ope.assessment import Assessment, Estimator, assess
from acme_ext.ope.fit import Fit, Plan, Watcher
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.logging_policy import LoggingPolicy
from acme_ext.ope.problem import Problem
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target
from acme_ext.ope.whole_log import WholeLogValue
from acme_ext.policies import Policy
from acme_ext.saving import Snapshotter
from acme_ext.workflows.metrics import MetricsLogger
from acme_ext.workflows.progress import progress_bar
from acme_ext.workflows.report import Estimate, PolicyReport, Report, SelfCheck
from acme_ext.workflows.threads import Workers

_BASELINE = "(baseline)"
_RUN_DFIV = ("auto", "all", "dfiv")


@dataclasses.dataclass(frozen=True, eq=False)
class _Case:
    """One policy. The logging policy, with no `policy` to run, is a case even if nobody `asked` about it."""

    name: str
    policy: Policy | None
    target: Target
    asked: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class _Fitted:
    case: _Case
    problem: Problem
    fits: dict[str, Fit]


@dataclasses.dataclass
class Evaluation:
    """One question about one log. A policy's value and interval do not depend on which others are asked about."""

    question: Question
    estimator: Estimator
    warm_start: bool
    steps: int | None
    seed: int
    folder: Path | None
    checkpoint_interval_minutes: float
    progress: bool

    def run(self, policies: Mapping[str, Policy], targets: Mapping[str, Target]) -> Report:
        """Answers for each policy. `targets` holds what each but the logging policy does on the question's log."""
        question, log = self.question, self.question.log
        if question.network is not None:
            self._check_network()
        self._metrics = None if self.folder is None else MetricsLogger(self.folder / "metrics.csv")
        self._workers = Workers()
        with progress_bar("evaluating", len(policies) + 0.25, self.progress) as self._bar:
            self._model = LoggingPolicy(log, self.seed)
            self._propensities, logged = Propensities.of(log, self._model), Target.logged(log, self._model, self.seed)
            cases = [
                _Case(name, policy, targets[name]) if name in targets else _Case(name, None, logged)
                for name, policy in policies.items()
            ]
            if len(targets) == len(cases):
                cases.append(_Case(_BASELINE, None, logged, asked=False))
            fitted = self._workers.run([functools.partial(self._fit, case) for case in cases])
        found = dict(zip(cases, map(self._assess, fitted, self._on_whole_log(fitted)), strict=True))

        own = next(each for each in fitted if each.case.policy is None)
        baseline = found[own.case]
        observed, gap = diagnostics.self_check(question, Solution.mean(next(iter(own.fits.values())).solutions))
        failed = diagnostics.self_check_failed(question, observed, gap)
        return Report(
            discount=question.discount,
            horizon=question.horizon,
            estimator=self.estimator,
            policies=tuple(
                self._describe(case.name, found[case], None if case.policy is None else baseline, failed)
                for case in cases
                if case.asked
            ),
            baseline=self._feasible(baseline.answer),
            self_check=SelfCheck(observed, observed - gap.value),
            sampled_episodes=None if question.stream is None else log.num_episodes,
        )

    def _check_network(self) -> None:
        """Builds the described layers once, so that a fault in them is reported before any fitting."""
        data, features = self.question.data, fitting.new_features(self.question, self.seed)
        create_variables(features, [data.observation_spec, data.action_spec])
        if fitting.has_modes(features) and not self.warm_start and self.estimator in _RUN_DFIV:
            message = "Dropout and batch norm in network have no effect on DFIV without a warm start. Leave that on."
            warnings.warn(message, InputWarning, stacklevel=4)

    def _fit(self, case: _Case) -> _Fitted:
        problem, fits = Problem(self.question, case.target, self._propensities.affinity(case.target)), {}
        if self.estimator != "dfiv" or self.warm_start or not case.asked:
            fits["fqe"] = fitting.fit_fqe(problem, self._plan(case, "fqe", 0.85 if case.asked else 0.25))
        if self.estimator in _RUN_DFIV and case.asked:
            plan = self._plan(case, "dfiv", 0.15 if fits else 1)
            fits["dfiv"] = fitting.fit_dfiv(problem, plan, fits["fqe"] if self.warm_start else None)
        self._workers.stop_if_asked()
        if self.folder is not None and case.asked:
            modules = export.snapshots(self.question, fits.get(self.estimator) or fits["fqe"], fits.get("dfiv"))
            by_path = {f"{_folder_name(case.name)}/{part}": module for part, module in modules.items()}
            Snapshotter(by_path, directory=self.folder).save(force=True)
        return _Fitted(case, problem, fits)

    def _on_whole_log(self, fitted: Sequence[_Fitted]) -> list[dict[str, Measurement]]:
        """If the fits saw only a sample, goes through the log once and returns each one's value from all of it."""
        if (stream := self.question.stream) is None:
            return [{} for _ in fitted]
        values = [{method: WholeLogValue(each.problem, fit) for method, fit in each.fits.items()} for each in fitted]
        with progress_bar("reading the whole log", stream.num_transitions, self.progress) as bar:
            for seed, part in enumerate(stream.parts(), start=self.seed + 1):
                question, propensities, jobs = self.question.about(part, seed), Propensities.of(part, self._model), []
                for each, sums in zip(fitted, values, strict=True):
                    if (policy := each.case.policy) is None:
                        target = Target.logged(part, self._model, seed)
                    else:
                        target = Target.run(policy, part, seed, stream.action_spec)
                    problem = Problem(question, target, propensities.affinity(target), like=each.problem)
                    jobs += [functools.partial(value.add, problem) for value in sums.values()]
                self._workers.run(jobs)
                bar.update(part.num_transitions)
        return [{method: value.result() for method, value in sums.items()} for sums in values]

    def _assess(self, fitted: _Fitted, whole_log: Mapping[str, Measurement]) -> Assessment:
        case, fits = fitted.case, fitted.fits
        solutions = {method: fit.solutions for method, fit in fits.items()}
        estimator = self.estimator if case.asked else "auto"
        found = assess(self.question, case.target, self._propensities, solutions, estimator, whole_log)
        converged, steps = all(fit.converged for fit in fits.values()), max(fit.steps for fit in fits.values())
        moving = diagnostics.not_converged(converged, steps)
        return dataclasses.replace(found, caveats=(*found.caveats, moving)) if moving else found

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

    def _plan(self, case: _Case, method: str, share: float) -> Plan:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        self._workers.stop_if_asked()
        labels, name = {"policy": case.name, "estimator": method}, f"{method}-{case.target.fingerprint()}"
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
            watcher=_Watcher(labels, self._metrics, self._bar, share, self._workers),
        )


def _estimate(measurement: Measurement) -> Estimate:
    return Estimate(float(measurement.value), measurement.interval())


class _Watcher(Watcher):
    """Writes one fit's curve, and moves its share of the progress bar."""

    def __init__(
        self, labels: dict[str, Any], metrics: MetricsLogger | None, bar: tqdm.tqdm, share: float, workers: Workers
    ) -> None:
        self._labels, self._metrics, self._bar, self._workers = labels, metrics, bar, workers
        self._share, self._shown = share, 0.0

    def start(self, steps: int, finished: bool) -> None:
        if self._metrics is not None:
            self._metrics.discard(lambda row: self._labels.items() <= row.items() and row["steps"] > steps)
        if steps:
            fit = "{estimator} for {policy}".format(**self._labels)
            self._bar.write(
                f"Resuming {fit} from step {steps}{', where it had finished' if finished else ''}.", sys.stderr
            )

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
