"""An actor, replay and a learner, joined as an Acme agent."""

from typing import TYPE_CHECKING

from acme_ext import lazy

__all__ = ["DDPG", "ActorCriticAgent", "Agent", "DeepQNetwork", "OUProcess", "PGAgent", "make_agent"]

if TYPE_CHECKING:
    from acme_ext.agents.actor_critic import ActorCriticAgent
    from acme_ext.agents.agent import Agent, make_agent
    from acme_ext.agents.deep_q_network import DeepQNetwork
    from acme_ext.agents.exploration import OUProcess
    from acme_ext.agents.knob_tuner import DDPG
    from acme_ext.agents.pg import PGAgent
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "ActorCriticAgent": "actor_critic",
            "Agent": "agent",
            "DDPG": "knob_tuner",
            "DeepQNetwork": "deep_q_network",
            "OUProcess": "exploration",
            "PGAgent": "pg",
            "make_agent": "agent",
        },
    )
