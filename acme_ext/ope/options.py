"""How fits are run, kept and watched."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

History = Literal["auto", "none"]

SHARED = "(shared)"
"""Stands in a policy's place among the curves, checkpoints and snapshots, for a fit that serves them all."""


class Monitor:
    """Is told how the fits of one policy go, each under its estimator's name. This one ignores them."""

    def start(self, name: str, steps: int, finished: bool) -> None:
        """A checkpoint has restored this many steps, which may be none or all."""

    def record(self, name: str, row: Mapping[str, float]) -> None:
        """Here is a point of the learning curve."""

    def advance(self, name: str, share: float) -> None:
        """About this share of the fit is done. If this raises, the fit saves and ends."""

    def shared(self) -> Monitor:
        """Returns the monitor of a fit that serves every policy."""
        return self


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitOptions:
    """None but the first seven changes a result.

    Attributes:
      seed: Decides the initial weights and every draw.
      history: Whether the state may grow by summaries of earlier rows and of the date.
      covariates: Kept columns that are known before the first action, though they are no features.
      steps: How long to train a network, or None to go by the task and by convergence.
      network: The description of Q's hidden layers, which then see images at full size.
      warm_start: Whether DFIV starts from FQE's features.
      brief: Whether one short cycle of training will do.
      directory: The run folder, or None to save nothing.
      subdirectory: The policy's place under `checkpoints/`.
      checkpoint_interval_minutes: How often to save within a cycle.
      monitor: Is told how the fits go.
    """

    seed: int = 0
    history: History = "auto"
    covariates: tuple[str, ...] = ()
    steps: int | None = None
    network: Mapping[str, Any] | None = None
    warm_start: bool = False
    brief: bool = False
    directory: Path | None = None
    subdirectory: str = "default"
    checkpoint_interval_minutes: float = 10.0
    monitor: Monitor = dataclasses.field(default_factory=Monitor)
