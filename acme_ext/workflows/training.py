"""The two training loops, and what they share: resuming, curves, progress and the policy's snapshot."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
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
from acme_ext.errors import InputError
from acme_ext.networks.images import layout, thumbnails
from acme_ext.policies import Policy
from acme_ext.replay import InMemoryBatches
from acme_ext.saving import Checkpointer, Snapshotter
from acme_ext.workflows.champion import Champion, steps_between_trials
from acme_ext.workflows.curves import Curves
from acme_ext.workflows.progress import progress_bar

_UPDATES_IN_A_ROW = 250
_EPISODES_TO_JUDGE = 20
_FEWEST_EPISODES_TO_JUDGE = 3
_ATARI_STEPS_AN_EPISODE = 500_000  # Twenty trials of the longest episode take about this many.
_LONGEST_EPISODE = 30_000  # Saving waits for an episode to end, so one with no limit of its own is cut here.


@dataclasses.dataclass(frozen=True)
class Run:
    """How long training goes on, and how it is kept and shown."""

    folder: Path | None
    steps: int
    checkpoint_interval_minutes: float
    tensorboard: bool
    progress: bool

    def drive(
        self,
        advance: Callable[[int], Mapping[str, Any]],
        counter: counting.Counter,
        state: Mapping[str, Any],
        policy: snt.Module,
    ) -> None:
        """Resumes if there is a checkpoint, and calls `advance` until `counter` has counted all the steps.

        Args:
          advance: Trains a little from the given step, and returns a row of the learning curve.
          counter: Counts `steps`.
          state: What else a checkpoint must hold.
          policy: The network to snapshot.
        """
        saving = self.folder is not None
        options: dict[str, Any] = {"directory": self.folder, "time_delta_minutes": self.checkpoint_interval_minutes}
        with contextlib.ExitStack() as stack:
            checkpointer = Checkpointer({**state, "counter": counter}, enable_checkpointing=saving, **options)
            snapshotter = Snapshotter({"policy": policy} if saving else {}, **options)
            self._announce(done := counter.get_counts().get("steps", 0))
            curves = stack.enter_context(Curves(self.folder, done, self.tensorboard))
            bar = stack.enter_context(progress_bar("training", self.steps, self.progress, done))
            while done < self.steps:
                row = advance(done)
                done = counter.get_counts()["steps"]
                curves.write({"steps": done, **row})
                if "episode_return" in row:
                    bar.set_postfix_str(f"return {row['episode_return']:.4g}", refresh=False)
                bar.update(done - bar.n)
                if done < self.steps and checkpointer.save():
                    snapshotter.save(force=True)
            checkpointer.save(force=True)
            snapshotter.save(force=True)

    def _announce(self, done: int) -> None:
        """Says from where the run resumes, and refuses to undo what the folder holds."""
        if done > self.steps:
            raise InputError(
                f"{self.folder} has trained for {done} steps. Give --steps={done} or more, or another folder."
            )
        if done:
            print(f"Resuming from step {done}.", file=sys.stderr)
        elif self.folder is not None and (self.folder / "snapshots" / "policy").exists():
            raise InputError(f"{self.folder} holds a policy, but no checkpoint to go on from. Choose another folder.")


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
    jit_compile = settings.reads_thumbnails or not has_images
    parts = algorithm.build(shapes, settings, batches, counter=counter, jit_compile=jit_compile)

    def advance(done: int) -> Mapping[str, Any]:
        nonlocal held
        if done // period != held:
            batches.refill(pool(held := done // period))
        parts.learner.run(min(_UPDATES_IN_A_ROW, run.steps - done, period - done % period))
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

        def advance(done: int) -> Mapping[str, Any]:
            environment.seed(int(np.random.default_rng([settings["seed"], done]).integers(2**31)))
            lesson.remaining = min(run.steps - done, environment.time_limit or _LONGEST_EPISODE)
            row = loop.run_episode() | agent.metrics | {"episode_return": lesson.score}
            if lesson.cut:  # Its return says nothing about the policy.
                del row["episode_return"]
            return row | champion.challenge(done, row["steps"])

        run.drive(advance, counter, agent.state | champion.state, champion.network)
        return champion.network


class _Lesson(dm_env.Environment):
    """The environment as the agent meets it.

    Attributes:
      remaining: The steps after which the episode is cut, as a time limit would cut it.
      cut: Whether that has happened.
      score: The episode's return so far, with no reward clipped.
    """

    def __init__(self, environment: dm_env.Environment, clip_rewards: bool) -> None:
        self._environment, self._clip_rewards = environment, clip_rewards
        self.remaining, self.cut, self.score = 0, False, np.float32(0)

    def reset(self) -> dm_env.TimeStep:
        self.score = np.float32(0)
        return self._environment.reset()

    def step(self, action: Any) -> dm_env.TimeStep:
        timestep = self._environment.step(action)
        self.score += timestep.reward
        if self._clip_rewards:
            timestep = timestep._replace(reward=timestep.reward.clip(-1, 1).astype(np.float32))
        self.remaining -= 1
        self.cut = self.remaining <= 0 and not timestep.last()
        return timestep._replace(step_type=dm_env.StepType.LAST) if self.cut else timestep

    def observation_spec(self) -> Any:
        return self._environment.observation_spec()

    def action_spec(self) -> Any:
        return self._environment.action_spec()
