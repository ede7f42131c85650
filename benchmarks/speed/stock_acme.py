"""Acme's own DQN and DDPG agents at their defaults, on the Reverb server that each starts."""

from __future__ import annotations

from collections.abc import Callable

import acme
import sonnet as snt
from acme.utils import loggers

from acme_ext.environments import make_environment
from acme_ext.replay import enable_reverb
from benchmarks.speed import models
from benchmarks.speed import work as shared


def build(work: shared.Work) -> Callable[[int], int]:
    """Returns a function that takes at least so many more steps in the environment."""
    enable_reverb()
    from acme import wrappers
    from acme.agents.tf import ddpg, dqn
    from acme.tf import networks

    environment = wrappers.SinglePrecisionWrapper(make_environment(shared.ENVIRONMENTS[work.algorithm]))
    spec, quiet = acme.make_environment_spec(environment), {"logger": loggers.NoOpLogger(), "checkpoint": False}
    if work.algorithm == "dqn":
        agent = dqn.DQN(spec, snt.nets.MLP([*work.hidden, spec.actions.num_values]), **quiet)
    else:
        policy = snt.Sequential([snt.nets.MLP([*work.hidden, *spec.actions.shape]), networks.TanhToSpec(spec.actions)])
        critic = snt.Sequential([networks.CriticMultiplexer(), snt.nets.MLP([*work.hidden, 1])])
        agent = ddpg.DDPG(spec, policy, critic, **quiet)
    return models.stepper(acme.EnvironmentLoop(environment, agent, logger=loggers.NoOpLogger()))
