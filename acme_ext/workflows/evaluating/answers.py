"""Turns what the estimators found into what is reported: values that the rewards allow, and a decision."""

from __future__ import annotations

import numpy as np

from acme_ext.ope import diagnostics
from acme_ext.ope.assessment import Assessment
from acme_ext.ope.diagnostics import Caveat
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.question import Question
from acme_ext.workflows.report import Decision, Estimate, PolicyReport


def describe(
    question: Question, name: str, found: Assessment, baseline: Assessment | None, self_check: Caveat | None
) -> PolicyReport:
    """Returns one policy's answer. The logging policy has no `baseline`, and all share a failed `self_check`."""
    answer, warnings = feasible(question, found.answer), list(found.caveats)
    gap: Estimate | None = None
    decision: Decision | None = None
    if baseline is not None:
        gap = difference(question, found.answer, baseline.answer)
        decision = "cannot_tell" if found.grave_caveats or baseline.grave_caveats else _decide(question, gap)
        if not found.grave_caveats:
            warnings += map(_inherited, baseline.grave_caveats)
    return PolicyReport(
        name=name,
        value=answer.value,
        interval=answer.interval,
        decision=decision,
        difference=gap,
        warnings=(*warnings, self_check) if self_check else tuple(warnings),
        estimator=found.chosen,
        reason=found.reason,
        estimates={method: Estimate(float(each.value), each.interval()) for method, each in found.estimates.items()},
        coverage=found.coverage,
    )


def feasible(question: Question, measurement: Measurement) -> Estimate:
    """Keeps to what the rewards allow. A value far beyond that says only that the truth could be anywhere in it."""
    bounds = question.value_range
    interval = bounds if _is_lost(question, measurement) else measurement.interval()
    value, low, high = np.clip([measurement.value, *interval], *bounds).tolist()
    return Estimate(value, (low - question.rounding, high + question.rounding))


def difference(question: Question, candidate: Measurement, baseline: Measurement) -> Estimate:
    """Returns the difference of the two feasible values, with the paired interval kept to what the rewards allow."""
    ours, theirs = feasible(question, candidate), feasible(question, baseline)
    value = ours.value - theirs.value
    if _is_lost(question, candidate) or _is_lost(question, baseline):
        return Estimate(value, (ours.interval[0] - theirs.interval[1], ours.interval[1] - theirs.interval[0]))
    least, most = question.value_range
    low, high = np.clip((candidate - baseline).interval(), least - theirs.interval[1], most - theirs.interval[0])
    return Estimate(value, (min(float(low), value), max(float(high), value)))


def _is_lost(question: Question, measurement: Measurement) -> bool:
    return bool(diagnostics.out_of_range(question, measurement) and np.isfinite(question.value_range).all())


def _decide(question: Question, gap: Estimate) -> Decision:
    low, high = gap.interval
    return "better" if low > question.rounding else "worse" if high < -question.rounding else "cannot_tell"


def _inherited(caveat: Caveat) -> Caveat:
    return Caveat(caveat.code, f"For the logging policy, with which this is compared: {caveat.message}")
