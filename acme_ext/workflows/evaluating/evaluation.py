"""The steps of one `evaluate` call: fit the policies side by side, go through the whole log, and assess each."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from acme_ext.errors import InputWarning
from acme_ext.networks import create_variables
from acme_ext.ope import diagnostics, fitting
from acme_ext.ope.assessment import Assessment, Estimator, assess
from acme_ext.ope.diagnostics import Caveat
from acme_ext.ope.fit import Fit
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.logging_policy import LoggingPolicy
from acme_ext.ope.problem import Problem
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.target import Target
from acme_ext.ope.whole_log import WholeLogValue
from acme_ext.policies import Policy
from acme_ext.workflows.evaluating import answers
from acme_ext.workflows.evaluating.fits import BASELINE_SHARE, Case, Fitter
from acme_ext.workflows.evaluating.threads import Workers
from acme_ext.workflows.progress import progress_bar
from acme_ext.workflows.report import Report, SelfCheck

_BASELINE = "(baseline)"


@dataclasses.dataclass(frozen=True, eq=False)
class _Fitted:
    case: Case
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

    def run(
        self, policies: Mapping[str, Policy], targets: Mapping[str, Target], caveats: Mapping[str, Sequence[Caveat]]
    ) -> Report:
        """Answers for each policy. `targets` holds what each but the logging policy does on the question's log."""
        question, self._caveats = self.question, caveats
        if question.network is not None:
            self._check_network()
        self._workers = Workers()
        fitted = self._fit(policies, targets)
        found = dict(zip(fitted, map(self._assess, fitted, self._on_whole_log(fitted)), strict=True))

        logged = next(each for each in fitted if each.case.policy is None)
        observed, gap = diagnostics.self_check(question, next(iter(logged.fits.values())).solution)
        failed, baseline = diagnostics.self_check_failed(question, observed, gap), found[logged]
        return Report(
            discount=question.discount,
            horizon=question.horizon,
            estimator=self.estimator,
            policies=tuple(
                answers.describe(question, case.name, found[each], None if case.policy is None else baseline, failed)
                for each in fitted
                if (case := each.case).asked
            ),
            baseline=answers.feasible(question, baseline.answer),
            self_check=SelfCheck(observed, observed - gap.value),
            sampled_episodes=None if question.stream is None else question.num_logged,
        )

    @property
    def _methods(self) -> tuple[str, ...]:
        """The fits that the estimator needs. Those that reweight take FQE's."""
        if self.estimator == "dfiv" and not self.warm_start:
            return ("dfiv",)
        return ("fqe", "dfiv") if self.estimator in ("auto", "all", "dfiv") else ("fqe",)

    def _check_network(self) -> None:
        """Builds the described layers once, so that a fault in them is reported before any fitting."""
        data, features = self.question.data, fitting.new_features(self.question, self.seed)
        create_variables(features, [data.observation_spec, data.action_spec])
        if fitting.has_modes(features) and not self.warm_start and "dfiv" in self._methods:
            message = "Dropout and batch norm in network have no effect on DFIV without a warm start. Leave that on."
            warnings.warn(message, InputWarning, stacklevel=4)

    def _fit(self, policies: Mapping[str, Policy], targets: Mapping[str, Target]) -> list[_Fitted]:
        """Models the logging policy, and then fits Q for it and for each of the others."""
        log = self.question.log
        with progress_bar("evaluating", len(policies) + BASELINE_SHARE, self.progress) as bar:
            fitter = Fitter(
                methods=self._methods,
                exported="dfiv" if self.estimator == "dfiv" else "fqe",
                warm_start=self.warm_start,
                steps=self.steps,
                seed=self.seed,
                folder=self.folder,
                checkpoint_interval_minutes=self.checkpoint_interval_minutes,
                bar=bar,
                workers=self._workers,
            )
            self._model = LoggingPolicy(log, self.seed)
            self._propensities, logged = Propensities.of(log, self._model), Target.logged(log, self._model, self.seed)
            cases = [
                Case(name, policy, targets[name]) if name in targets else Case(name, None, logged)
                for name, policy in policies.items()
            ]
            if len(targets) == len(cases):
                cases.append(Case(_BASELINE, None, logged, asked=False))

            def fit(case: Case) -> _Fitted:
                problem = Problem(self.question, case.target, self._propensities.affinity(case.target))
                return _Fitted(case, problem, fitter.fit(case, problem))

            return self._workers.run([functools.partial(fit, case) for case in cases])

    def _on_whole_log(self, fitted: Sequence[_Fitted]) -> list[dict[str, Measurement]]:
        """If the fits saw only a sample, goes through the log once and returns each one's value from all of it."""
        if (stream := self.question.stream) is None:
            return [{} for _ in fitted]
        values = [{method: WholeLogValue(each.problem, fit) for method, fit in each.fits.items()} for each in fitted]
        with progress_bar("reading the whole log", stream.num_transitions, self.progress) as bar:
            for number, part in enumerate(stream.parts(), start=1):
                seed = int(np.random.default_rng([self.seed, number]).integers(2**31))
                question = self.question.about(part, seed)
                propensities, jobs = Propensities.of(question.log, self._model), []
                for each, sums in zip(fitted, values, strict=True):
                    if (policy := each.case.policy) is None:
                        target = Target.logged(question.log, self._model, seed)
                    else:
                        target = Target.run(policy, question.log, seed, stream.action_spec)
                    problem = Problem(question, target, propensities.affinity(target), like=each.problem)
                    jobs += [functools.partial(value.add, problem) for value in sums.values()]
                self._workers.run(jobs)
                bar.update(part.num_transitions)
        return [{method: value.result() for method, value in sums.items()} for sums in values]

    def _assess(self, fitted: _Fitted, whole_log: Mapping[str, Measurement]) -> Assessment:
        case, fits, affinity = fitted.case, fitted.fits, fitted.problem.affinity
        solutions = {method: fit.solution for method, fit in fits.items()}
        estimator = self.estimator if case.asked else "auto"
        found = assess(self.question, case.target, self._propensities, affinity, solutions, estimator, whole_log)
        converged, steps = all(fit.converged for fit in fits.values()), max(fit.steps for fit in fits.values())
        moving = diagnostics.not_converged(converged, steps)
        more = (*self._caveats.get(case.name, ()), *filter(None, [moving]))
        return dataclasses.replace(found, caveats=(*found.caveats, *more))
