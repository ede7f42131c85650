"""What an online run trains, and in which environment."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import acme
import dm_env
import numpy as np
from acme.utils import counting

from acme_ext.agents import Agent, make_agent
from acme_ext.agents.algorithms import AlgorithmSpec
from acme_ext.environments import Environment
from acme_ext.policies import Policy
from acme_ext.workflows.rollout.episodes import schema_of
from acme_ext.workflows.rollout.workflow import Rollout, rollout
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.train import testing

_LONGEST_EPISODE = 30_000  # Saving waits for an episode to end, so one with no limit of its own is cut here.


@dataclasses.dataclass(frozen=True)
class Task:
    """All that it takes to build the same agent and environment in another process.

    Attributes:
      algorithm: As `make_agent` takes it.
      settings: Its hyperparameters.
      replay: As `make_agent` takes it.
      env: As `make_environment` takes it.
      env_options: The keywords for that.
      clip_rewards: Whether the agent sees rewards clipped to lie from -1 to 1.
      rollout_size: The `episodes` and `horizon` by which a policy is judged.
      test_env: Where it is judged, if not in `env`.
    """

    algorithm: AlgorithmSpec
    settings: Mapping[str, Any]
    replay: str
    env: Any
    env_options: Mapping[str, Any]
    clip_rewards: bool
    rollout_size: Mapping[str, Any]
    test_env: Any = None

    def make_agent(self, environment: Environment, counter: counting.Counter | None = None) -> Agent:
        """Builds the agent, whose updates `counter` counts as `learner_steps`."""
        spec = acme.make_environment_spec(environment)
        updates = counting.Counter(counter, "learner", time_delta=0)
        agent = make_agent(self.algorithm, spec, replay=self.replay, counter=updates, **self.settings)
        agent.policy.schema = schema_of(environment)
        return agent

    def test(self, policy: Policy, part: int = 0, parts: int = 1) -> Rollout:
        """Plays one part of a test. Each test starts from the same states."""
        episodes = len(range(part, self.rollout_size["episodes"], parts))
        return self.play(policy, self.settings["seed"] + 1 + part, episodes=episodes)

    def play(self, policy: Policy, seed: int, **options: Any) -> Rollout:
        """Rolls a policy out where it is judged. The `options` are those of `rollout`."""
        options = {**self.rollout_size, **options}
        if self.test_env is not None:
            return rollout(self.test_env, policy, seed=seed, **options)
        return rollout(self.env, policy, seed=seed, **self.env_options, **options)

    def judge(self, policy: Policy) -> dict[str, float]:
        """Plays a whole test in this process, and returns its part of a row of the learning curve."""
        return testing.as_row(testing.unless_it_hangs(lambda: self.test(policy)))


class TrainingEnvironment(dm_env.Environment):
    """The environment as the agent meets it.

    Attributes:
      cut: Whether the episode was ended here, and not by the environment. Its return then says nothing.
      taken: The episode's steps so far.
      seconds: How long they took.
      score: Their return, with no reward clipped.
      stalled: Whether a step has raised. The agent had then finished with all before it.
    """

    def __init__(self, environment: Environment, clip_rewards: bool) -> None:
        self._environment = environment
        self._clip_rewards = clip_rewards
        self._length = math.inf
        self.cut = False
        self.stalled = False
        self._begin()

    def _begin(self) -> None:
        self.taken = 0
        self.seconds = 0.0
        self.score = np.float32(0)
        self._started = time.monotonic()

    def prepare(self, seed: Sequence[int], most_steps: float = math.inf) -> None:
        """Seeds the next episode, and has it cut after `most_steps` as a time limit would cut it."""
        self._environment.seed(int(np.random.default_rng(seed).integers(2**31)))
        self._length = min(most_steps, self._environment.time_limit or _LONGEST_EPISODE)

    def reset(self) -> dm_env.TimeStep:
        self._begin()
        with stopping.interruptible():
            return self._environment.reset()

    def step(self, action: Any) -> dm_env.TimeStep:
        self.stalled = True
        with stopping.interruptible():
            timestep = self._environment.step(action)
        self.stalled = False
        self.taken += 1
        self.seconds = time.monotonic() - self._started
        self.score += timestep.reward
        if self._clip_rewards:
            timestep = timestep._replace(reward=timestep.reward.clip(-1, 1).astype(np.float32))
        self.cut = self.taken >= self._length and not timestep.last()
        return timestep._replace(step_type=dm_env.StepType.LAST) if self.cut else timestep

    def observation_spec(self) -> Any:
        return self._environment.observation_spec()

    def action_spec(self) -> Any:
        return self._environment.action_spec()
