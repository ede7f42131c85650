"""An algorithm as an Acme agent."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Self

import acme
import sonnet as snt
from acme import specs
from acme.agents import agent
from acme.tf.savers import TFSaveable
from acme.utils import counting, loggers

from acme_ext.agents import algorithms
from acme_ext.agents.actor import ExploringActor
from acme_ext.agents.algorithms.base import WithReplay
from acme_ext.agents.building import BuiltAgent, check_spec
from acme_ext.agents.progress import Progress
from acme_ext.learners import Learner
from acme_ext.replay import Replay


class Agent(acme.Actor, acme.VariableSource, TFSaveable):
    """An Acme actor that learns as it acts, for `acme.EnvironmentLoop`. As a context manager, it closes itself.

    A `Checkpointer` saves it whole. Saved between episodes, it resumes exactly, unless replay is Reverb's.

    Attributes:
      learner: The learner that trains the policy.
      policy: A Sonnet module from observations to actions, with no exploration.
      environment_spec: What it was built for.
      discount: What a reward one step later is worth to it.
    """

    learner: Learner
    policy: snt.Module
    environment_spec: specs.EnvironmentSpec
    discount: float

    @property
    @abc.abstractmethod
    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold."""

    @property
    def metrics(self) -> dict[str, float]:
        """The latest losses."""
        return self.learner.metrics

    def get_variables(self, names: Sequence[str]) -> list[list[Any]]:
        return self.learner.get_variables(names)

    def close(self) -> None:
        """Closes any replay, and stops a server that was started for it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ReplayAgent(agent.Agent, Agent):
    """An actor that explores and writes to replay, and a learner that draws from it."""

    def __init__(self, built: BuiltAgent, replay: Replay, spec: specs.EnvironmentSpec, settings: WithReplay) -> None:
        """Use `make_agent`."""
        assert built.exploration is not None
        adder = replay.adder(settings.n_step, settings.discount)
        actor = ExploringActor(built.exploration, adder, spec.actions, settings.min_observations, settings.seed)
        super().__init__(actor, built.learner, settings.min_observations, settings.observations_per_step)
        self.actor, self.replay, self.learner, self.policy = actor, replay, built.learner, built.policy
        self.environment_spec, self.discount = spec, settings.discount

    @property
    def state(self) -> dict[str, Any]:
        replay = {"replay": self.replay} if isinstance(self.replay, acme.Saveable) else {}
        return {"learner": self.learner, "actor": self.actor, "agent": Progress(self._save, self._restore), **replay}

    def _save(self) -> dict[str, Any]:
        return {"observations": self._num_observations}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._num_observations = state["observations"] if isinstance(self.replay, acme.Saveable) else 0

    def close(self) -> None:
        self.replay.close()


def make_agent(
    algorithm: algorithms.AlgorithmSpec,
    environment_spec: specs.EnvironmentSpec,
    *,
    replay: str = "memory",
    counter: counting.Counter | None = None,
    logger: loggers.Logger | None = None,
    **settings: Any,
) -> Agent:
    """Builds the agent that `acme_ext.train` runs. It writes no files.

    Args:
      algorithm: One that learns online: `dqn`, `ddpg`, `pg` or `actor_critic`.
      environment_spec: From `acme.make_environment_spec`.
      replay: `memory`, `reverb` to start a server, or the `HOST:PORT` of one. `pg` has none.
      counter: Counts the learner's steps.
      logger: Gets the learner's losses.
      **settings: Hyperparameters, as for `acme_ext.train`. Exploration and the learning rate fall over `steps`.
    """
    kind = algorithms.find(algorithm)
    check_spec(environment_spec)
    chosen = algorithms.configure(kind, settings, online=True, observations=environment_spec.observations)
    algorithms.check_actions(kind, environment_spec.actions, online=True)
    return chosen.make_agent(environment_spec, replay, counter=counter, logger=logger)
