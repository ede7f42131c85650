"""A fitted Q function as arrays over the log, which is all that estimators see of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A solved last layer. Values are in the log's units, and rows are those of `Question.data`.

    Attributes:
      start_values: The value of each episode's first state `[E]`.
      final_values: The value of the state that follows each episode's last step `[E]`.
      density_ratios: The implied ω `[N]`, whose mean is the discounted number of steps that the target lives.
      residuals: r + γ·d·V(s') - Q(s, a) `[N]`.
      member_values: If this is the mean of several solutions, the value of each.
    """

    start_values: np.ndarray
    final_values: np.ndarray
    density_ratios: np.ndarray
    residuals: np.ndarray
    member_values: tuple[float, ...] = ()

    @property
    def value(self) -> float:
        return float(self.start_values.mean())

    @classmethod
    def mean(cls, members: Sequence[Solution]) -> Solution:
        """Returns the arrays of the members' mean Q."""
        names = [field.name for field in dataclasses.fields(cls) if field.name != "member_values"]
        arrays = {name: np.mean([getattr(member, name) for member in members], axis=0) for name in names}
        return cls(**arrays, member_values=tuple(member.value for member in members))
