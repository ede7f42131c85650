"""Algorithms, and an actor, replay and a learner joined as an Acme agent."""

from typing import TYPE_CHECKING

from acme_ext._utils import lazy
from acme_ext.agents.algorithms import register
from acme_ext.agents.algorithms.base import Algorithm, NetworkAlgorithm
from acme_ext.agents.algorithms.with_replay import ReplayAlgorithm
from acme_ext.agents.building import BuiltAgent, TaskSpec

__all__ = [
    "DDPG",
    "ActionNoise",
    "ActorCriticAgent",
    "Agent",
    "Algorithm",
    "BuiltAgent",
    "DeepQNetwork",
    "EpsilonGreedy",
    "Exploration",
    "NetworkAlgorithm",
    "OUProcess",
    "PGAgent",
    "ReplayAlgorithm",
    "TaskSpec",
    "make_agent",
    "register",
]

if TYPE_CHECKING:
    from acme_ext.agents.actor_critic import ActorCriticAgent
    from acme_ext.agents.agent import Agent
    from acme_ext.agents.exploration import ActionNoise, EpsilonGreedy, Exploration, OUProcess
    from acme_ext.agents.making import make_agent
    from acme_ext.agents.pg import PGAgent
    from acme_ext.components.deep_q_network import DeepQNetwork
    from acme_ext.components.knob_tuner import DDPG
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "ActionNoise": "exploration",
            "ActorCriticAgent": "actor_critic",
            "Agent": "agent",
            "DDPG": ".components.knob_tuner",
            "DeepQNetwork": ".components.deep_q_network",
            "EpsilonGreedy": "exploration",
            "Exploration": "exploration",
            "OUProcess": "exploration",
            "PGAgent": "pg",
            "make_agent": "making",
        },
    )
