"""Keeps the actors of a distributed run at work, and replaces those that are lost or hang."""

from __future__ import annotations

import contextlib
import itertools
import math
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
from acme_ext.workflows.rollout.workflow import Rollout
from acme_ext.workflows.runtime import cluster
from acme_ext.workflows.train.online.patience import Patience
from acme_ext.workflows.train.online.remote import Blocking, Hub, RemoteActor, Stretch
from acme_ext.workflows.train.online.task import Task

_STRETCH = 100  # Steps. Longer ones cost fewer calls, and are played with older weights.
_LOSSES_IN_A_ROW = 3  # For each actor. So many with no step taken between them are no accident.
_SECONDS_TO_NOTICE = 60


class _Job(NamedTuple):
    actor: Any
    call: str
    since: float
    steps: int = 0


class ActorPool:
    """Actors that take exactly `task.settings["steps"]` steps between them.

    Attributes:
      counts: The `steps` and `episodes` that have been collected.
    """

    def __init__(self, task: Task, size: int, counts: Mapping[str, int]) -> None:
        """Starts the actors on the Ray that is connected, and has them count on from `counts`."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._hub = _start(Hub, num_cpus=0, scheduling_strategy=here)
        self._waiter = cluster.Waiter()
        self._task = task
        self._size = size
        self._numbers = itertools.count()
        self._losses = 0
        self._idle: list[Any] = []
        self._busy: dict[ray.ObjectRef, _Job] = {}
        self._patience = Patience()
        self._given_up = set[Any]()
        self.counts = {name: counts.get(name, 0) for name in ("steps", "episodes")}
        for _ in range(size):
            self._add()

    def publish(self, weights: list[np.ndarray]) -> None:
        """Sets the policy of the work to come."""
        with _needing_the_hub():
            Blocking(self._hub).publish(weights)

    def dispatch(self, max_priority: float) -> None:
        """Gives each idle actor a stretch of the steps that are left."""
        given = self.counts["steps"] + sum(job.steps for job in self._busy.values())
        while self._idle and (steps := min(_STRETCH, self._task.settings["steps"] - given)) > 0:
            job = _Job(self._idle.pop(), "play", time.monotonic(), steps)
            self._busy[job.actor.play.remote(self.counts["steps"], steps, max_priority)] = job
            given += steps

    def collect(self) -> list[Stretch]:
        """Waits until an actor is done or lost, and returns what has been played since last time."""
        stretches = []
        for done in self._wait(self._busy):
            job = self._busy[done]
            result = _result(done)
            if isinstance(result, Exception) or job.actor in self._given_up:
                self._replace(job.actor, result)
            elif job.call == "start":
                pending = job.actor.set_up.remote(self._task, self._hub, next(self._numbers), os.getcwd())
                self._busy[pending] = _Job(job.actor, "set_up", time.monotonic())
            else:
                self._idle.append(job.actor)
                if job.call == "set_up":
                    self._patience.note("set_up", time.monotonic() - job.since)
                if job.call == "play":
                    stretches.append(result)
                    self._patience.note("play", result.seconds, result.steps)
                    self.counts["steps"] += result.steps
                    self.counts["episodes"] += len(result.returns)
                    self._losses = 0
            del self._busy[done]
        return stretches

    def test(self) -> list[Rollout] | None:
        """Returns the parts of a test whose episodes the actors share, or None if one was lost or none is ready."""
        ready = [*self._idle, *(job.actor for job in self._busy.values() if job.call == "play")]
        parts = min(self._size, self._task.rollout_size["episodes"])
        start = time.monotonic()
        jobs = {
            actor.test.remote(part, parts): _Job(actor, "test", start)
            for part, actor in zip(range(parts), itertools.cycle(ready))
        }
        played = []
        for pending, job in jobs.items():
            if isinstance(result := _result(*self._wait({pending: job})), Exception):
                return None  # Its next stretch will find it gone.
            played.append(result)
        self._patience.note("test", time.monotonic() - start)
        return played or None

    def close(self) -> None:
        """Ends the processes, which would otherwise outlive the run on a Ray that the program keeps."""
        for handle in (*self._idle, *(job.actor for job in self._busy.values()), self._hub):
            ray.kill(handle)

    def _add(self) -> None:
        actor = _start(RemoteActor, num_cpus=1)
        self._busy[actor.start.remote()] = _Job(actor, "start", time.monotonic())

    def _replace(self, actor: Any, error: object) -> None:
        ray.kill(actor)  # It may be only out of reach.
        self._losses += 1
        if self._losses >= _LOSSES_IN_A_ROW * self._size:
            raise Error(
                f"{self._losses} actors in a row were lost before finishing any steps. Give --verbose to see what "
                f"they print, and check that each node has the same packages. Ray said: {error}"
            )
        tqdm.tqdm.write(f"An actor was lost after step {self.counts['steps']}. Starting another.", sys.stderr)
        self._add()

    def _wait(self, jobs: Mapping[ray.ObjectRef, _Job]) -> list[ray.ObjectRef]:
        """Returns some that are done. Meanwhile it ends any actor that hangs, whose call then fails."""
        notice = time.monotonic() + _SECONDS_TO_NOTICE
        while True:
            done = self._waiter.ready(jobs)
            for pending, job in {**self._busy, **jobs}.items():
                if self._hangs(pending, job):
                    self._give_up(job)
            if done:
                return done
            if time.monotonic() > notice:
                notice = math.inf
                tqdm.tqdm.write(
                    "Still waiting for an actor. Its environment is slow, or Ray has no free CPU.", sys.stderr
                )

    def _hangs(self, pending: ray.ObjectRef, job: _Job) -> bool:
        if job.call == "start" or job.actor in self._given_up:  # It may be waiting for a CPU.
            return False
        return time.monotonic() - job.since > self._patience.limit(job.call) and not ray.wait([pending], timeout=0)[0]

    def _give_up(self, job: _Job) -> None:
        seconds = time.monotonic() - job.since
        tqdm.tqdm.write(f"An actor has not answered for {seconds:.0f} s, so it is taken to hang.", sys.stderr)
        self._given_up.add(job.actor)
        self._patience.extend()
        ray.kill(job.actor)


def _start(cls: type, **options: Any) -> Any:
    return ray.remote(**options)(cls).remote()


def _result(done: ray.ObjectRef) -> Any:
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
            f"The Ray process that holds the run's weights was lost. Check that Ray is up. It said: {error}"
        ) from error
