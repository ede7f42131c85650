"""The processes that Ray runs for distributed training: the actors, and the hub that joins them to the learner."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

import acme
import dm_env
import numpy as np
import ray
import tensorflow as tf
from acme.tf import variable_utils
from acme.utils import counting

from acme_ext.agents.agent import ReplayAgent
from acme_ext.environments import make_environment
from acme_ext.networks.variables import all_variables
from acme_ext.workflows.training.best_policy import compile_policy
from acme_ext.workflows.training.task import Task, TrainingEnvironment

_LONGEST_STRETCH_SECONDS = 2.0  # So that the learner is not kept waiting by a slow environment.


class Hub(counting.Counter, acme.VariableSource):
    """The run's shared counter, and the newest weights of its policy."""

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

    def set_up(self, task: Task, hub: Any, number: int, working_directory: str) -> list[float]:
        """Builds everything. Ray would report a failure in a constructor as a lost process.

        Returns:
          What `play` returns for no steps.
        """
        with contextlib.suppress(OSError):  # Another machine may lack it, and need nothing from it.
            os.chdir(working_directory)
            sys.path.append(working_directory)
        tf.config.set_visible_devices([], "GPU")  # One observation at a time is no work for the learner's device.
        self._task, self._seed = task, int(np.random.default_rng([task.settings["seed"], number]).integers(2**31))
        environment = make_environment(task.env, seed=self._seed, **task.env_options)
        agent = dataclasses.replace(task, settings={**task.settings, "seed": self._seed}).make_agent(environment)
        assert isinstance(agent, ReplayAgent)
        self._actor, self._replay, self._policy = agent.actor, agent.replay, compile_policy(agent.policy)
        self._counter = counting.Counter(Blocking(hub), time_delta=0)
        self._weights = variable_utils.VariableClient(Blocking(hub), {"policy": all_variables(agent.policy)})
        self._world = TrainingEnvironment(environment, task.clip_rewards)
        self._timestep: dm_env.TimeStep | None = None
        return []

    def play(self, most_steps: int, max_priority: float) -> list[float]:
        """Goes on from where the last stretch ended, and returns the returns of the episodes that it completes."""
        self._weights.update_and_wait()
        self._actor.steps = self._counter.get_counts()["steps"]  # Exploration falls with the steps of all.
        self._replay.max_priority = max_priority
        steps, returns, deadline = 0, [], time.monotonic() + _LONGEST_STRETCH_SECONDS
        while steps < most_steps and time.monotonic() < deadline:
            steps += 1
            if self._step() and not self._world.cut:
                returns.append(float(self._world.score))
        self._counter.increment(steps=steps, episodes=len(returns))
        return returns

    def test(self, part: int, parts: int) -> list[float]:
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
