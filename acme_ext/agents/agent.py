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

from acme_ext.agents.actor import ExploringActor
from acme_ext.agents.building import BuiltAgent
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

    def __init__(
        self,
        built: BuiltAgent,
        replay: Replay,
        spec: specs.EnvironmentSpec,
        *,
        discount: float,
        n_step: int,
        min_observations: int,
        observations_per_step: float,
        seed: int,
    ) -> None:
        """Use `make_agent`."""
        assert built.exploration is not None
        adder = replay.adder(n_step, discount)
        self.actor = ExploringActor(built.exploration, adder, spec.actions, min_observations, seed)
        super().__init__(self.actor, built.learner, min_observations, observations_per_step)
        self.replay = replay
        self.learner = built.learner
        self.policy = built.policy
        self.environment_spec = spec
        self.discount = discount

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
