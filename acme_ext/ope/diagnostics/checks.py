"""Reasons to doubt an estimate. Each check returns a `Caveat`, or None if it finds nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from acme_ext.data.dataset import present_values
from acme_ext.ope.inference.measurement import Measurement, is_out_of_range
from acme_ext.ope.nuisances.q.q_on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

GRAVE = frozenset({"poor_coverage", "out_of_range", "not_markov", "leak"})
"""The codes that void an interval, so that no decision is made."""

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

    @property
    def is_grave(self) -> bool:
        return self.code in GRAVE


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
    def measure(
        cls, task: EvaluationTask, ratios: np.ndarray, outflow: float, unsupported: np.ndarray, episodes: float
    ) -> Coverage:
        """Takes ω `[N]`, its `QOnLog.outflow`, and the chance of an unsupported action in each logged state `[N]`."""
        log, positive, missing = task.log, np.maximum(ratios, 0), abs(1 - outflow)
        arrivals = np.where(log.steps > 0, np.roll(positive * task.carry, 1), log.num_transitions / log.num_episodes)
        return cls(
            effective_share=float(ratios.mean() ** 2 / max(np.mean(ratios**2), 1e-300)),
            extrapolated_share=float(min(1, max(missing, 1 - positive.sum() / max(abs(ratios).sum(), 1e-300)))),
            unsupported_share=float(np.average(unsupported, weights=arrivals)),
            effective_episodes=episodes,
        )


def poor_coverage(task: EvaluationTask, coverage: Coverage, reweights_episodes: bool) -> Caveat | None:
    """Finds a policy that goes where the log did not."""
    rows = coverage.effective_share * task.log.num_transitions
    if coverage.unsupported_share > 0.02:
        seen = (
            f"{coverage.unsupported_share:.0%} of the policy's actions are ones that the log almost never takes there."
        )
    elif coverage.extrapolated_share > 0.3:
        seen = (
            f"The policy goes beyond the logged states: {coverage.extrapolated_share:.0%} of the estimate is a guess."
        )
        if task.discount == 1 and task.horizon is None:
            seen += " If it never terminates, its value has no end: give --horizon."
    elif rows < _FEWEST_EFFECTIVE_EPISODES * (5 if coverage.effective_share < 0.25 else 1):
        seen = f"The estimate rests on about {rows:.0f} of the logged steps."
    elif reweights_episodes and not can_reweight(coverage.effective_episodes):
        seen = f"Importance sampling leaves {coverage.effective_episodes:.1f} effective episodes. Try --estimator=auto."
    else:
        return None
    return Caveat("poor_coverage", f"{seen} {_COLLECT}")


def can_reweight(effective_episodes: float) -> bool:
    """Whether enough episodes keep their weight for importance sampling and its interval to mean something."""
    return effective_episodes >= _FEWEST_EFFECTIVE_EPISODES


def not_converged(estimator: str, steps: int) -> Caveat:
    """Reports an estimate that was still moving."""
    return Caveat("not_converged", f"{estimator} was still moving after {steps} updates. Try --steps={2 * steps}.")


def out_of_range(task: EvaluationTask, estimate: Measurement) -> Caveat | None:
    """Finds a value that no sequence of the logged rewards could give, by more than sampling explains."""
    if not is_out_of_range(task, estimate):
        return None
    low, high = task.value_range
    return Caveat(
        "out_of_range",
        f"The estimate was {estimate.value:.4g}, but the logged rewards allow only {low:.4g} to {high:.4g}, so the "
        f"nearest of those is reported. Do not rely on it. {_COLLECT}",
    )


def estimators_disagree(task: EvaluationTask, chosen: str, estimates: Mapping[str, Measurement]) -> Caveat | None:
    """Finds an estimator whose interval does not meet that of the chosen one."""
    low, high = estimates[chosen].interval()
    for name, other in estimates.items():
        bottom, top = other.interval()
        if bottom > high + task.tolerance or top < low - task.tolerance:
            return Caveat(
                "estimators_disagree",
                f"{chosen} gives {estimates[chosen].value:.4g} and {name} gives {other.value:.4g}, and their intervals "
                "do not meet. Check that the observation holds all that the logger acted on.",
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


def self_check(task: EvaluationTask, logged: QOnLog | None) -> tuple[float, Measurement]:
    """Returns the logger's observed return, and by how much that exceeds its fitted value over the same steps.

    The fitted value of an episode's steps is that of its first state less that of its last, so the gap is the
    discounted sum of its residuals. There is none where nothing was fitted.
    """
    log = task.log
    weights = present_values(log.steps, task.discount, None, log.step_discounts) * task.counted
    gap = task.mean(np.bincount(log.episode_indices, weights * (0 if logged is None else logged.residuals)))
    # A few episodes do not show their own spread, but the residuals of all rows do.
    noise = np.mean(logged.residuals**2) * np.sum(weights**2) if logged is not None and task.has_few_episodes else 0
    gap = dataclasses.replace(gap, fit_variance=float(noise) / log.num_episodes**2)
    return float(weights @ log.rewards / log.num_episodes), gap


def self_check_failed(task: EvaluationTask, observed: float, gap: Measurement) -> Caveat | None:
    """Finds a fit that gets the logging policy's own returns wrong."""
    if abs(gap.value) <= 1.5 * (gap.interval()[1] - gap.value) + 2 * task.tolerance:
        return None
    return Caveat(
        "self_check_failed",
        f"Over the logged steps the logger earned {observed:.4g}, but it is estimated at {observed - gap.value:.4g}. "
        "Check that the observation holds all that the future depends on, such as the time left.",
    )
