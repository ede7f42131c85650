"""A policy-gradient actor, taught by a DQN."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from acme_ext.agents.algorithms import pg
from acme_ext.agents.algorithms.dqn import OnlineQ

if TYPE_CHECKING:
    from acme import specs

    from acme_ext.agents.agent import Agent


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorCritic(OnlineQ):
    """Its hyperparameters are the critic's, and the actor shares those that it has."""

    name, on_policy = "actor_critic", True

    def make_agent(self, spec: specs.EnvironmentSpec, replay: str, **options: Any) -> Agent:
        from acme_ext.agents.actor_critic import ActorCriticAgent

        critic = self.settings(online=True)
        critic |= {"discount_factor": critic.pop("discount"), "replay": replay}
        return ActorCriticAgent(spec, actor_kwargs=pg.hparams_of(self) | options, critic_kwargs=critic)
