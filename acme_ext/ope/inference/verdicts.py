"""From measurements to what is reported: values that the rewards allow, differences, and verdicts."""

from __future__ import annotations

from typing import Literal

import numpy as np
from scipy import special

from acme_ext.ope.inference.measurement import CONFIDENCE, Estimate, Measurement
from acme_ext.ope.task import EvaluationTask

Decision = Literal["better", "worse", "cannot_tell"]

_POWER = 0.8
_MOST_GROWTH = 100  # A difference that would take a log this many times as long is as good as none.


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
    paired = (candidate - baseline).interval(confidence)
    low, high = np.clip(paired, least - theirs.interval[1], most - theirs.interval[0]).tolist()
    return Estimate(value, (min(low, value) - task.rounding, max(high, value) + task.rounding))


def decide(gain: Estimate) -> Decision:
    """Says on which side of 0 the whole interval of a difference lies, if on either."""
    low, high = gain.interval
    return "better" if low > 0 else "worse" if high < 0 else "cannot_tell"


def voided(gain: Estimate) -> Estimate:
    """Stretches the interval of a difference to 0, where the log cannot support its sign."""
    return Estimate(gain.value, (min(gain.interval[0], 0.0), max(gain.interval[1], 0.0)))


def episodes_needed(task: EvaluationTask, candidate: Measurement, baseline: Measurement) -> int | None:
    """Returns how many more would settle a difference of this size four times in five, or None if none would.

    As much of a value's error of fitting as exceeds its sampling error is taken for a bias, which more episodes leave.
    """
    gain = candidate - baseline
    bias = sum(max(0.0, each.fit_variance - each.sampling_variance) for each in (candidate, baseline))
    noise = gain.sampling_variance + gain.fit_variance - bias
    size = max(0.0, abs(gain.value) - task.rounding - gain.bounds[int(gain.value < 0)])
    room = (size / special.ndtri([(1 + CONFIDENCE) / 2, _POWER]).sum()) ** 2 - bias
    if room * _MOST_GROWTH <= noise or room <= 0:
        return None
    logged = task.num_logged if task.stream is None else task.stream.num_episodes
    return int(float(f"{max(1.0, noise / room - 1) * logged:.2g}"))


def _is_lost(task: EvaluationTask, measurement: Measurement) -> bool:
    return bool(is_out_of_range(task, measurement) and np.isfinite(task.value_range).all())
