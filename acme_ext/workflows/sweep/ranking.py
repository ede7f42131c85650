"""Means over seeds, and the order of settings where no true value is known."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import special

_Key = TypeVar("_Key", bound=Hashable)
_RESAMPLES = 2000
_NORMAL_WIDTH = 2 * 1.96  # Of a 95% interval, in standard errors.


@dataclasses.dataclass(frozen=True)
class Mean:
    """A mean over seeds, with Student's 95% interval if there are several."""

    value: float
    interval: tuple[float, float] | None
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Mean:
        mean = math.fsum(values) / len(values)
        count = len(values)
        if count == 1:
            return cls(mean, None, 1)
        reach = float(special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
        return cls(mean, (mean - reach, mean + reach), count)

    @classmethod
    def interquartile(cls, values: Sequence[float]) -> Mean:
        """Returns the interquartile mean in its place, with a bootstrap interval."""
        array = np.array(values, float)
        low, high = bootstrap_interval(array).tolist()
        return cls(float(interquartile_mean(array)), (low, high) if len(array) > 1 else None, len(array))


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Returns the mean of the middle half along the last axis, which a wild seed cannot move (Agarwal et al. 2021)."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def bootstrap_interval(values: np.ndarray) -> np.ndarray:
    """Returns a 95% percentile interval `[2, ...]` for the interquartile mean over the seeds, in the last axis."""
    count = values.shape[-1]
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    return np.quantile(interquartile_mean(values[..., draws]), [0.025, 0.975], axis=-1)


@dataclasses.dataclass(frozen=True)
class Answer:
    """What one trial shows of the error of its estimate of one policy.

    Attributes:
      width: That of its 95% interval.
      misfit: How far the errors of its Q function could move the value. It is 0 if the answer rests on none.
    """

    width: float
    misfit: float


def doubt(answers: Sequence[Answer]) -> float:
    """Returns a stand-in for the root mean square error of a setting's answers. No other setting plays a part in it.

    Squared error is variance plus squared bias. An interval shows the variance, and only as much of the bias as a sum
    of residuals does. The misfit stands for the rest.
    """
    errors = [math.hypot(answer.width / _NORMAL_WIDTH, answer.misfit) for answer in answers]
    return math.hypot(*errors) / math.sqrt(len(errors))


def ranks(keys: Mapping[_Key, tuple[float, ...]]) -> dict[_Key, int]:
    """Counts from 1 for the least key. Equals share a rank."""
    return {setting: 1 + sum(other < key for other in keys.values()) for setting, key in keys.items()}
