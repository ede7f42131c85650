"""Reasons to doubt an estimate. Each check returns a `Caveat`, or None if it finds nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from acme_ext.data.dataset import present_values
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution

_FEWEST_EFFECTIVE_EPISODES = 30
_COLLECT = "Log episodes of a policy closer to this one, or with more exploration."


@dataclasses.dataclass(frozen=True)
class Caveat:
    """A reason to doubt an estimate.

    Attributes:
      code: A fixed name for programs, such as `not_converged`.
      message: What was seen and what to do about it.
    """

    code: str
    message: str


@dataclasses.dataclass(frozen=True)
class Coverage:
    """How well the log shows what a policy would do.

    Attributes:
      effective_share: The effective number of logged steps that the estimate rests on, as a share of them all.
      extrapolated_share: The share of the implied weights that is negative or missing: the policy goes beyond the log.
      unsupported_share: The share of the policy's actions that the logger almost never takes in that state.
      effective_episodes: The effective number of episodes under importance sampling.
    """

    effective_share: float
    extrapolated_share: float
    unsupported_share: float
    effective_episodes: float

    @classmethod
    def measure(cls, question: Question, solution: Solution, unsupported: np.ndarray, episodes: float) -> Coverage:
        """Takes the chance of an unsupported action in each state of the log `[N]`."""
        data, ratios = question.data, solution.density_ratios
        positive, carry = np.maximum(ratios, 0), question.discount * data.discounts
        missing = abs(1 - np.mean(ratios * (1 - carry)))  # All that starts must end or be discounted away.
        arrivals = np.roll(positive * carry, 1) * (data.steps > 0) + question.start_mass()
        return cls(
            effective_share=float(ratios.mean() ** 2 / max(np.mean(ratios**2), 1e-300)),
            extrapolated_share=float(min(1, max(missing, 1 - positive.sum() / max(abs(ratios).sum(), 1e-300)))),
            unsupported_share=float(np.average(question.repeat(unsupported), weights=arrivals)),
            effective_episodes=episodes,
        )


def poor_coverage(question: Question, coverage: Coverage, reweights_episodes: bool) -> Caveat | None:
    """Finds a policy that goes where the log did not."""
    rows = coverage.effective_share * question.log.num_transitions
    if coverage.unsupported_share > 0.02:
        seen = (
            f"{coverage.unsupported_share:.0%} of the policy's actions are ones that the log almost never takes there."
        )
    elif coverage.extrapolated_share > 0.2:
        seen = (
            f"The policy goes beyond the logged states: {coverage.extrapolated_share:.0%} of the estimate is a guess."
        )
        if question.discount == 1 and question.horizon is None:
            seen += " If it never terminates, its value has no end: give --horizon."
    elif rows < _FEWEST_EFFECTIVE_EPISODES * (5 if coverage.effective_share < 0.25 else 1):
        seen = f"The estimate rests on about {rows:.0f} of the logged steps."
    elif reweights_episodes and not can_reweight(coverage):
        seen = f"Importance sampling leaves {coverage.effective_episodes:.1f} effective episodes. Try --estimator=auto."
    else:
        return None
    return Caveat("poor_coverage", f"{seen} {_COLLECT}")


def can_reweight(coverage: Coverage) -> bool:
    """Whether enough episodes keep their weight for importance sampling and its interval to mean something."""
    return coverage.effective_episodes >= _FEWEST_EFFECTIVE_EPISODES


def not_converged(converged: bool, steps: int) -> Caveat | None:
    """Finds an estimate that was still moving."""
    message = f"The estimate was still moving after {steps} updates. Try --steps={2 * steps}."
    return None if converged else Caveat("not_converged", message)


def out_of_range(question: Question, estimate: Measurement) -> Caveat | None:
    """Finds a value that no sequence of the logged rewards could give, by more than sampling explains."""
    low, high = question.value_range
    slack = question.tolerance + min(2 * estimate.sampling_variance**0.5, 0.05 * (high - low))
    if low - slack <= estimate.value <= high + slack:
        return None
    return Caveat(
        "out_of_range",
        f"The estimate was {estimate.value:.4g}, but the logged rewards allow only {low:.4g} to {high:.4g}, so the "
        f"nearest of those is reported. Do not rely on it. {_COLLECT}",
    )


def estimators_disagree(question: Question, chosen: str, estimates: Mapping[str, Measurement]) -> Caveat | None:
    """Finds an estimator whose interval does not meet that of the chosen one."""
    low, high = estimates[chosen].interval()
    for name, other in estimates.items():
        bottom, top = other.interval()
        if bottom > high + question.tolerance or top < low - question.tolerance:
            return Caveat(
                "estimators_disagree",
                f"{chosen} gives {estimates[chosen].value:.4g} and {name} gives {other.value:.4g}, and their intervals "
                "do not meet. Check that the observation holds all that the logger acted on, or raise --steps.",
            )
    return None


def bad_propensities(fault: str | None) -> Caveat | None:
    """Reports what `Propensities.fault` found."""
    if fault is None:
        return None
    return Caveat(
        "bad_propensities",
        f"The logged action probabilities cannot be right: {fault}. A fitted model was used instead. Log the chance of "
        "the action actually taken, exploration included, or leave the column out.",
    )


def self_check(question: Question, logged: Solution) -> tuple[float, Measurement]:
    """Returns the logger's observed return, and by how much that exceeds its fitted value over the same steps.

    The fitted value of an episode's steps is that of its first state less that of its last, so the gap is the
    discounted sum of its residuals.
    """
    log = question.log
    weights = present_values(log.steps, question.discount, None, log.step_discounts) * (
        log.steps < (question.horizon or np.inf)
    )
    gaps = np.bincount(log.episode_indices, weights * logged.residuals[: log.num_transitions])
    observed = float(weights @ log.rewards / log.num_episodes)
    noise = question.by_row(logged.density_ratios * logged.residuals) if question.has_few_episodes else 0
    return observed, Measurement(float(gaps.mean()), question.by_start(gaps) + noise)


def self_check_failed(question: Question, observed: float, gap: Measurement) -> Caveat | None:
    """Finds a fit that gets the logging policy's own returns wrong."""
    if abs(gap.value) <= 1.5 * (gap.interval()[1] - gap.value) + 2 * question.tolerance:
        return None
    return Caveat(
        "self_check_failed",
        f"Over the logged steps the logger earned {observed:.4g}, but it is estimated at {observed - gap.value:.4g}. "
        "Check that the observation holds all that the future depends on, such as the time left, or raise --steps.",
    )
