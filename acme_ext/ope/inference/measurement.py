"""From influences to intervals, differences and decisions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import special

if TYPE_CHECKING:
    from acme_ext.ope.task import EvaluationTask

Decision = Literal["better", "worse", "cannot_tell"]

CONFIDENCE = 0.95

_POWER = 0.8
_MOST_GROWTH = 100  # A difference that would take a log this many times as long is as good as none.


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    interval: tuple[float, float]


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    """A value and what is known of its error.

    Attributes:
      value: The estimate.
      influence: Each episode's share of the sampling error `[U]`, which is their sum. See `EvaluationTask.units`.
      fit_variance: The expected square of any further error: a bias, or the luck of training.
      fit_freedom: The degrees of freedom with which that is known.
    """

    value: float
    influence: np.ndarray
    fit_variance: float = 0.0
    fit_freedom: float = np.inf

    @property
    def sampling_variance(self) -> float:
        return float(np.var(self.influence, ddof=1) * len(self.influence)) if len(self.influence) > 1 else 0.0

    def interval(self, confidence: float = CONFIDENCE) -> tuple[float, float]:
        """Returns Student's interval, with Welch's degrees of freedom for the sum of the two variances."""
        sampling = self.sampling_variance
        if not (total := sampling + self.fit_variance):
            return self.value, self.value
        doubt = (sampling / total) ** 2 / self._freedom() + (self.fit_variance / total) ** 2 / self.fit_freedom
        margin = float(special.stdtrit(1 / max(doubt, 1e-9), (1 + confidence) / 2) * np.sqrt(total))
        return self.value - margin, self.value + margin

    def __sub__(self, other: Measurement) -> Measurement:
        """Pairs the two by episode, so that the luck which they share cancels."""
        return Measurement(
            self.value - other.value,
            self.influence - other.influence,
            self.fit_variance + other.fit_variance,
            max(self, other, key=lambda part: part.fit_variance).fit_freedom,
        )

    def _freedom(self) -> float:
        """A variance that a few episodes dominate is known only as well as one from those few."""
        squares = np.square(self.influence - self.influence.mean())
        wobble = np.var(squares / squares.sum()) * len(squares) if squares.any() else 0.0
        return max(1.0, min(len(squares) - 1, 2 / max(wobble, 1e-12)))


def blend(parts: Sequence[Measurement]) -> Measurement:
    """Returns a mean that favours the precise, with an interval that holds each one's value.

    An estimator may be wrong about its own precision, so the weights go by the width and not by its square.
    """
    values, widths = np.array([[part.value, np.ptp(part.interval())] for part in parts]).T
    weights = 1 / np.maximum(widths, 1e-300)
    weights /= weights.sum()
    value, influence = float(weights @ values), weights @ np.array([part.influence for part in parts])
    own = float(weights @ np.sqrt([part.fit_variance for part in parts])) ** 2
    return Measurement(value, influence, max(own, float(np.max(abs(values - value)) / 1.96) ** 2))


def is_out_of_range(task: EvaluationTask, measurement: Measurement) -> bool:
    """Whether no sequence of the logged rewards could give the value, by more than sampling explains."""
    low, high = task.value_range
    slack = task.tolerance + min(2 * measurement.sampling_variance**0.5, 0.05 * (high - low))
    return not low - slack <= measurement.value <= high + slack


def feasible(task: EvaluationTask, measurement: Measurement) -> Estimate:
    """Keeps to what the rewards allow. A value far beyond that says only that the truth could be anywhere in it."""
    bounds = task.value_range
    interval = bounds if _is_lost(task, measurement) else measurement.interval()
    value, low, high = np.clip([measurement.value, *interval], *bounds).tolist()
    return Estimate(value, (low - task.rounding, high + task.rounding))


def difference(
    task: EvaluationTask, candidate: Measurement, baseline: Measurement, confidence: float = CONFIDENCE
) -> Estimate:
    """Returns the difference of the two feasible values, with the paired interval kept to what the rewards allow."""
    ours, theirs = feasible(task, candidate), feasible(task, baseline)
    value = ours.value - theirs.value
    if _is_lost(task, candidate) or _is_lost(task, baseline):
        return Estimate(value, (ours.interval[0] - theirs.interval[1], ours.interval[1] - theirs.interval[0]))
    least, most = task.value_range
    low, high = np.clip(
        (candidate - baseline).interval(confidence), least - theirs.interval[1], most - theirs.interval[0]
    )
    return Estimate(value, (min(float(low), value), max(float(high), value)))


def decide(task: EvaluationTask, gain: Estimate) -> Decision:
    """Says on which side of 0 the whole interval of a difference lies, if on either."""
    low, high = gain.interval
    return "better" if low > task.rounding else "worse" if high < -task.rounding else "cannot_tell"


def episodes_needed(task: EvaluationTask, candidate: Measurement, baseline: Measurement) -> int | None:
    """Returns how many more would settle a difference of this size four times in five, or None if none would.

    As much of a value's error of fitting as exceeds its sampling error is taken for a bias, which more episodes leave.
    """
    gain = candidate - baseline
    bias = sum(max(0.0, each.fit_variance - each.sampling_variance) for each in (candidate, baseline))
    noise = gain.sampling_variance + gain.fit_variance - bias
    room = (max(0.0, abs(gain.value) - task.rounding) / special.ndtri([(1 + CONFIDENCE) / 2, _POWER]).sum()) ** 2 - bias
    if room * _MOST_GROWTH <= noise or room <= 0:
        return None
    logged = task.num_logged if task.stream is None else task.stream.num_episodes
    return int(float(f"{max(1.0, noise / room - 1) * logged:.2g}"))


def _is_lost(task: EvaluationTask, measurement: Measurement) -> bool:
    return bool(is_out_of_range(task, measurement) and np.isfinite(task.value_range).all())
