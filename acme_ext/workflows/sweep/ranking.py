"""Means over seeds, and the order of settings where no true value is known."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import special

_Key = TypeVar("_Key", bound=Hashable)
_NORMAL_WIDTH = 2 * 1.96  # Of a 95% interval, in standard errors.


@dataclasses.dataclass(frozen=True)
class Mean:
    """A mean over seeds, with Student's 95% interval if there are several."""

    value: float
    interval: tuple[float, float] | None
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Mean:
        mean, count = math.fsum(values) / len(values), len(values)
        if count == 1:
            return cls(mean, None, 1)
        reach = float(special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
        return cls(mean, (mean - reach, mean + reach), count)


@dataclasses.dataclass(frozen=True)
class Answer:
    """One trial's estimate of one policy.

    Attributes:
      policy: The policy's name.
      value: The estimate.
      width: That of its 95% interval.
      self_check_gap: By how much the trial missed the logging policy's observed return.
    """

    policy: str | None
    value: float
    width: float
    self_check_gap: float

    @property
    def own_error(self) -> float:
        """The error that the trial itself admits to."""
        return math.hypot(self.width / _NORMAL_WIDTH, self.self_check_gap)


def doubts(answers: Mapping[_Key, Sequence[Answer]]) -> dict[_Key, float]:
    """Returns a stand-in for the root mean square error of each setting, given its answers to one question.

    Squared error is variance plus squared bias. An interval shows the variance. Bias shows in the self-check, and in
    the distance from the consensus of all answers, which also grows where a setting's seeds disagree.
    """
    everything = [answer for each in answers.values() for answer in each]
    consensus = {
        policy: _consensus([answer for answer in everything if answer.policy == policy])
        for policy in {answer.policy for answer in everything}
    }
    return {
        setting: math.hypot(*(math.hypot(a.own_error, a.value - consensus[a.policy]) for a in each)) / len(each) ** 0.5
        for setting, each in answers.items()
    }


def ranks(keys: Mapping[_Key, tuple[float, ...]]) -> dict[_Key, int]:
    """Counts from 1 for the least key. Equals share a rank."""
    return {setting: 1 + sum(other < key for other in keys.values()) for setting, key in keys.items()}


def _consensus(answers: Sequence[Answer]) -> float:
    """Returns the median, with each answer weighted by its precision. Vague answers cannot outvote sharp ones."""
    values, errors = np.array(sorted((answer.value, answer.own_error) for answer in answers)).T
    errors = np.clip(errors, 1e-150, 1e150)
    below = np.cumsum((errors.min() / errors) ** 2)
    return float(np.mean([values[np.searchsorted(below, below[-1] / 2, side)] for side in ("left", "right")]))
