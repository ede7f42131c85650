"""All the estimates for one policy, the choice among them, and the reasons to doubt it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Literal

import numpy as np

from acme_ext.ope import answerable, diagnostics, direct
from acme_ext.ope.answerable import REWEIGHTING
from acme_ext.ope.diagnostics import Caveat, Coverage
from acme_ext.ope.importance import ImportanceWeights
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.propensities import Propensities
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target

Estimator = Literal["auto", "all", "fqe", "dfiv", "mis", "dr", "wis", "pdis"]


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    """What the log says of one policy.

    Attributes:
      estimates: Those to report.
      chosen: The name of the one that is the answer.
      reason: Why that one, in a sentence.
      coverage: How well the log shows what the policy would do.
      caveats: Reasons to doubt the answer.
    """

    estimates: Mapping[str, Measurement]
    chosen: str
    reason: str
    coverage: Coverage
    caveats: tuple[Caveat, ...]

    @property
    def answer(self) -> Measurement:
        return self.estimates[self.chosen]

    @property
    def grave_caveats(self) -> list[Caveat]:
        """Those that void the interval: it means nothing beyond the log's reach."""
        return [caveat for caveat in self.caveats if caveat.code in ("poor_coverage", "out_of_range")]


def assess(
    question: Question,
    target: Target,
    propensities: Propensities,
    affinity: np.ndarray,
    fits: Mapping[str, Solution],
    estimator: Estimator,
    whole_log: Mapping[str, Measurement] | None = None,
) -> Assessment:
    """Runs the estimators over the fits. Those that need a Q function take the first fit's.

    Args:
      question: What is asked.
      target: The policy.
      propensities: The logging policy.
      affinity: That of the `Problem` that was fitted.
      fits: Each method's `Solution.mean` of its members.
      estimator: The one to answer with.
      whole_log: Where the question's log is a sample, each fit's value from every episode.
    """
    estimates = {name: direct.fitted_value(question, mean, affinity) for name, mean in fits.items()}
    first = next(iter(fits))
    solution, fitted = fits[first], estimates[first]
    estimates |= whole_log or {}
    for name in list(fits)[1:]:
        if len(fits[name].member_values) == 1:  # It started from a member of the first fit, and shares their spread.
            own, parent = estimates[name], estimates[first]
            variance = own.fit_variance + parent.fit_variance + (own.value - parent.value) ** 2
            estimates[name] = dataclasses.replace(own, fit_variance=variance, fit_freedom=parent.fit_freedom)

    fault = propensities.fault
    weights = ImportanceWeights(question, propensities.ratios(target, trust_log=fault is None))
    coverage = Coverage.measure(question, solution, propensities.unsupported(target), weights.effective_episodes)
    others = {
        "mis": direct.marginalised_weighting(question, solution, fitted),
        "dr": weights.doubly_robust(solution, fitted),
        "wis": weights.weighted(solution, fitted),
        "pdis": weights.per_decision(solution, fitted),
    }
    unblurred = target.is_logged or question.log.num_actions is not None
    exact_ratios = target.is_logged or (unblurred and question.log.action_probs is not None and fault is None)
    suited = ["mis"]
    has_gaps = answerable.has_gaps(question.log)
    if (
        diagnostics.can_reweight(coverage) and not has_gaps
    ):  # Blurred ratios bias the sum of rewards, but hardly of residuals.
        suited += REWEIGHTING if unblurred else ["dr"]
    sound = estimates | {name: others[name] for name in suited}
    chosen: str
    if target.remembers:
        chosen, reason = estimator if estimator in REWEIGHTING else "dr", "Only importance sampling follows a memory."
        estimates = sound = {name: others[name] for name in REWEIGHTING}
    elif estimator in ("auto", "all"):
        chosen, reason = _choose(sound, exact_ratios)
        if has_gaps:
            reason = "Importance sampling was left out, since steps are missing within episodes."
        estimates = sound if estimator == "auto" or has_gaps else estimates | others
    else:
        chosen, reason = estimator, "It was asked for."
        estimates |= {name: each for name, each in others.items() if name == chosen}

    # Plain importance sampling is skewed, so its interval misses too often to accuse another estimator.
    witnesses = {name: each for name, each in sound.items() if name != "pdis"} | {chosen: estimates[chosen]}
    caveats = (
        diagnostics.poor_coverage(question, coverage, chosen in REWEIGHTING),
        diagnostics.out_of_range(question, estimates[chosen]),
        diagnostics.estimators_disagree(question, chosen, witnesses),
        diagnostics.bad_propensities(fault),
    )
    return Assessment(estimates, chosen, reason, coverage, tuple(filter(None, caveats)))


def _choose(sound: Mapping[str, Measurement], exact_ratios: bool) -> tuple[str, str]:
    """Prefers the doubly robust estimate, which survives a wrong Q, wherever it costs no precision or contradicts Q."""
    if "dr" not in sound:
        return "fqe", "Importance sampling was left out, since too few episodes keep any weight."
    fitted, robust = sound["fqe"].interval(), sound["dr"].interval()
    if robust[0] > fitted[1] or robust[1] < fitted[0]:
        return "dr", "It contradicts the fitted value, and leans less on the fit."
    if exact_ratios and np.ptp(robust) < np.ptp(fitted):
        return "dr", "It leans less on the fit, and its interval is the narrower."
    return "fqe", "The doubly robust estimate agrees with it, and is no better."
