"""Further columns of the state. Only the nuisances see them: a policy keeps to the listed features."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Memory:
    """Some columns, before each row's action and after its outcome.

    Each is a function of the earlier ones and of that row, so the Bellman equation holds for the larger state.

    Attributes:
      now: `[N, M]`.
      following: `[N, M]`.
      is_curved: Whether Q may bend along each `[M]`. It is linear in the others.
      is_category: Whether each value of a column may have an effect of its own `[M]`.
    """

    now: np.ndarray
    following: np.ndarray
    is_curved: np.ndarray
    is_category: np.ndarray

    @classmethod
    def of(cls, now: np.ndarray, following: np.ndarray, *, curved: bool = False, category: bool = False) -> Memory:
        """Takes one column `[N]` or several, all of one kind."""
        now, following = (each.reshape(len(each), -1).astype(float) for each in (now, following))
        return cls(now, following, np.full(now.shape[1], curved), np.full(now.shape[1], category))

    @classmethod
    def after(cls, following: np.ndarray, steps: np.ndarray, *, curved: bool = False) -> Memory:
        """Takes what each row leaves behind. An episode starts with 0."""
        return cls.of(shifted(following, steps, 1), following, curved=curved)

    def take(self, rows: np.ndarray | slice) -> Memory:
        """Returns that of some of the rows."""
        return dataclasses.replace(self, now=self.now[rows], following=self.following[rows])

    @classmethod
    def join(cls, parts: Sequence[Memory]) -> Memory:
        """Puts the columns side by side."""
        return cls(*(np.hstack([getattr(part, field.name) for part in parts]) for field in dataclasses.fields(cls)))


def shifted(values: np.ndarray, steps: np.ndarray, lag: int) -> np.ndarray:
    """Returns the values `[N, ...]` of `lag` rows earlier in the same episode, or 0."""
    return (np.roll(values, lag, axis=0).T * (steps >= lag)).T
