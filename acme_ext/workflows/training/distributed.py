"""Training with actors on Ray. They write to Reverb, and the learner stays in this process."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable

import numpy as np
import ray
import sonnet as snt
from acme.utils import counting

from acme_ext.agents.agent import ReplayAgent
from acme_ext.environments import Environment
from acme_ext.networks.variables import all_variables
from acme_ext.policies import Policy
from acme_ext.replay import ReverbReplay
from acme_ext.workflows import cluster, stopping
from acme_ext.workflows.training.champion import Champion
from acme_ext.workflows.training.crew import Crew
from acme_ext.workflows.training.lesson import Course
from acme_ext.workflows.training.run import Row, Run


def train_distributed(
    run: Run,
    course: Course,
    environment: Environment,
    judge: Callable[[Policy], float],
    *,
    actors: int,
    ray_address: str | None,
) -> snt.Module:
    """Returns the policy that `judge` scored highest.

    The learner makes as many updates for each step as it would alone. While it works through the last stretches of
    steps, the actors play the next, and then wait for it.
    """
    counter = counting.Counter()
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(course.make_agent(environment, counter))
        assert isinstance(agent, ReplayAgent) and isinstance(agent.replay, ReverbReplay)
        learner, replay, champion = agent.learner, agent.replay, Champion(agent.policy, judge, run.steps)

        @functools.cache
        def start() -> tuple[Crew, int]:
            """Returns the crew, and the step of the first update. A run that resumes must fill its replay again."""
            stack.enter_context(cluster.connect(ray_address, actors))
            reachable = dataclasses.replace(course, replay=_as_other_nodes_know_it(replay.address))
            crew = stack.enter_context(contextlib.closing(Crew(reachable, actors, counter.get_counts())))
            return crew, crew.counts["steps"] + course.settings["min_observations"]

        def advance(done: int) -> Row:
            crew, first_update = start()
            returns: list[float] = []
            while crew.counts["steps"] == done:
                returns += crew.collect()
                crew.dispatch([variable.numpy() for variable in all_variables(agent.policy)], replay.max_priority)
            steps = crew.counts["steps"]
            learner.metrics = {}
            for step in range(max(done + 1, first_update), steps + 1):
                if (step - first_update) % course.settings["observations_per_step"] == 0:
                    stopping.check()
                    learner.step()
            before = counter.get_counts()
            row = counter.increment(**{name: count - before.get(name, 0) for name, count in crew.counts.items()})
            row |= {"episode_return": float(np.mean(returns))} if returns else {}
            return row | learner.metrics | champion.challenge(done, steps)

        run.drive(advance, counter, {"learner": learner} | champion.state, champion.network)
        return champion.network


def _as_other_nodes_know_it(address: str) -> str:
    host = ray.util.get_node_ip_address()  # Loopback, on a Ray of our own.
    return re.sub(r"^(localhost|127\.0\.0\.1)(?=:)", f"[{host}]" if ":" in host else host, address)
