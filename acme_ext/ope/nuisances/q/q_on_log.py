"""A fitted Q function as arrays over the log, and the estimate that follows from those."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.data import Dataset
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.ratios.nearest_neighbours import stitched_ratios
from acme_ext.ope.recurrences import sums_so_far
from acme_ext.ope.task import EvaluationTask

if TYPE_CHECKING:
    from acme_ext.ope.diagnostics.checks import Caveat

_TRACE_MOMENT = 0.8  # The second moment of a trace falls by this factor each step, so that its variance stays bounded.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class QOnLog:
    """Q, and the density ratio ω that fitting it implies. Values are in the log's units.

    Attributes:
      start_values: The value of each episode's first state `[E]`.
      final_values: The value of the state that follows each episode's last step `[E]`.
      residuals: δ = r + γ·V(s') - Q(s, a) `[N]`. With a horizon, Q counts the steps that the row's episode has left.
      density_ratios: ω `[N]`, whose mean is the discounted number of steps that the policy lives.
      errors: ω·δ `[N]`, by which each row moves the value. With a horizon, it is summed over the steps.
      unbalanced: δ times what `carried_ratios` adds to ω `[N]`. Its mean is 0 if Q is right.
      outflow: The share of ω that ends or is discounted away. All that starts must, so it should be 1.
    """

    start_values: np.ndarray
    final_values: np.ndarray
    residuals: np.ndarray
    density_ratios: np.ndarray
    errors: np.ndarray
    unbalanced: np.ndarray
    outflow: float

    @property
    def value(self) -> float:
        return float(self.start_values.mean())

    @classmethod
    def mean(cls, members: Sequence[QOnLog]) -> QOnLog:
        """Returns the arrays of the members' mean Q."""
        means: dict[str, Any] = {name: np.mean([vars(x)[name] for x in members], axis=0) for name in vars(members[0])}
        return cls(**means)


class FittedQ:
    """The mean of one or more Q functions that were fitted apart.

    Attributes:
      members: Each of them on the task's log.
      on_log: Their mean.
      caveats: What went amiss in fitting.
      guesswork: How far the value could be off for want of any row that shows an action, where that is known.
      is_quick: Whether fitting another like it takes only a second or two.
      extends: Whether `on` can take it to the rest of a large log.
    """

    extends, is_quick = False, True
    guesswork = 0.0

    def __init__(self, members: Sequence[QOnLog], caveats: Sequence[Caveat] = ()) -> None:
        self.members, self.on_log, self.caveats = tuple(members), QOnLog.mean(members), tuple(caveats)

    def on(self, part: EvaluationTask) -> list[QOnLog]:
        """Returns the members on another part of the log."""
        raise NotImplementedError

    @functools.cached_property
    def consistent(self) -> QOnLog:
        """`on_log`, with each V exactly the mean of Q over the policy's actions, as `dr` needs."""
        return self.on_log

    def networks(self) -> dict[str, Any]:
        """Returns the Sonnet modules that a user can take away, by name."""
        return {}


def fitted_value(task: EvaluationTask, q: FittedQ) -> Measurement:
    """Returns the mean value of the start states.

    An episode moves it through its start state, and through ω·δ on its rows. The error of fitting has a part that
    differs between members and a part that they share, which is `shared_variance`.
    """
    influence = task.mean(q.on_log.start_values).influence + task.by_row(q.on_log.errors)
    return mean_of_members([member.value for member in q.members], influence, shared_variance(task, q.on_log))


def shared_variance(task: EvaluationTask, q: QOnLog) -> float:
    """Returns the square of the larger of two measures of Q's bias, plus `rare_variance`.

    Both are noisier than the estimate. So one counts up to the estimate's own noise, and beyond that if it is sure.
    """
    noise, sums = float(np.sum(task.by_row(q.errors) ** 2)), (carried_error(task, q), stitched_error(task, q))
    squares = (max(min(each.value**2, noise / 4), each.value**2 - 4 * each.sampling_variance) for each in sums)
    return max(squares) + rare_variance(task, q)


def rare_variance(task: EvaluationTask, q: QOnLog) -> float:
    """Returns what one more of the largest residuals would add, in a row with the weight of those that make the noise.

    A log that happens to hold few of some rare event understates both its effect and the noise. Otherwise it is small.
    """
    ratios = abs(q.density_ratios)
    weight = np.sum(ratios**3) / max(ratios @ ratios, 1e-300)
    return float(weight * abs(q.residuals[task.counted]).max() / len(ratios)) ** 2


def balanced_error(task: EvaluationTask, q: QOnLog) -> Measurement:
    """Returns the sum of the residuals under the fit's own ω. A solve for the fixed point makes it 0."""
    return Measurement(float(q.errors.mean()), task.by_row(q.errors))


def stitched_error(task: EvaluationTask, q: QOnLog) -> Measurement:
    """Returns the sum of the residuals under `stitched_ratios`. It is 0 if Q is right."""
    terms = stitched_ratios(task) * q.residuals
    return Measurement(float(terms.mean()), task.by_row(terms - q.errors))


def mean_of_members(values: Sequence[float], influence: np.ndarray, shared_variance: float) -> Measurement:
    """Returns the mean of M values. The truth counts as one more of them, so the mean misses it by s²(1 + 1/M)."""
    apart = float(np.var(values, ddof=1)) * (1 + 1 / len(values)) if len(values) > 1 else 0.0
    freedom = (len(values) - 1) * ((apart + shared_variance) / apart) ** 2 if apart else np.inf
    return Measurement(float(np.mean(values)), influence, apart + shared_variance, freedom)


def carried_error(task: EvaluationTask, q: QOnLog) -> Measurement:
    """Returns the sum of the residuals under weights that the fit has not balanced. It is 0 if Q is right.

    The truth is the estimate plus the residuals' sum under the true density ratio. ω cannot show that sum, since it is
    made of the same features as Q. Carried a few steps along the episodes by importance ratios, it is still a density
    ratio, and now also tells apart the states that the features confuse.
    """
    return Measurement(float(np.mean(q.errors + q.unbalanced)), task.by_row(q.unbalanced))


def mix(base: np.ndarray, focus: np.ndarray, share: float, mean: float | None = None) -> np.ndarray:
    """Returns weights of mean 1, of which `share` follows `focus`. `base` has mean 1, and keeps every row in play."""
    mean = focus.mean() if mean is None else mean
    return (1 - share) * base + share * focus / mean if mean > 0 else base


def carried_ratios(
    rows: Dataset, discount: float, density_ratios: np.ndarray, affinity: np.ndarray, start_mass: np.ndarray
) -> np.ndarray:
    """Returns the weights of `carried_error`, given the start states' density over the log's for each of the `rows`."""
    decay = np.sqrt(_TRACE_MOMENT / max(1.0, np.mean(affinity**2)))
    inflow = (1 - decay) * density_ratios + decay * affinity * start_mass
    growth = 2 if rows.num_actions else 1  # A continuous action's ratio is blurred, and its errors would compound.
    carry = discount * np.roll(rows.discounts, 1).astype(float)
    return sums_so_far(inflow, np.minimum(decay * carry * affinity, growth) * (rows.steps > 0))
