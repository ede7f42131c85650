"""The steps of one `evaluate` call: assess the policies side by side, compare them, and answer what follows."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acme_ext.data import Dataset
from acme_ext.ope import EvaluationTask
from acme_ext.ope.assessment import Assessment, assess
from acme_ext.ope.diagnostics import leaks, markov, running_total, self_check
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference import verdicts
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.request import Request, objection
from acme_ext.policies import Policy
from acme_ext.workflows.evaluate import answers, candidates, questions
from acme_ext.workflows.evaluate.frontier import Frontier, Point
from acme_ext.workflows.evaluate.questions import Question, Questions
from acme_ext.workflows.evaluate.recording import Recorder
from acme_ext.workflows.evaluate.report import PolicyReport, Report, SelfCheck
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.runtime.threads import Workers

_LOGGER = "(baseline)"


class Evaluation:
    """One call's questions about one log. A policy's value and interval do not depend on which others are asked about.

    Attributes:
      titles: What the names of the estimators that have run stand for.
    """

    def __init__(
        self,
        logged: EvaluationTask,
        episodes: Dataset,
        policies: Mapping[str, Policy],
        request: Request,
        asked: Questions,
    ) -> None:
        """Takes the logging policy's task. Runs each policy over the log, so that bad input fails before any fit."""
        self._logged = logged
        self._request = request
        self._asked = asked
        self._names = list(policies)
        self._questions = asked.of(logged, episodes)
        self.titles: dict[str, str] = {}
        self._tasks = {name: logged.for_policy(policy) for name, policy in policies.items()}
        self._caveats = {
            name: candidates.caveats(task) for name, task in self._tasks.items() if not task.policy.is_logged
        }
        for name, task in self._tasks.items():
            request.check(task, name)
        self._logger = next((name for name, policy in policies.items() if policy.is_logged), _LOGGER)
        self._baseline = asked.baseline or self._logger
        self._tasks.setdefault(self._logger, logged.for_logger())

    def run(self, folder: Path | None, progress: bool) -> Report:
        """Answers for each policy, and keeps the curves, checkpoints and snapshots of its fits in `folder`."""
        task = self._logged
        self._workers = Workers()
        with progress_bar("evaluating", len(self._tasks), progress) as bar:
            recorder = Recorder(folder, bar, self._workers)
            jobs = [functools.partial(self._assess, recorder, name) for name in self._tasks]
            found = dict(zip(self._tasks, self._workers.run(jobs), strict=True))
            logger = found[self._logger]
            logged = logger.q.on_log if logger.q else None
            check_state = markov.check_log if self._request.choice else markov.check_any_state

            def check_memory() -> Caveat | None:
                return running_total.check(task.for_logger()) or check_state(logger.view or task, logged)

            flaws = self._workers.run([lambda: leaks.check(task), check_memory])

        observed, gap = self_check.measure(task, logger.answer, logged)
        doubts = list(filter(None, [*flaws, self_check.check(task, observed, gap)]))
        self.titles = {name: title for each in found.values() for name, title in each.titles.items()}
        described = [
            answers.describe(self._tasks[name], name, found[name], self._rival(name, found), doubts)
            for name in self._names
        ]
        if self._asked.quantiles:
            spread = functools.partial(answers.with_spread, shares=self._asked.quantiles)
            described = self._workers.run(
                [functools.partial(spread, each, self._tasks[each.name], found[each.name]) for each in described]
            )
        described = [
            self._with_frontier(answers.with_changes(each, self._tasks[each.name], self._tasks[self._baseline]), found)
            for each in self._followed_up(described, found, doubts, progress)
        ]
        return Report(
            discount=task.discount,
            horizon=task.horizon,
            estimator=self._request.label,
            policies=tuple(described),
            baseline=verdicts.feasible(task, found[self._baseline].answer),
            baseline_name=self._asked.baseline,
            by=self._asked.by,
            logged_action_shares=answers.action_shares(self._tasks[self._logger]),
            self_check=SelfCheck(observed, observed - gap.value),
            sampled_episodes=None if task.stream is None else task.num_logged,
        )

    def _with_frontier(self, report: PolicyReport, found: Mapping[str, Assessment]) -> PolicyReport:
        """Values the other policies of a budget too, if its column is among the metrics."""
        budget = self._tasks[report.name].policy.budget
        if budget is None or report.difference is None or (column := next(iter(budget.limits))) not in report.metrics:
            return report
        logged = self._logged.with_options(monitor=self._workers.monitor)
        tasks = [logged.for_policy(policy.for_log(logged.log.schema)) for policy in budget.others]
        baseline = found[self._baseline].answer
        others = self._workers.run([functools.partial(Point.measure, task, column, baseline) for task in tasks])
        spent = report.metrics[column]
        chosen = Point(Estimate(spent.value, spent.interval), report.difference)
        points = tuple(sorted([chosen, *others], key=lambda point: point.spending.value))
        return dataclasses.replace(report, frontier=Frontier(column, budget.limits[column], chosen, points))

    def _rival(self, name: str, found: Mapping[str, Assessment]) -> Assessment | None:
        is_same = name == self._baseline or all(self._tasks[each].policy.is_logged for each in (name, self._baseline))
        return None if is_same else found[self._baseline]

    def _assess(self, recorder: Recorder, name: str) -> Assessment:
        task = self._tasks[name]
        request = self._request
        if name == _LOGGER:  # Nobody asked about it, so no more is run than a baseline needs.
            named = [] if request.choice else request.to_run(task)[:1]
            request = Request.parse(named) if named and named[0].values_logger else Request()
        with recorder.watching(name, task, len(request.to_run(task))) as watched:
            found = assess(watched, request)
            if name != _LOGGER:
                recorder.save_snapshots(name, watched, found.q)
        return dataclasses.replace(found, caveats=(*found.caveats, *self._caveats.get(name, ())))

    def _followed_up(
        self,
        described: Sequence[PolicyReport],
        found: Mapping[str, Assessment],
        doubts: Sequence[Caveat],
        progress: bool,
    ) -> tuple[PolicyReport, ...]:
        """Puts each further question to the estimator that gave the policy's value."""
        wanted = {answer.name: self._questions + self._unasked(answer, found) for answer in described}
        cases = {
            (name, question.kind, question.key): question
            for asker, own in wanted.items()
            for question in own
            for name in (asker, self._baseline)
        }
        with progress_bar("further questions", len(cases), progress and bool(cases)) as bar:

            def answer(name: str, question: Question) -> tuple[EvaluationTask, Assessment]:
                task = question.ask(self._tasks[name].with_options(monitor=self._workers.monitor))
                estimator = found[name].estimator
                assert estimator is not None
                result = assess(task, Request() if objection(task, estimator) else Request.parse(estimator))
                bar.update(1)
                return task, result

            jobs = [functools.partial(answer, name, question) for (name, *_), question in cases.items()]
            results = dict(zip(cases, self._workers.run(jobs), strict=True))

        def with_results(report: PolicyReport) -> PolicyReport:
            parts: dict[str, Any] = {"metrics": {}, "segments": {}, "horizons": {}}
            for kind, key, _, rivals in wanted[report.name]:
                (task, own), (_, baseline) = results[report.name, kind, key], results[self._baseline, kind, key]
                parts[kind][key] = answers.compare(
                    task, own, None if report.decision is None else baseline, doubts, rivals
                )
            return dataclasses.replace(report, **parts)

        return tuple(map(with_results, described))

    def _unasked(self, answer: PolicyReport, found: Mapping[str, Assessment]) -> list[Question]:
        """Looks at the first steps of an undecided policy, unless that takes a Q network or a user's estimator."""
        both = [(found[name].estimator, self._tasks[name]) for name in (answer.name, self._baseline)]
        is_quick = all(estimator and estimator.is_quick(task) for estimator, task in both)
        is_open = answer.decision == "cannot_tell" and not any(caveat.is_grave for caveat in answer.warnings)
        return questions.early_horizons(self._logged) if is_open and is_quick and not self._asked.horizons else []
