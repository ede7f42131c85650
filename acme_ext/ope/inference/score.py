"""The doubly robust score, V(s₀) + Σ ω·δ. Its mean is off by the error of Q times the error of ω."""

from __future__ import annotations

import threading
from collections.abc import Iterable

import numpy as np

from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_ONE_AT_A_TIME = threading.Lock()  # Each pass over a stream holds a part of the log in memory.


def score(task: EvaluationTask, q: QOnLog) -> Measurement:
    """Returns its mean over the task's log, with each unit's influence."""
    starts = task.mean(q.start_values)
    correction = float(q.errors.mean())
    return Measurement(starts.value + correction, starts.influence + task.by_row(q.errors - correction))


def shrunk_correction(task: EvaluationTask, errors: np.ndarray, fit_variance: float) -> float:
    """Returns the mean of ω·δ `[N]`, times the fit's share of the two errors, since it can be far the noisier.

    The fit's squared error is `fit_variance` or, if that is more, what noise cannot explain of the mean's square.
    """
    mean = errors.mean()
    noise = np.sum(task.by_row(errors - mean) ** 2)
    own = max(fit_variance, mean**2 - noise)
    return float(mean * own / max(own + noise, 1e-300))


def unseen_event(task: EvaluationTask, ratios: np.ndarray, residuals: np.ndarray) -> float:
    """Returns the variance that one more of the rarest events would add, at the weight that makes the noise.

    A log whose heavy rows happen to lack such an event understates both its effect and the noise, and no resampling can
    show that. Adding one is the remedy of Agresti and Coull (1998) for a proportion. A residual counts by what its
    square has over 2·ln N variances, the most that N normal ones would reach.
    """
    seen = residuals[task.counted]
    weights = abs(ratios)
    excess = max(0.0, np.max(seen**2) - 2 * np.log(len(seen)) * np.mean(seen**2))
    weight = np.sum(weights**3) / max(weights @ weights, 1e-300)
    return float(excess * (weight / len(weights)) ** 2)


def score_on_stream(task: EvaluationTask, q: FittedQ) -> Measurement:
    """Returns the same over every episode of a stream, with the nuisances of its sample."""
    assert task.stream is not None
    count = len(task.units)
    seen = 0
    starts, corrections = np.zeros((2, 2, count))  # For each unit, a sum and the number of its terms.
    with _ONE_AT_A_TIME:
        for part in task.parts():
            task.options.monitor.advance("whole log", seen / task.stream.num_episodes)
            seen += part.num_logged
            found = q.on(part)
            weights = part.units.start_weights
            starts += [
                np.bincount(part.units.of_episodes, terms, count) for terms in (weights * found.start_values, weights)
            ]
            corrections += [part.units.sums(found.errors), np.bincount(part.units.of_rows, minlength=count)]
    return _sum_of_means([starts, corrections])


def _sum_of_means(tallies: Iterable[np.ndarray]) -> Measurement:
    value = 0.0
    influence = np.zeros(())
    for sums, counts in tallies:
        mean = sums.sum() / counts.sum()
        value += float(mean)
        influence = influence + (sums - counts * mean) / counts.sum()
    return Measurement(value, influence)
