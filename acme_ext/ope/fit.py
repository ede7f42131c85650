"""How a fit is asked for and watched, and what comes of it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from acme_ext import files
from acme_ext.networks import StateActionFeatures
from acme_ext.ope.solution import Solution


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    """Q = features·weight and ω = u·features·alpha at the end of one cycle of training, solved on every row."""

    features: StateActionFeatures
    weight: np.ndarray
    alpha: np.ndarray
    solution: Solution


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """A trained Q function: the mean of its members.

    Attributes:
      members: From the last cycles, oldest first. Each of those cycles went without another fold of the episodes.
      row_weights: How often each row was drawn at the end of training.
      steps: The number of updates.
      converged: Whether the oldest and the newest member give the same estimate, and fit about as well.
      instruments: DFIV's ψ.
    """

    members: tuple[Member, ...]
    row_weights: np.ndarray
    steps: int
    converged: bool
    instruments: StateActionFeatures | None = None

    @functools.cached_property
    def solution(self) -> Solution:
        """The mean of the members' solutions."""
        return Solution.mean([member.solution for member in self.members])


class Watcher:
    """Is told how a fit goes. This one ignores it."""

    def start(self, steps: int, finished: bool) -> None:
        """A checkpoint has restored this many steps, which may be none or all."""

    def record(self, row: Mapping[str, float]) -> None:
        """Here is a point of the learning curve."""

    def advance(self, share: float) -> None:
        """About this share of the work is done. If this raises, the fit saves and ends."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """How one fit is run and watched. None of it but the first three changes the result.

    Attributes:
      seed: Decides the initial weights and the batches.
      steps: How long to train, or None to go by the discount and by convergence.
      brief: Whether one short cycle and one member will do.
      directory: The run folder, or None to save nothing.
      name: The fit's place under `checkpoints/`.
      checkpoint_interval_minutes: How often to save within a cycle.
      watcher: Is told how the fit goes.
    """

    seed: int = 0
    steps: int | None = None
    brief: bool = False
    directory: files.PathLike | None = None
    name: str = "default"
    checkpoint_interval_minutes: float = 10.0
    watcher: Watcher = dataclasses.field(default_factory=Watcher)
