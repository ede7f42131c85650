"""A fitted Q function and its density ratio, as arrays over the log."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.errors import InputError

if TYPE_CHECKING:
    from acme_ext.ope.diagnostics.caveat import Caveat
    from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class QOnLog:
    """Q, and the density ratio ω that goes with it. Values are in the log's units.

    Attributes:
      start_values: The value of each episode's first state `[E]`.
      final_values: The value of the state that follows each episode's last step `[E]`.
      residuals: δ = r + γ·V(s') - Q(s, a) `[N]`. With a horizon, Q counts the steps that the row's episode has left.
      density_ratios: ω `[N]`, whose mean is the discounted number of steps that the policy lives.
      errors: ω·δ `[N]`, by which each row moves the value. With a horizon, it is summed over the steps.
      outflow: The share of ω that ends or is discounted away. All that starts must, so it should be 1.
      start_weights: Each episode's sample weight `[E]`. ω holds those of the rows.
    """

    start_values: np.ndarray
    final_values: np.ndarray
    residuals: np.ndarray
    density_ratios: np.ndarray
    errors: np.ndarray
    outflow: float
    start_weights: np.ndarray | float = 1.0

    @property
    def value(self) -> float:
        return float(np.mean(self.start_weights * self.start_values))

    @classmethod
    def mean(cls, members: Sequence[QOnLog], weights: np.ndarray | None = None) -> QOnLog:
        """Returns the arrays of the members' mean Q."""
        means: dict[str, Any] = {
            name: np.average(np.broadcast_arrays(*(vars(x)[name] for x in members)), axis=0, weights=weights)
            for name in vars(members[0])
        }
        return cls(**means)


class FittedQ:
    """The mean of one or more Q functions that were fitted apart.

    Attributes:
      members: Each of them on the task's log.
      on_log: Their mean.
      caveats: What went amiss in fitting.
      is_quick: Whether fitting another like it takes only a second or two.
      reach: How many times as far from the logger's mean as the farthest logged action its errors can be believed.
      extends: Whether `on` can take it to the rest of a large log.
    """

    extends = False
    is_quick = True
    reach = 1.0

    def __init__(self, members: Sequence[QOnLog], caveats: Sequence[Caveat] = ()) -> None:
        self.members = tuple(members)
        self.on_log = QOnLog.mean(members)
        self.caveats = tuple(caveats)

    @property
    def fit_variance(self) -> tuple[float, float]:
        """What the luck of training adds to the value's variance, and the degrees of freedom of that.

        The truth counts as one more of the M members, so their mean misses it by s²(1 + 1/M).
        """
        if (count := len(self.members)) == 1:
            return 0.0, np.inf
        return float(np.var([member.value for member in self.members], ddof=1)) * (1 + 1 / count), count - 1

    @functools.cached_property
    def correction(self) -> float:
        """What the doubly robust score adds to its value."""
        return float(self.on_log.errors.mean())

    def on(self, part: EvaluationTask) -> QOnLog:
        """Returns the members' mean on another part of the log."""
        raise InputError("This fit cannot be taken to other episodes, so it has no held-out loss.")

    @functools.cached_property
    def consistent(self) -> QOnLog:
        """`on_log`, with each V exactly the mean of Q over the policy's actions, as weights along episodes need."""
        return self.on_log

    def networks(self) -> dict[str, Any]:
        """Returns the Sonnet modules that a user can take away, by name."""
        return {}

    def shared_networks(self) -> dict[str, Any]:
        """Likewise, those that serve every policy."""
        return {}
