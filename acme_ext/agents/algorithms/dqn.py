"""Double DQN with a dueling head and n-step returns."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tree

from acme_ext.agents.algorithms.q_learning import QLearning, WithQ
from acme_ext.agents.algorithms.with_replay import Prioritized
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_range

_SHARE_SPENT_EXPLORING = 0.15


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnlineQ(Prioritized, WithQ):
    """The defaults of a Q network that learns from its own replay."""

    steps: int = 50_000
    learning_rate: float = 2e-3
    batch_size: int = 64
    hidden_sizes: Sequence[int] = (64, 64)
    n_step: int = 10
    observations_per_step: int = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(OnlineQ, QLearning):
    """Acts greedily, apart from some uniform actions.

    Args:
      exploration: The final chance of a random discrete action.
    """

    name, online_only = "dqn", (*Prioritized.online_only, "exploration")

    exploration: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("exploration", self.exploration, 0, 1)

    @classmethod
    def complete(cls, given: Mapping[str, Any], observations: Any) -> Mapping[str, Any]:
        if not given.keys() & {"hidden_sizes", "network"} and _suit_nature(observations):
            given = {"encoder": "nature", **given}
        return super().complete(given, observations)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.exploration import EpsilonGreedy
        from acme_ext.learners import DQNLearner

        network, policy = self._q_network(task)
        options |= self._learner_options(task)
        learner = DQNLearner(
            network, copy.deepcopy(network), importance_sampling_exponent=0.4, dataset=dataset, **options
        )
        decay_steps = _SHARE_SPENT_EXPLORING * self.steps
        return BuiltAgent(learner, policy, EpsilonGreedy(policy, task.actions, self.exploration, decay_steps))


def _suit_nature(observations: Any) -> bool:
    if observations is None or all(len(spec.shape) < 2 for spec in tree.flatten(observations)):
        return False  # Known without loading TensorFlow.
    from acme_ext.networks import nature_dqn

    return nature_dqn.fits(observations)
