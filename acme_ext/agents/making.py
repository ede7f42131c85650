"""An algorithm's agent, by the algorithm's name."""

from __future__ import annotations

from typing import Any

from acme import specs
from acme.utils import counting, loggers

from acme_ext.agents import algorithms
from acme_ext.agents.agent import Agent
from acme_ext.agents.building import check_spec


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
      algorithm: One that learns online: `dqn`, `sac`, `td3`, `ddpg`, `pg` or `actor_critic`.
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
