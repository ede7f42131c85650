"""The two training loops: on a log, and in an environment."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any

import acme
import dm_env
import numpy as np
import sonnet as snt
import tree
from acme import types
from acme.utils import counting, loggers

from acme_ext.agents import make_agent
from acme_ext.agents.parts import Shapes
from acme_ext.agents.settings import Algorithm, Settings
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.dataset import transitions
from acme_ext.data.stream import in_memory
from acme_ext.environments import Environment
from acme_ext.environments.loading import is_atari
from acme_ext.learners import Learner
from acme_ext.networks.images import layout, thumbnails
from acme_ext.policies import Policy
from acme_ext.replay import InMemoryBatches
from acme_ext.workflows import stopping
from acme_ext.workflows.champion import Champion, steps_between_trials
from acme_ext.workflows.run import Row, Run

_UPDATES_IN_A_ROW = 250
_IMAGE_UPDATES_AT_ONCE = 10  # They are slow, and a signal is heard only between calls.
_SECONDS_WORTH_KEEPING = 30  # An interrupted episode that took less is played again, which keeps the run exact.
_EPISODES_TO_JUDGE = 20
_FEWEST_EPISODES_TO_JUDGE = 3
_ATARI_STEPS_AN_EPISODE = 500_000  # Twenty trials of the longest episode take about this many.
_LONGEST_EPISODE = 30_000  # Saving waits for an episode to end, so one with no limit of its own is cut here.


def offline(run: Run, algorithm: Algorithm, log: Dataset | DatasetStream, settings: Settings) -> snt.Module:
    """Trains on a log, and returns the policy. A stream gives one pool of transitions after another."""
    shapes, counter = dataclasses.replace(Shapes.of_log(in_memory(log)), actions=log.action_spec), counting.Counter()
    period = run.steps if isinstance(log, Dataset) else -(-log.draws_per_pool() // settings.batch_size)

    def pool(number: int) -> types.Transition:
        rows = types.Transition(*(transitions(log) if isinstance(log, Dataset) else log.pool([settings.seed, number])))
        rows = thumbnails(rows) if settings.reads_thumbnails else rows
        return rows._replace(reward=(rows.reward / shapes.reward_scale).astype(np.float32))

    batches, held = InMemoryBatches(pool(0), settings.batch_size), 0
    has_images = any(layout(spec.shape, spec.dtype) for spec in tree.flatten(shapes.observations))
    # Inside a loop that XLA compiles, a CPU takes seven times as long over the gradients of convolutions.
    convolves = has_images and not settings.reads_thumbnails
    parts = algorithm.build(shapes, settings, batches, counter=counter, jit_compile=False if convolves else None)
    stride = _IMAGE_UPDATES_AT_ONCE if convolves else _UPDATES_IN_A_ROW

    def advance(done: int) -> Row:
        nonlocal held
        if done // period != held:
            batches.refill(pool(held := done // period))
        for left in range(min(_UPDATES_IN_A_ROW, run.steps - done, period - done % period), 0, -stride):
            stopping.check()
            parts.learner.run(min(left, stride))
        return parts.learner.metrics

    run.drive(advance, counter, {"learner": parts.learner}, parts.policy)
    return parts.policy


def rollout_size(env: Any, time_limit: int | None, steps: int) -> dict[str, Any]:
    """Returns the `episodes` and `horizon` that judge the policy of an online run.

    A poor policy can idle through half an hour of an Atari game, so there the size follows the length of the run.
    """
    if not is_atari(env) or time_limit is None:
        return {"episodes": _EPISODES_TO_JUDGE}
    allowance = steps_between_trials(steps)
    episodes = min(max(steps // _ATARI_STEPS_AN_EPISODE, _FEWEST_EPISODES_TO_JUDGE), _EPISODES_TO_JUDGE)
    return {"episodes": episodes, "horizon": allowance if allowance < time_limit else None}


def online(
    run: Run,
    algorithm: str,
    environment: Environment,
    judge: Callable[[Policy], float],
    *,
    replay: str,
    clip_rewards: bool,
    settings: Mapping[str, Any],
) -> snt.Module:
    """Trains in an environment, and returns the policy that `judge` scored highest."""
    counter = counting.Counter()
    learner_counter = counting.Counter(counter, "learner", time_delta=0)
    spec = acme.make_environment_spec(environment)
    with make_agent(algorithm, spec, replay=replay, counter=learner_counter, **settings) as agent:
        lesson = _Lesson(environment, clip_rewards)
        loop = acme.EnvironmentLoop(lesson, agent, counter, loggers.NoOpLogger())
        champion = Champion(agent.policy, judge, run.steps)

        learners = [part for part in tree.flatten(agent.state) if isinstance(part, Learner)]
        untried: Row | None = None  # An episode's row, for as long as the trial after it goes on.

        def advance(done: int) -> Row:
            nonlocal untried
            for learner in learners:  # A row shows only its own episode's losses, as it must after resuming.
                learner.metrics = {}
            environment.seed(int(np.random.default_rng([settings["seed"], done]).integers(2**31)))
            lesson.length = min(run.steps - done, environment.time_limit or _LONGEST_EPISODE)
            untried = row = loop.run_episode() | agent.metrics | {"episode_return": lesson.score}
            if lesson.cut:  # Its return says nothing about the policy.
                del row["episode_return"]
            trial = champion.challenge(done, row["steps"])
            untried = None
            return row | trial

        def salvage() -> Row | None:
            """Keeps what a long episode has taught, though the run then parts from an undisturbed one."""
            if lesson.seconds < _SECONDS_WORTH_KEEPING:
                return None
            if lesson.stalled:
                return counter.increment(episodes=1, steps=lesson.taken) | agent.metrics
            return untried if untried and untried["steps"] < run.steps else None  # The last trial must be held.

        run.drive(advance, counter, agent.state | champion.state, champion.network, salvage)
        return champion.network


class _Lesson(dm_env.Environment):
    """The environment as the agent meets it.

    Attributes:
      length: The steps after which the episode is cut, as a time limit would cut it.
      cut: Whether that has happened.
      taken: The episode's steps so far.
      seconds: How long they took.
      score: Their return, with no reward clipped.
      stalled: Whether a step has raised. The agent had then finished with all before it.
    """

    def __init__(self, environment: dm_env.Environment, clip_rewards: bool) -> None:
        self._environment, self._clip_rewards = environment, clip_rewards
        self.length, self.cut, self.stalled = 0, False, False
        self.taken, self.seconds, self.score, self._started = 0, 0.0, np.float32(0), 0.0

    def reset(self) -> dm_env.TimeStep:
        self.taken, self.seconds, self.score, self._started = 0, 0.0, np.float32(0), time.monotonic()
        with stopping.interruptible():
            return self._environment.reset()

    def step(self, action: Any) -> dm_env.TimeStep:
        self.stalled = True
        with stopping.interruptible():
            timestep = self._environment.step(action)
        self.stalled, self.taken, self.seconds = False, self.taken + 1, time.monotonic() - self._started
        self.score += timestep.reward
        if self._clip_rewards:
            timestep = timestep._replace(reward=timestep.reward.clip(-1, 1).astype(np.float32))
        self.cut = self.taken >= self.length and not timestep.last()
        return timestep._replace(step_type=dm_env.StepType.LAST) if self.cut else timestep

    def observation_spec(self) -> Any:
        return self._environment.observation_spec()

    def action_spec(self) -> Any:
        return self._environment.action_spec()
