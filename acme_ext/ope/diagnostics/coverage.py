"""Finds a policy that goes where the log did not."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.ope.diagnostics.caveat import COLLECT, Caveat
from acme_ext.ope.inference import bounds
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.nuisances.ratios import trajectory
from acme_ext.ope.task import EvaluationTask

_MOST_EXTRAPOLATED = 0.3
_MOST_STRAYS = 0.02  # As many episodes as could move a value by about its tolerance.


@dataclasses.dataclass(frozen=True)
class Coverage:
    """How well the log shows what a policy would do.

    Attributes:
      effective_share: The effective number of logged steps that the estimate rests on, as a share of them all.
      extrapolated_share: The share of the implied weights that is negative or missing: the policy goes beyond the log.
      unsupported_share: The discounted chance that the policy comes to an action that the logger never takes there.
      effective_episodes: The effective number of episodes under importance sampling.
    """

    effective_share: float
    extrapolated_share: float
    unsupported_share: float
    effective_episodes: float

    @classmethod
    def measure(cls, task: EvaluationTask, q: QOnLog | None) -> Coverage:
        """Goes by Q's density ratio or, with no Q, by the weights along episodes."""
        weights = trajectory.weights(task)
        ratios = weights.density_ratios if q is None else q.density_ratios
        negative = np.maximum(-ratios, 0).sum() / max(abs(ratios).sum(), 1e-300)
        if task.memory is not None:  # The effects of earlier actions are taken to add up, and so do their weights.
            negative = 0.0
        missing = 0.0 if q is None else abs(1 - q.outflow)
        return cls(
            effective_share=float(ratios.mean() ** 2 / max(np.mean(ratios**2), 1e-300)),
            extrapolated_share=float(min(1, max(missing, negative))),
            unsupported_share=bounds.unsupported_share(task),
            effective_episodes=weights.effective_episodes,
        )


def can_reweight(task: EvaluationTask) -> bool:
    """Whether enough episodes keep their weight for importance sampling and its interval to mean something."""
    return trajectory.weights(task).are_enough


def check(task: EvaluationTask, coverage: Coverage, found: Measurement, reweights_episodes: bool) -> Caveat | None:
    """Bounds that are narrower than the rest of the interval only widen it."""
    rows = coverage.effective_share * task.log.num_transitions
    if sum(found.bounds) > np.ptp(found.without_bounds.interval()) + task.tolerance:
        return unsupported(task, coverage)
    if task.log.num_actions is None and coverage.unsupported_share > _MOST_STRAYS and not any(found.bounds):
        seen = (
            f"In {coverage.unsupported_share:.0%} of episodes the policy strays further from the logger's actions than "
            "any that were logged. The value and its interval rest on the model's guess of what follows."
        )
    elif coverage.extrapolated_share > _MOST_EXTRAPOLATED:
        seen = (
            f"The policy goes beyond the logged states: {coverage.extrapolated_share:.0%} of the estimate is a guess."
        )
        if task.discount == 1 and task.horizon is None:
            seen += " If it never terminates, its value has no end: give --horizon."
    elif rows < trajectory.FEWEST_EFFECTIVE:
        seen = f"The estimate rests on about {rows:.0f} of the logged steps."
    elif reweights_episodes and coverage.effective_episodes < trajectory.FEWEST_EFFECTIVE:
        seen = f"Importance sampling leaves {coverage.effective_episodes:.1f} effective episodes."
    else:
        return None
    return Caveat("poor_coverage", f"{seen} {COLLECT}")


def unsupported(task: EvaluationTask, coverage: Coverage) -> Caveat:
    """Reports an answer that rests on bounds."""
    seen = (
        f"In {100 * coverage.unsupported_share:.3g}% of episodes the policy comes to an action that the log never "
        "takes there. The interval runs from the worst that could follow to the best, and the value is a guess."
    )
    if propensities.fitted(task).is_certain.any():
        seen += " A logged probability of 1 rules out every other action: if it is a placeholder, leave the column out."
    return Caveat("poor_coverage", f"{seen} {COLLECT}")
