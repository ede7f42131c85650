"""The algorithms that act, and learn from a replay of what they have seen."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

from acme_ext.agents.algorithms.base import WithTargets
from acme_ext.agents.building import TaskSpec
from acme_ext.errors import InputError, check_count, check_range

if TYPE_CHECKING:
    from acme import specs

    from acme_ext.agents.agent import Agent
    from acme_ext.replay import Replay


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayAlgorithm(WithTargets):
    """Learns online. Its `build` gets batches from replay, and returns an `exploration` too.

    Args:
      n_step: Rewards summed before bootstrapping.
      observations_per_step: Environment steps for each update.
      min_observations: Environment steps with uniform actions, before the first update.
      replay_capacity: The number of transitions that replay keeps.
    """

    online = True
    online_only: ClassVar[tuple[str, ...]] = ("n_step", "observations_per_step", "min_observations", "replay_capacity")

    n_step: int = 1
    observations_per_step: int = 1
    min_observations: int = 1000
    replay_capacity: int = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ReplayAlgorithm.online_only:
            check_count(name, getattr(self, name))

    def make_agent(self, spec: specs.EnvironmentSpec, replay: str, **options: Any) -> Agent:
        from acme_ext.agents.agent import ReplayAgent

        with contextlib.ExitStack() as stack:
            memory = stack.enter_context(self._replay(replay, spec))
            options |= self._replay_options(memory)
            built = self.built(TaskSpec.of_environment(spec), memory.dataset(self.batch_size), **options)
            if built.exploration is None:
                raise InputError(
                    f"{self.name} does not say how to act. Return BuiltAgent(learner, policy, exploration)."
                )
            agent = ReplayAgent(
                built,
                memory,
                spec,
                discount=self.discount,
                n_step=self.n_step,
                min_observations=self.min_observations,
                observations_per_step=self.observations_per_step,
                seed=self.seed,
            )
            stack.pop_all()
        return agent

    def _replay(self, place: str, spec: specs.EnvironmentSpec, **options: Any) -> Replay:
        from acme_ext.replay import make_replay

        return make_replay(place, spec, capacity=self.replay_capacity, seed=self.seed, **options)

    def _replay_options(self, replay: Replay) -> dict[str, Any]:
        """Returns what the learner has to know of its replay."""
        return {}

    def _updates(self, task: TaskSpec) -> int:
        return self.steps // self.observations_per_step if task.online else self.steps


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prioritized(ReplayAlgorithm):
    """Its learner can write priorities back.

    Args:
      priority_exponent: Replay draws in proportion to the error to this power. 0 is uniform.
    """

    online_only: ClassVar[tuple[str, ...]] = (*ReplayAlgorithm.online_only, "priority_exponent")

    n_step: int = 3
    priority_exponent: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("priority_exponent", self.priority_exponent, 0)

    def _replay(self, place: str, spec: specs.EnvironmentSpec, **options: Any) -> Replay:
        return super()._replay(place, spec, priority_exponent=self.priority_exponent)

    def _replay_options(self, replay: Replay) -> dict[str, Any]:
        return {"replay_client": replay if self.priority_exponent else None}
