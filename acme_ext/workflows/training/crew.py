"""Keeps the players of a distributed run at work, and replaces those that are lost."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import ray
import tqdm
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from acme_ext.errors import Error
from acme_ext.workflows import stopping
from acme_ext.workflows.training.lesson import Course
from acme_ext.workflows.training.remote import Blocking, Hub, Player

_STRETCH = 100  # Steps. Longer ones cost fewer calls, and are played with older weights.
_LOSSES_IN_A_ROW = 3  # For each player. So many with no step taken between them are no accident.
_PATIENCE_SECONDS = 60


class _Job(NamedTuple):
    player: Any
    steps: int


class Crew:
    """Players that take exactly `course.settings["steps"]` steps between them.

    Attributes:
      counts: The shared counter's `steps` and `episodes`, as of the last `collect`.
    """

    def __init__(self, course: Course, size: int, counts: Mapping[str, int]) -> None:
        """Starts the players on the Ray that is connected, and has them count on from `counts`."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._hub = _start(Hub, num_cpus=0, scheduling_strategy=here)
        self._course, self._size, self._numbers, self._losses = course, size, itertools.count(), 0
        self._idle: list[Any] = []
        self._busy: dict[ray.ObjectRef, _Job] = {}
        self.counts = {name: counts.get(name, 0) for name in ("steps", "episodes")}
        self._hub.increment.remote(**self.counts)
        for _ in range(size):
            self._hire()

    def dispatch(self, weights: list[np.ndarray], max_priority: float) -> None:
        """Publishes the policy, and gives each idle player a stretch of the steps that are left."""
        with _needing_the_hub():
            Blocking(self._hub).publish(weights)
        left = self._course.settings["steps"] - self.counts["steps"] - sum(job.steps for job in self._busy.values())
        while self._idle and left > 0:
            job = _Job(self._idle.pop(), min(_STRETCH, left))
            self._busy[job.player.play.remote(job.steps, max_priority)] = job
            left -= job.steps

    def collect(self) -> list[float]:
        """Waits until a player is done or lost, and returns the returns of the episodes completed since last time."""
        self._wait()
        returns = []
        for done in ray.wait(list(self._busy), num_returns=len(self._busy), timeout=0)[0]:
            job = self._busy[done]
            try:
                returns += ray.get(done)
            except ray.exceptions.RayTaskError as error:  # It raised. Any other error of Ray's means that it is gone.
                raise error.cause if isinstance(error.cause, Error) else error from None
            except ray.exceptions.RayError as error:
                self._replace(job.player, error)
            else:
                self._idle.append(job.player)
                self._losses = 0 if job.steps else self._losses
            del self._busy[done]
        with _needing_the_hub():
            self.counts = Blocking(self._hub).get_counts()
        return returns

    def close(self) -> None:
        """Ends the processes, which would otherwise outlive the run on a Ray that the program keeps."""
        for handle in (*self._idle, *(job.player for job in self._busy.values()), self._hub):
            ray.kill(handle)

    def _hire(self) -> None:
        player = _start(Player, num_cpus=1)
        self._busy[player.set_up.remote(self._course, self._hub, next(self._numbers), os.getcwd())] = _Job(player, 0)

    def _replace(self, player: Any, error: Exception) -> None:
        ray.kill(player)  # It may be only out of reach.
        self._losses += 1
        if self._losses >= _LOSSES_IN_A_ROW * self._size:
            raise Error(
                f"{self._losses} actors in a row were lost before finishing any steps. Train without --actors to see "
                f"whether the environment crashes, and check that each node has the same packages. Ray said: {error}"
            )
        tqdm.tqdm.write(f"An actor was lost after step {self.counts['steps']}. Starting another.", sys.stderr)
        self._hire()

    def _wait(self) -> None:
        patience = time.monotonic() + _PATIENCE_SECONDS
        while not ray.wait(list(self._busy), timeout=0.2)[0]:
            stopping.check()
            if time.monotonic() > patience:
                patience = float("inf")
                message = f"No actor has answered for {_PATIENCE_SECONDS} s. Each needs a free CPU of the Ray cluster."
                tqdm.tqdm.write(message, sys.stderr)


def _start(cls: type, **options: Any) -> Any:
    return ray.remote(**options)(cls).remote()


@contextlib.contextmanager
def _needing_the_hub() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise Error(
            f"The Ray process that holds the run's counter and weights was lost. Check that Ray is up. It said: {error}"
        ) from error
