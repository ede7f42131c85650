"""Turns what the estimators found into what is reported: values that the rewards allow, and a decision."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from acme_ext.ope import EvaluationTask
from acme_ext.ope.assessment import Assessment
from acme_ext.ope.diagnostics.checks import Caveat
from acme_ext.ope.inference import measurement as inference
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.workflows.report import Comparison, PolicyReport


def compare(
    task: EvaluationTask, found: Assessment, baseline: Assessment | None, doubts: Sequence[Caveat] = (), rivals: int = 1
) -> Comparison:
    """Judges one answer, among as many as `rivals`. The baseline has none of its own, and all share the `doubts`."""
    answer, warnings = inference.feasible(task, found.answer), list(found.caveats)
    if baseline is not None and not found.grave_caveats:
        warnings += [
            Caveat(x.code, f"For the policy with which this is compared: {x.message}") for x in baseline.grave_caveats
        ]
    own = Comparison(
        value=answer.value, interval=answer.interval, difference=None, decision=None, warnings=(*warnings, *doubts)
    )
    if baseline is None:
        return own
    gain = inference.difference(task, found.answer, baseline.answer, 1 - (1 - inference.CONFIDENCE) / rivals)
    is_void = any(caveat.is_grave for caveat in own.warnings)
    return dataclasses.replace(
        own, difference=gain, decision="cannot_tell" if is_void else inference.decide(task, gain)
    )


def describe(
    task: EvaluationTask, name: str, found: Assessment, baseline: Assessment | None, doubts: Sequence[Caveat] = ()
) -> PolicyReport:
    """Returns one policy's answer to the main question."""
    verdict, needed = compare(task, found, baseline, doubts), None
    if baseline is not None and not any(caveat.is_grave for caveat in verdict.warnings):
        is_open = verdict.decision == "cannot_tell"
        needed = inference.episodes_needed(task, found.answer, baseline.answer) if is_open else 0
    return PolicyReport(
        name=name,
        **vars(verdict),
        estimator=found.chosen,
        reason=found.reason,
        estimates={method: Estimate(float(each.value), each.interval()) for method, each in found.estimates.items()},
        coverage=found.coverage,
        action_shares=action_shares(task),
        episodes_needed=needed,
    )


def action_shares(task: EvaluationTask) -> dict[str, float] | None:
    """Returns how often the policy would take each discrete action, in the logged states."""
    if (labels := task.log.schema.actions) is None:
        return None
    shares = np.mean(task.target.choices, axis=0, dtype=float).tolist()
    return {
        ", ".join(map(str, x)) if isinstance(x, tuple) else str(x): share
        for x, share in zip(labels, shares, strict=True)
    }
