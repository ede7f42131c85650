"""This library, through `Learner.run` and `make_agent`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import acme
import numpy as np
from acme import specs, types
from acme.utils import loggers

from acme_ext import learners, networks
from acme_ext.agents import make_agent
from acme_ext.environments import make_environment
from acme_ext.replay import InMemoryBatches
from benchmarks.speed import models
from benchmarks.speed import work as shared


def build(work: shared.Work) -> Callable[[int], int | None]:
    """Returns a function that makes so many more updates, or online, steps in the environment."""
    if work.is_online:
        return _online(work)
    rows = types.Transition(*shared.transitions(work))
    if work.algorithm in ("fqe", "dfiv"):  # The policy runs over the log once, and that counts as start-up.
        rows = rows._replace(extras={"next_action": np.asarray(models.target_policy(work)(rows.next_observation))})
    return _learner(work, InMemoryBatches(rows, work.batch_size)).run


def _learner(work: shared.Work, batches: InMemoryBatches) -> learners.Learner:
    discount, rate = shared.DISCOUNT, shared.LEARNING_RATE
    if work.algorithm == "dfiv":
        value, instruments = networks.ValueFunction(models.Features(work, 0)), models.Features(work, 1)
        penalties = 0, 0, shared.RIDGE, shared.RIDGE
        return learners.DFIVLearner(
            value, instruments, None, discount, rate, rate, *penalties, 1, 1, batches, checkpoint=False
        )
    if work.algorithm == "fqe":
        return learners.FQELearner(models.ActionValue(work), None, discount, batches, checkpoint=False)
    if work.algorithm == "dqn":
        q = networks.QNetwork(shared.NUM_ACTIONS, work.hidden, dueling=False)
        return learners.DQNLearner(
            q, copy.deepcopy(q), discount, 0, rate, shared.TARGET_PERIOD, batches, checkpoint=False, double_q=False
        )
    box = specs.BoundedArray([shared.ACTION_SIZE], np.float32, -1, 1)
    if work.algorithm in ("sac", "cql"):
        kind = learners.SACLearner if work.algorithm == "sac" else learners.ContinuousCQLLearner
        critics = [networks.CriticNetwork(box, work.hidden, seed=seed) for seed in range(2)]
        gaussian = networks.SquashedGaussianPolicy(box, work.hidden)
        return kind(gaussian, critics, discount, batches, action_spec=box, checkpoint=False)
    policy, critic = networks.PolicyNetwork(box, work.hidden), networks.CriticNetwork(box, work.hidden)
    options: dict[str, Any] = {"clipping": False, "checkpoint": False, "target_update_rate": shared.TARGET_RATE}
    return learners.DDPGLearner(
        policy, critic, copy.deepcopy(policy), copy.deepcopy(critic), discount, 1, batches, **options
    )


def _online(work: shared.Work) -> Callable[[int], int]:
    environment = make_environment(shared.ENVIRONMENTS[work.algorithm])
    for_dqn: dict[str, Any] = {"dueling": False, "priority_exponent": shared.PRIORITY_EXPONENT}
    agent = make_agent(
        work.algorithm,
        acme.make_environment_spec(environment),
        steps=5000,  # So that exploration soon ends, and the network chooses the actions as it does for Acme.
        hidden_sizes=work.hidden,
        batch_size=work.batch_size,
        n_step=shared.N_STEP,
        observations_per_step=shared.OBSERVATIONS_PER_STEP,
        min_observations=shared.MIN_OBSERVATIONS,
        **(for_dqn if work.algorithm == "dqn" else {}),
    )
    return models.stepper(acme.EnvironmentLoop(environment, agent, logger=loggers.NoOpLogger()))
