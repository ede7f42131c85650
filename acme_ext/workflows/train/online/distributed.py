"""Training with actors on Ray, and the learner in this process. Transitions come through Ray, or through Reverb."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
import statistics
import warnings
from typing import cast

import ray
import sonnet as snt
from acme.utils import counting

from acme_ext.agents.agent import ReplayAgent
from acme_ext.environments import Environment
from acme_ext.errors import InputWarning
from acme_ext.networks.variables import all_variables
from acme_ext.policies import Policy
from acme_ext.replay import ReplayBuffer, ReverbReplay
from acme_ext.workflows.runtime import cluster, stopping
from acme_ext.workflows.train import testing
from acme_ext.workflows.train.online.actor_pool import ActorPool
from acme_ext.workflows.train.online.best_policy import BestPolicy
from acme_ext.workflows.train.online.task import Task
from acme_ext.workflows.train.run import Row, Run


def train_distributed(
    run: Run, task: Task, environment: Environment, actors: int, ray_address: str | None
) -> snt.Module:
    """Returns the policy that the run keeps.

    The learner makes as many updates for each step as it would alone. While it works through the last stretches of
    steps, the actors play the next, and then wait for it.
    """
    counter = counting.Counter()
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(task.make_agent(environment, counter))
        assert isinstance(agent, ReplayAgent)
        learner = agent.learner
        replay = agent.replay
        variables = all_variables(agent.policy)

        @functools.cache
        def start() -> tuple[ActorPool, int]:
            """Returns the actors and the step of the first update. It is put off until the run has resumed."""
            stack.enter_context(cluster.connect(ray_address, actors))
            place = _as_other_nodes_know_it(replay.address) if isinstance(replay, ReverbReplay) else task.replay
            reachable = dataclasses.replace(task, replay=place)
            pool = stack.enter_context(contextlib.closing(ActorPool(reachable, actors, counter.get_counts())))
            return pool, _first_update(pool.counts["steps"], task)

        def judge(policy: Policy) -> dict[str, float]:
            pool, _ = start()
            pool.publish([variable.numpy() for variable in variables])
            with stopping.interruptible():
                parts = pool.test()
            if parts is None:
                return task.judge(policy)
            rows = list(map(testing.as_row, parts))
            sizes = [part.episodes for part in parts]
            return {name: statistics.fmean([row[name] for row in rows], sizes) for name in rows[0]}

        def advance(done: int) -> Row:
            pool, first_update = start()
            pool.publish([variable.numpy() for variable in variables])
            returns: list[float] = []
            while pool.counts["steps"] == done:
                stretches = pool.collect()
                pool.dispatch(replay.max_priority)
                for stretch in stretches:
                    returns += stretch.returns
                    for transition in stretch.transitions:
                        cast(ReplayBuffer, replay).add(transition)
            steps = pool.counts["steps"]
            before = counter.get_counts()
            learner.metrics = {}
            for step in range(max(done + 1, first_update), steps + 1):
                if (step - first_update) % task.settings["observations_per_step"] == 0:
                    stopping.check()
                    learner.step()
            row = counter.increment(**{name: count - before.get(name, 0) for name, count in pool.counts.items()})
            row |= {"episode_return": statistics.fmean(returns)} if returns else {}
            return row | learner.metrics | best.challenge(done, steps)

        best = BestPolicy(agent.policy, judge, run.steps, run.testing)
        run.drive(advance, counter, {"learner": learner} | best.state, best.network)
        return best.network


def _first_update(done: int, task: Task) -> int:
    """Replay is not saved, so a run that resumes has to fill it again."""
    first = done + task.settings["min_observations"]
    if first > task.settings["steps"]:
        warnings.warn(
            f"Refilling replay takes until step {first}, so the steps that are left train nothing. Raise --steps.",
            InputWarning,
            stacklevel=2,
        )
    return first


def _as_other_nodes_know_it(address: str) -> str:
    host = ray.util.get_node_ip_address()  # Loopback, on a Ray of our own.
    return re.sub(r"^(localhost|127\.0\.0\.1)(?=:)", f"[{host}]" if ":" in host else host, address)
