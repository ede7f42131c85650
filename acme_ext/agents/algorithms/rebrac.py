"""ReBRAC (Tarasov et al. 2023), from a log of continuous actions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import UsualSizes
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_range


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReBRAC(UsualSizes):
    """TD3+BC with deeper networks, layer norm in the critics, and a penalty for each of the policy and the critics.

    The paper tunes both penalties for each log. The default for the policy is the most cautious that it tries for
    locomotion.

    Args:
      actor_penalty: The weight of the squared distance from the logged action in the policy's loss.
      critic_penalty: Its weight in the critics' target, in units of the mean reward.
    """

    name = "rebrac"
    needs_next_action = True

    hidden_sizes: Sequence[int] = (256, 256, 256)
    actor_penalty: float = 0.1
    critic_penalty: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("actor_penalty", self.actor_penalty, 0)
        check_range("critic_penalty", self.critic_penalty, 0)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import ReBRACLearner

        rng = np.random.default_rng(self.seed)
        policy = self._actor(task, rng)
        critics = self._twin_critics(task, rng, layer_norm=True)
        options |= {"actor_penalty": self.actor_penalty, "critic_penalty": self.critic_penalty}
        options |= {"action_spec": task.actions, **self._rates(task)}
        return BuiltAgent(ReBRACLearner(policy, critics, self.discount, dataset, **options), policy)
