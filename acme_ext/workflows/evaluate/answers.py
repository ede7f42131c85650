"""Turns what the estimators found into what is reported: values that the rewards allow, and a decision."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from acme_ext.ope import EvaluationTask
from acme_ext.ope.assessment import Assessment
from acme_ext.ope.diagnostics import balance, bellman_error, coverage
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference import sensitivity, spread, verdicts
from acme_ext.ope.inference.measurement import CONFIDENCE, Estimate
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q import cross_fitted
from acme_ext.trees.words import Outline
from acme_ext.workflows.evaluate.report import Comparison, PolicyReport

_CURVE = tuple(percent / 100 for percent in (2, *range(5, 100, 5), 98))


def compare(
    task: EvaluationTask, found: Assessment, baseline: Assessment | None, doubts: Sequence[Caveat] = (), rivals: int = 1
) -> Comparison:
    """Judges one answer, among as many as `rivals`. The baseline has none of its own, and all share the `doubts`."""
    answer = verdicts.feasible(task, found.answer)
    warnings = list(found.caveats)
    if baseline is None:
        own = (*warnings, *doubts)
        return Comparison(value=answer.value, interval=answer.interval, difference=None, decision=None, warnings=own)
    confidence = 1 - (1 - CONFIDENCE) / rivals
    gain = verdicts.difference(task, found.answer, baseline.answer, confidence)
    if not found.grave_caveats:
        warnings += map(_of_the_baseline, baseline.grave_caveats)
    guessed = verdicts.difference(task, found.answer.without_bounds, baseline.answer.without_bounds, confidence)
    if verdicts.decide(guessed) != verdicts.decide(gain) and not any(caveat.is_grave for caveat in warnings):
        is_own = sum(found.answer.bounds) >= sum(baseline.answer.bounds)
        caveat = coverage.unsupported(task, (found if is_own else baseline).coverage)
        warnings.append(caveat if is_own else _of_the_baseline(caveat))
    warnings += doubts
    if any(caveat.is_grave for caveat in warnings):
        gain = verdicts.voided(gain)
    return Comparison(
        value=answer.value,
        interval=answer.interval,
        difference=gain,
        decision=verdicts.decide(gain),
        warnings=tuple(warnings),
    )


def _of_the_baseline(caveat: Caveat) -> Caveat:
    return Caveat(caveat.code, f"For the policy with which this is compared: {caveat.message}")


def describe(
    task: EvaluationTask, name: str, found: Assessment, baseline: Assessment | None, doubts: Sequence[Caveat] = ()
) -> PolicyReport:
    """Returns one policy's answer to the main question."""
    verdict = compare(task, found, baseline, doubts)
    needed = None
    if baseline is not None and not any(caveat.is_grave for caveat in verdict.warnings):
        is_open = verdict.decision == "cannot_tell"
        needed = verdicts.episodes_needed(task, found.answer, baseline.answer) if is_open else 0
    view = found.view or task
    policy = task.policy
    is_observational = not propensities.fitted(view).are_logged
    return PolicyReport(
        name=name,
        **vars(verdict),
        estimator=found.chosen,
        reason=found.reason,
        estimates={method: Estimate(float(each.value), each.interval()) for method, each in found.estimates.items()},
        coverage=found.coverage,
        action_shares=action_shares(task),
        episodes_needed=needed,
        history=found.history,
        sensitivity=_sensitivity(task, verdict, found, baseline) if is_observational else None,
        balance=balance.measure(view) if is_observational else {},
        bellman_error=_bellman_error(task, found),
        settings=found.settings,
        tree=None if policy.tree is None or policy.schema is None else Outline.of(policy.tree, policy.schema),
    )


def with_changes(report: PolicyReport, task: EvaluationTask, baseline: EvaluationTask) -> PolicyReport:
    """Adds the share of episodes in which some discrete action would differ from the baseline's, and the gain in each.

    Until its first change an episode runs as it was logged, so the log shows that share against the logging policy.
    Against another baseline, it does only where episodes have one step.
    """
    log = task.log
    if report.difference is None or not log.num_actions or (task.carry.any() and not baseline.policy.is_logged):
        return report
    agreement = np.minimum(task.target.choices, baseline.target.choices).sum(1, dtype=float)
    unchanged = np.multiply.reduceat(np.where(task.counted, agreement, 1), log.first_rows)
    share = max(0.0, 1 - task.mean(unchanged).value)
    if share * log.num_episodes < 1:
        return dataclasses.replace(report, changed_share=share)
    low, high = report.difference.interval
    gain = Estimate(report.difference.value / share, (low / share, high / share))
    return dataclasses.replace(report, changed_share=share, gain_per_change=gain)


def with_spread(report: PolicyReport, task: EvaluationTask, found: Assessment, shares: Sequence[float]) -> PolicyReport:
    """Adds what is known of how one episode's return varies."""
    returns = spread.of_returns(task, found)
    return dataclasses.replace(
        report,
        quantiles={share: returns.quantile(share) for share in shares},
        cvar={share: returns.cvar(share) for share in shares},
        quantile_curve={share: returns.quantile(share) for share in sorted({*_CURVE, *shares})},
    )


def _bellman_error(task: EvaluationTask, found: Assessment) -> float | None:
    """Weights along whole episodes correct any Q, so an answer that has them does not rest on its Q."""
    if found.q is None or (found.estimator is not None and found.estimator.reweights_episodes(task)):
        return None
    return bellman_error.measure(task, found.q.on_log)


def _sensitivity(task: EvaluationTask, verdict: Comparison, found: Assessment, baseline: Assessment | None) -> float:
    if baseline is None or verdict.difference is None or verdict.decision == "cannot_tell":
        return 1.0
    fits = [(view := x.view or task, (x.q or cross_fitted.fitted(view)).on_log) for x in (found, baseline)]
    own, other = (sensitivity.exposure(*fit) for fit in fits)
    view, q = fits[0] if own.any() else fits[1]
    groups = view.log.actions if view.log.num_actions else np.zeros(len(own), int)
    return sensitivity.breaking_point(verdict.difference, own - other, q.residuals, groups)


def action_shares(task: EvaluationTask) -> dict[str, float] | None:
    """Returns how often the policy would take each discrete action, in the logged states."""
    if (labels := task.log.schema.actions) is None:
        return None
    shares = (task.units.weights @ task.target.choices / task.units.weights.sum()).tolist()
    return {
        ", ".join(map(str, x)) if isinstance(x, tuple) else str(x): share
        for x, share in zip(labels, shares, strict=True)
    }
