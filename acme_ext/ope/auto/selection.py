"""What `auto` does. It tries the estimators that suit the log, the cheapest first, until the log bears one out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from acme_ext.errors import InputError
from acme_ext.ope import estimators, nuisances
from acme_ext.ope.auto import bandit, evidence
from acme_ext.ope.cache import per_policy
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.diagnostics import checks as diagnostics
from acme_ext.ope.estimators.base import DirectMethod, Estimator
from acme_ext.ope.estimators.dr import DoublyRobust
from acme_ext.ope.estimators.pdis import PDIS
from acme_ext.ope.estimators.wis import WIS
from acme_ext.ope.inference.measurement import Measurement, blend
from acme_ext.ope.measuring import measure
from acme_ext.ope.nuisances.features.columns import is_wide
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.task import EvaluationTask

_RIGID = ("tabular", "linear")  # Once the log speaks against one of these, it has no say.
_FLEXIBLE = ("model", "fqe")
_SLACK, _INTRICATE_SLACK = 2.5, 5


class Choice(NamedTuple):
    """The estimator that answers, a sentence that says why, and all that had a say."""

    chosen: Estimator
    reason: str
    shown: list[Estimator]


class Blend(Estimator):
    """Several direct methods, each weighted by its precision, with an interval that spans their disagreement."""

    title = "a weighted mean of those"

    def __init__(self, parts: Sequence[DirectMethod]) -> None:
        self.name, self._parts = "+".join(part.name for part in parts), parts

    def estimate(self, task: EvaluationTask) -> Measurement:
        return blend([measure(task, part) for part in self._parts])

    def q_function(self, task: EvaluationTask) -> FittedQ:
        return min(self._parts, key=lambda part: np.ptp(measure(task, part).interval())).q_function(task)


def choose(task: EvaluationTask) -> Choice:
    """Returns the answer, with importance sampling beside it where enough episodes keep their weight."""
    if bandit.is_one_step(task) and not task.options.network and task.stream is None:
        only = DoublyRobust()
        return Choice(only, "Every episode is one step, so rows can be reweighted exactly.", [only])
    if task.policy.remembers:
        shown = _reweighting(next(name for name in ("linear", "fqe") if estimators.find(name).unsuited(task) is None))
        return Choice(shown[0], "Only importance sampling follows a memory.", shown)
    fits, reason = _fit(task)
    chosen = fits[0] if len(fits) == 1 else Blend(fits)
    shown = list(dict.fromkeys([chosen, *fits]))
    if answerable.has_gaps(task.log) or not diagnostics.can_reweight(
        nuisances.importance_weights(task).effective_episodes
    ):
        return Choice(chosen, reason, shown)
    # Blurred ratios bias the sum of rewards, but hardly that of residuals.
    is_exact = task.policy.is_logged or task.log.num_actions is not None
    robust, *plain = _reweighting(fits[0].name)
    shown += [robust, *plain] if is_exact else [robust]
    fitted, reweighted = measure(task, chosen).interval(), measure(task, robust).interval()
    if reweighted[0] > fitted[1] + task.rounding or reweighted[1] < fitted[0] - task.rounding:
        return Choice(robust, f"It contradicts {chosen.name}, and leans less on a fit.", shown)
    if is_exact and np.ptp(reweighted) < 0.7 * np.ptp(fitted) - task.rounding:
        return Choice(robust, f"It agrees with {chosen.name}, leans less on a fit, and is the more precise.", shown)
    return Choice(chosen, reason, shown)


def _reweighting(direct_method: str) -> list[Estimator]:
    return [kind(direct_method) for kind in (DoublyRobust, WIS, PDIS)]


def _fit(task: EvaluationTask) -> tuple[list[DirectMethod], str]:
    """Returns the first method that passes its checks, with any flexible ones before it, and a sentence on them."""
    faults: dict[str, str] = {}
    fits: list[DirectMethod] = []
    for method in map(nuisances.direct_method, _order(task)):
        if method.unsuited(task):
            continue
        try:
            fault = _fault(task, method)
        except InputError as error:
            if method.name != "model":
                raise
            faults["model"] = f"the policy fails in the states that it makes up: {str(error).rstrip('.')}"
            continue
        if fault is None or method.name in _FLEXIBLE:
            fits.append(method)
        if fault is None:
            break
        faults[method.name] = fault
        if fits and task.policy.is_logged:  # The logger's observed returns will correct any Q.
            break
    return fits, _reason(fits, faults)


def _order(task: EvaluationTask) -> tuple[str, ...]:
    if task.options.network:
        return ("fqe",)
    if is_wide(task.log.observations):  # A check that sees only a projection of an image cannot vouch for a linear fit.
        return ("tabular", "fqe") if task.stream is None else ("fqe",)
    if task.stream is not None:
        return ("linear", "fqe")  # Only these go through a whole stream.
    # With continuous actions, a model gets several times as much from a log as even an exact linear Q does.
    return _RIGID + _FLEXIBLE if task.log.num_actions else _FLEXIBLE


def _fault(task: EvaluationTask, method: DirectMethod) -> str | None:
    found, q = method.on_sample(task), method.q_function(task).on_log
    if method.name == "tabular":  # It is exact wherever the log has tried the policy's actions.
        is_guess = method.q_function(task).guesswork > 2 * found.sampling_variance**0.5 + task.rounding
        return "too many of the policy's actions were never tried" if is_guess else None
    fault = evidence.impossible_value(task, found)
    if method.name == "linear":
        # A basis that cannot show the logger's Q lacks something, even where this policy's residuals do not tell.
        fault = fault or _has_pattern(task) or _has_pattern(task.for_logger())
    if method.name != "model":
        return fault or evidence.biased_residuals(task, q, task.tolerance)
    # The interval allows for a small error. With intricate dynamics no fit is exact, and Q networks are the less so.
    tolerance = task.tolerance * (_INTRICATE_SLACK if nuisances.dynamics(task).is_intricate else _SLACK)
    fault = fault or evidence.biased_residuals(task, q, tolerance)
    return fault or evidence.missed_returns(task, method.q_function(task.for_logger()).on_log, tolerance)


@per_policy
def _has_pattern(task: EvaluationTask) -> str | None:
    return evidence.predictable_residuals(task, nuisances.q_function(task, "linear"))


def _reason(fits: Sequence[DirectMethod], faults: Mapping[str, str]) -> str:
    doubts = "; ".join(f"{name}, {fault}" for name, fault in faults.items())
    if len(fits) > 1:
        return f"No one fit is beyond doubt, so two are combined and the interval spans both (for {doubts})."
    if fits[0].name in faults:
        return f"No fit is beyond doubt, and its interval allows for that (for {doubts})."
    passed = (
        "The log's states recur, so no approximation is needed" if fits[0].name == "tabular" else "The log bears it out"
    )
    return f"{passed} (but for {doubts})." if doubts else f"{passed}."
