"""Keeps the actors of a distributed run at work, and replaces those that are lost."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import ray
import tqdm
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from acme_ext.errors import Error
from acme_ext.workflows import cluster
from acme_ext.workflows.training.remote import Blocking, Hub, RemoteActor
from acme_ext.workflows.training.task import Task

_STRETCH = 100  # Steps. Longer ones cost fewer calls, and are played with older weights.
_LOSSES_IN_A_ROW = 3  # For each actor. So many with no step taken between them are no accident.
_PATIENCE_SECONDS = 60


class _Job(NamedTuple):
    actor: Any
    steps: int  # 0 while it starts.


class ActorPool:
    """Actors that take exactly `task.settings["steps"]` steps between them.

    Attributes:
      counts: The shared counter's `steps` and `episodes`, as of the last `collect`.
    """

    def __init__(self, task: Task, size: int, counts: Mapping[str, int]) -> None:
        """Starts the actors on the Ray that is connected, and has them count on from `counts`."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._hub, self._waiter = _start(Hub, num_cpus=0, scheduling_strategy=here), cluster.Waiter()
        self._task, self._size, self._numbers, self._losses = task, size, itertools.count(), 0
        self._idle: list[Any] = []
        self._busy: dict[ray.ObjectRef, _Job] = {}
        self.counts = {name: counts.get(name, 0) for name in ("steps", "episodes")}
        self._hub.increment.remote(**self.counts)
        for _ in range(size):
            self._add()

    def publish(self, weights: list[np.ndarray]) -> None:
        """Sets the policy of the work to come."""
        with _needing_the_hub():
            Blocking(self._hub).publish(weights)

    def dispatch(self, max_priority: float) -> None:
        """Gives each idle actor a stretch of the steps that are left."""
        left = self._task.settings["steps"] - self.counts["steps"] - sum(job.steps for job in self._busy.values())
        while self._idle and left > 0:
            job = _Job(self._idle.pop(), min(_STRETCH, left))
            self._busy[job.actor.play.remote(job.steps, max_priority)] = job
            left -= job.steps

    def collect(self) -> list[float]:
        """Waits until an actor is done or lost, and returns the returns of the episodes completed since last time."""
        returns = []
        for done in self._wait(self._busy):
            job, result = self._busy[done], _result(done)
            if isinstance(result, Exception):
                self._replace(job.actor, result)
            else:
                returns += result
                self._idle.append(job.actor)
                self._losses = 0 if job.steps else self._losses
            del self._busy[done]
        with _needing_the_hub():
            self.counts = Blocking(self._hub).get_counts()
        return returns

    def test(self) -> list[float] | None:
        """Returns the returns of a test whose episodes the actors share, or None if one was lost or none is ready."""
        ready = [*self._idle, *(job.actor for job in self._busy.values() if job.steps)]
        parts = min(self._size, self._task.rollout_size["episodes"])
        returns: list[float] = []
        for pending in [actor.test.remote(part, parts) for part, actor in zip(range(parts), itertools.cycle(ready))]:
            if isinstance(result := _result(*self._wait([pending])), Exception):
                return None  # Its next stretch will find it gone.
            returns += result
        return returns or None

    def close(self) -> None:
        """Ends the processes, which would otherwise outlive the run on a Ray that the program keeps."""
        for handle in (*self._idle, *(job.actor for job in self._busy.values()), self._hub):
            ray.kill(handle)

    def _add(self) -> None:
        actor = _start(RemoteActor, num_cpus=1)
        self._busy[actor.set_up.remote(self._task, self._hub, next(self._numbers), os.getcwd())] = _Job(actor, 0)

    def _replace(self, actor: Any, error: Exception) -> None:
        ray.kill(actor)  # It may be only out of reach.
        self._losses += 1
        if self._losses >= _LOSSES_IN_A_ROW * self._size:
            raise Error(
                f"{self._losses} actors in a row were lost before finishing any steps. Give --verbose to see what "
                f"they print, and check that each node has the same packages. Ray said: {error}"
            )
        tqdm.tqdm.write(f"An actor was lost after step {self.counts['steps']}. Starting another.", sys.stderr)
        self._add()

    def _wait(self, references: Collection[ray.ObjectRef]) -> list[ray.ObjectRef]:
        patience = time.monotonic() + _PATIENCE_SECONDS
        while not (done := self._waiter.ready(references)):
            if time.monotonic() > patience:
                patience = math.inf
                tqdm.tqdm.write(
                    "Still waiting for an actor. Its environment is slow, or Ray has no free CPU.", sys.stderr
                )
        return done


def _start(cls: type, **options: Any) -> Any:
    return ray.remote(**options)(cls).remote()


def _result(done: ray.ObjectRef) -> list[float] | Exception:
    """Returns what an actor returned, or Ray's account of its loss. What it raised is raised here."""
    try:
        return ray.get(done)
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, Error) else error from None
    except ray.exceptions.RayError as error:
        return error


@contextlib.contextmanager
def _needing_the_hub() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise Error(
            f"The Ray process that holds the run's counter and weights was lost. Check that Ray is up. It said: {error}"
        ) from error
