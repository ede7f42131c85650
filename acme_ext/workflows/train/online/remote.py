"""The processes that Ray runs for distributed training: the actors, and the hub that joins them to the learner."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import acme
import dm_env
import numpy as np
import ray
import tensorflow as tf
from acme import types
from acme.tf import variable_utils

from acme_ext.agents.agent import ReplayAgent
from acme_ext.environments import make_environment
from acme_ext.networks.variables import all_variables
from acme_ext.replay.n_step import NStepAdder
from acme_ext.workflows.rollout.workflow import Rollout
from acme_ext.workflows.train.online.task import Task, TrainingEnvironment
from acme_ext.workflows.train.testing import compile_policy

_LONGEST_STRETCH_SECONDS = 2.0  # So that the learner is not kept waiting by a slow environment.


class Stretch(NamedTuple):
    """Some steps of one actor.

    Attributes:
      steps: How many.
      seconds: How long they took.
      returns: Those of the episodes that they completed.
      transitions: What the learner is to put in replay. An actor writes to Reverb itself.
    """

    steps: int
    seconds: float
    returns: list[float]
    transitions: list[types.Transition]


class Hub(acme.VariableSource):
    """The newest weights of the run's policy."""

    def publish(self, weights: list[np.ndarray]) -> None:
        self._weights = weights

    def get_variables(self, names: Sequence[str]) -> list[list[np.ndarray]]:
        return [self._weights for _ in names]


class Blocking:
    """Lets a Ray actor stand where Acme expects a plain object."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: ray.get(getattr(self._handle, name).remote(*args, **kwargs))


class RemoteActor:
    """An Acme actor in an environment of its own. It plays a stretch of steps whenever the learner asks for one."""

    def start(self) -> None:
        """Returns once Ray has found this actor a CPU. Until then it is only waiting, and cannot hang."""

    def set_up(self, task: Task, hub: Any, number: int, working_directory: str) -> None:
        """Builds everything. Ray would report a failure in a constructor as a lost process."""
        with contextlib.suppress(OSError):  # Another machine may lack it, and need nothing from it.
            os.chdir(working_directory)
            sys.path.append(working_directory)
        tf.config.set_visible_devices([], "GPU")  # One observation at a time is no work for the learner's device.
        self._task = task
        self._seed = int(np.random.default_rng([task.settings["seed"], number]).integers(2**31))
        environment = make_environment(task.env, seed=self._seed, **task.env_options)
        agent = dataclasses.replace(task, settings={**task.settings, "seed": self._seed}).make_agent(environment)
        assert isinstance(agent, ReplayAgent)
        self._actor = agent.actor
        self._replay = agent.replay
        self._policy = compile_policy(agent.policy)
        self._outbox: list[types.Transition] = []
        if task.replay == "memory":
            self._actor.adder = NStepAdder(self._outbox.append, task.settings["n_step"], task.settings["discount"])
        self._weights = variable_utils.VariableClient(Blocking(hub), {"policy": all_variables(agent.policy)})
        self._world = TrainingEnvironment(environment, task.clip_rewards)
        self._timestep: dm_env.TimeStep | None = None

    def play(self, done: int, most_steps: int, max_priority: float) -> Stretch:
        """Goes on from where its last stretch ended. Exploration falls with the steps that all have `done`."""
        self._weights.update_and_wait()
        self._actor.steps = done
        self._replay.max_priority = max_priority
        self._outbox.clear()
        steps = 0
        returns = []
        start = time.monotonic()
        while steps < most_steps and time.monotonic() - start < _LONGEST_STRETCH_SECONDS:
            steps += 1
            if self._step() and not self._world.cut:
                returns.append(float(self._world.score))
        return Stretch(steps, time.monotonic() - start, returns, self._outbox)

    def test(self, part: int, parts: int) -> Rollout:
        """Plays its share of a test of the newest policy, in other copies of the environment."""
        self._weights.update_and_wait()
        return self._task.test(self._policy, part, parts)

    def _step(self) -> bool:
        """Takes one step of Acme's environment loop, and returns whether it ended an episode."""
        if self._timestep is None or self._timestep.last():
            self._world.prepare([self._seed, self._actor.steps])
            self._timestep = self._world.reset()
            self._actor.observe_first(self._timestep)
        action = self._actor.select_action(self._timestep.observation)
        self._timestep = self._world.step(action)
        self._actor.observe(action, self._timestep)
        return self._timestep.last()
