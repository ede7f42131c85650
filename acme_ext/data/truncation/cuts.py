"""Steps whose outcome is half known: the episode went on, but the log does not say where to."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tree

from acme_ext.data.frozen import FrozenNest, Nest, map_nest, take

SAMPLING_ARRAYS = ("sample_weights", "clusters")
"""What is the same in every step of an episode."""

STEP_ARRAYS = (
    *("observations", "actions", "rewards", "action_probs", "durations", "step_discounts", "ids", "extras"),
    *SAMPLING_ARRAYS,
    "times",
)
"""What a cut step has in common with a transition."""

ALONE = -1


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class CutSteps:
    """C steps that have a reward and did not end their episode, but have no next observation.

    Leaving them out while keeping the steps that terminate would make every end seem likelier than it is.

    Attributes:
      episodes: The episode of each step `[C]`, or -1 for a step that is all there is of its episode.
      positions: How many of that episode's transitions come before it `[C]`. By default, all do.
      observations: As in a `Dataset`, like the arrays that follow.
    """

    episodes: np.ndarray
    observations: Nest = FrozenNest()  # noqa: RUF009
    actions: np.ndarray
    rewards: np.ndarray
    positions: np.ndarray = None  # type: ignore[assignment]  # A `Dataset` fills them in.
    action_probs: np.ndarray | None = None
    durations: np.ndarray | None = None
    step_discounts: np.ndarray | None = None
    sample_weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    times: np.ndarray | None = None
    ids: np.ndarray | None = None
    extras: Nest = FrozenNest(optional=True)  # noqa: RUF009

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def alone(self) -> np.ndarray:
        """Whether each step is all there is of its episode `[C]`."""
        return self.episodes == ALONE

    def take(self, rows: np.ndarray, **changes: np.ndarray) -> CutSteps:
        """Returns some of the steps."""
        return CutSteps(**{name: take(values, rows) for name, values in vars(self).items()} | changes)

    @classmethod
    def join(cls, parts: Sequence[CutSteps], names: Sequence[str]) -> CutSteps:
        """Lays the named arrays of several end to end."""
        arrays = {name: [getattr(part, name) for part in parts] for name in ("episodes", "positions", *names)}
        return cls(**{name: map_nest(lambda *leaves: np.concatenate(leaves), *each) for name, each in arrays.items()})


class Timeline(NamedTuple):
    """Every step of a log in order, cut or whole, as a file holds them.

    Attributes:
      arrays: The `STEP_ARRAYS` that the log has, and `next_observations`, where a cut step repeats its own.
      cut: Whether each row is a cut step.
      lengths: The number of rows in each episode.
      terminated: As in a `Dataset`.
    """

    arrays: dict[str, Nest]
    cut: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray

    def followed_by(self, other: Timeline) -> Timeline:
        """Returns the episodes of both."""
        return tree.map_structure(lambda x, y: None if x is None else np.concatenate([x, y]), self, other)

    def separated(self) -> dict[str, Any]:
        """Returns the arguments of a `Dataset`, with the cut steps beside the others. It takes the arrays over."""
        arrays = {name: x for name, x in self.arrays.items() if name != "step_discounts" or (x != 1).any()}
        rows = np.flatnonzero(self.cut)
        ends = np.cumsum(self.lengths)
        episodes = np.searchsorted(ends, rows, side="right")
        lengths = self.lengths - np.bincount(episodes, minlength=len(ends))
        kept = lengths > 0
        fields = {name: take(nest, ~self.cut if rows.size else slice(None)) for name, nest in arrays.items()}
        fields |= {"episode_lengths": lengths[kept], "terminated": self.terminated[kept]}
        if rows.size:
            earlier = rows - np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[episodes]
            fields["cut_steps"] = CutSteps(
                episodes=np.where(kept, np.cumsum(kept) - 1, ALONE)[episodes],
                positions=earlier,
                **{name: take(nest, rows) for name, nest in arrays.items() if name in STEP_ARRAYS},
            )
        return fields


def steps_of(lengths: np.ndarray) -> np.ndarray:
    """Returns the position of each row within its episode."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
