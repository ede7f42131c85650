"""The steps of one `evaluate` call: assess the policies side by side, and compare each with the logger."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from acme_ext.ope import EvaluationTask, diagnostics, inference, leaks, markov
from acme_ext.ope.assessment import Assessment, assess
from acme_ext.ope.diagnostics import Caveat
from acme_ext.ope.inference import Decision, Estimate
from acme_ext.ope.request import Request
from acme_ext.policies import Policy
from acme_ext.workflows.evaluating import candidates
from acme_ext.workflows.evaluating.recording import Recorder
from acme_ext.workflows.evaluating.threads import Workers
from acme_ext.workflows.progress import progress_bar
from acme_ext.workflows.report import PolicyReport, Report, SelfCheck

_BASELINE = "(baseline)"


class Evaluation:
    """One question about one log. A policy's value and interval do not depend on which others are asked about.

    Attributes:
      titles: What the names of the estimators that have run stand for.
    """

    def __init__(self, logged: EvaluationTask, policies: Mapping[str, Policy], request: Request) -> None:
        """Takes the logging policy's task. Runs each policy over the log, so that bad input fails before any fit."""
        self._logged, self._request = logged, request
        self.titles: dict[str, str] = {}
        self._tasks = {name: logged.for_policy(policy) for name, policy in policies.items()}
        self._caveats = {
            name: candidates.caveats(task.policy, task.target, task.action_spec)
            for name, task in self._tasks.items()
            if not task.policy.is_logged
        }
        for name, task in self._tasks.items():
            request.check(task, name)

    def run(self, folder: Path | None, progress: bool) -> Report:
        """Answers for each policy, and keeps the curves, checkpoints and snapshots of its fits in `folder`."""
        cases = {name: (task, self._request) for name, task in self._tasks.items()}
        baseline_name = next((name for name, task in self._tasks.items() if task.policy.is_logged), _BASELINE)
        cases.setdefault(baseline_name, self._baseline())
        with progress_bar("evaluating", len(cases), progress) as bar:
            recorder = Recorder(folder, bar, workers := Workers())
            jobs = [functools.partial(self._assess, recorder, name, *case) for name, case in cases.items()]
            found = dict(zip(cases, workers.run(jobs), strict=True))
            task, baseline = self._logged, found[baseline_name]
            logged = baseline.q.on_log if baseline.q else None
            flaws = workers.run([lambda: leaks.check(task), lambda: markov.check_log(task, logged)])

        observed, gap = diagnostics.self_check(task, logged)
        doubts = list(filter(None, [*flaws, diagnostics.self_check_failed(task, observed, gap)]))
        self.titles = {name: title for each in found.values() for name, title in each.titles.items()}
        return Report(
            discount=task.discount,
            horizon=task.horizon,
            estimator=self._request.label,
            policies=tuple(
                describe(task, name, found[name], None if each.policy.is_logged else baseline, doubts)
                for name, each in self._tasks.items()
            ),
            baseline=inference.feasible(task, baseline.answer),
            self_check=SelfCheck(observed, observed - gap.value),
            sampled_episodes=None if task.stream is None else task.num_logged,
        )

    def _baseline(self) -> tuple[EvaluationTask, Request]:
        """Nobody asked about the logging policy, and its returns are in the log, so a brief fit will do."""
        task = self._logged.for_logger()
        named = [] if self._request.choice else self._request.to_run(task)[:1]
        return task, Request.parse(named) if named and named[0].values_logger else Request()

    def _assess(self, recorder: Recorder, name: str, task: EvaluationTask, request: Request) -> Assessment:
        with recorder.watching(name, task, len(request.to_run(task))) as watched:
            found = assess(watched, request)
            if name in self._tasks:
                recorder.save_snapshots(name, watched, found.q)
        return dataclasses.replace(found, caveats=(*found.caveats, *self._caveats.get(name, ())))


def describe(
    task: EvaluationTask, name: str, found: Assessment, baseline: Assessment | None, doubts: Sequence[Caveat] = ()
) -> PolicyReport:
    """Returns one policy's answer. The logging policy has no `baseline`, and all share the `doubts` about the log."""
    answer, warnings = inference.feasible(task, found.answer), list(found.caveats)
    gain: Estimate | None = None
    decision: Decision | None = None
    if baseline is not None:
        gain = inference.difference(task, found.answer, baseline.answer)
        is_void = any(caveat.is_grave for caveat in (*found.caveats, *baseline.caveats, *doubts))
        decision = "cannot_tell" if is_void else inference.decide(task, gain)
        if not found.grave_caveats:
            warnings += map(_inherited, baseline.grave_caveats)
    return PolicyReport(
        name=name,
        value=answer.value,
        interval=answer.interval,
        decision=decision,
        difference=gain,
        warnings=(*warnings, *doubts),
        estimator=found.chosen,
        reason=found.reason,
        estimates={method: Estimate(float(each.value), each.interval()) for method, each in found.estimates.items()},
        coverage=found.coverage,
    )


def _inherited(caveat: Caveat) -> Caveat:
    return Caveat(caveat.code, f"For the logging policy, with which this is compared: {caveat.message}")
