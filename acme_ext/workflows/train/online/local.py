"""Training in an environment, in one process."""

from __future__ import annotations

from collections.abc import Callable

import acme
import sonnet as snt
import tree
from acme.utils import counting, loggers

from acme_ext.agents import Agent
from acme_ext.environments import Environment
from acme_ext.learners import Learner
from acme_ext.workflows.train.online.best_policy import BestPolicy
from acme_ext.workflows.train.online.task import Task, TrainingEnvironment
from acme_ext.workflows.train.run import Row, Run

_SECONDS_WORTH_KEEPING = 30  # An interrupted episode that took less is played again, which keeps the run exact.


def train_online(
    run: Run, task: Task, environment: Environment, make_agent: Callable[[Environment, counting.Counter], Agent]
) -> snt.Module:
    """Trains in an environment, and returns the policy that the run keeps."""
    counter = counting.Counter()
    with make_agent(environment, counter) as agent:
        world = TrainingEnvironment(environment, task.clip_rewards)
        loop = acme.EnvironmentLoop(world, agent, counter, loggers.NoOpLogger())
        best = BestPolicy(agent.policy, task.judge, run.steps, run.testing)

        learners = [part for part in tree.flatten(agent.state) if isinstance(part, Learner)]
        is_pretrained = agent.learner.num_steps > 0
        untested: Row | None = None  # An episode's row, for as long as the test after it goes on.

        def advance(done: int) -> Row:
            nonlocal untested, is_pretrained
            if is_pretrained and not done:  # The policy that fine-tuning starts from is the one to beat.
                is_pretrained = False
                if first_test := best.test():
                    return first_test
            for learner in learners:  # A row shows only its own episode's losses, as it must after resuming.
                learner.metrics = {}
            world.prepare([task.settings["seed"], done], run.steps - done)
            untested = row = loop.run_episode() | agent.metrics | {"episode_return": world.score}
            if world.cut:
                del row["episode_return"]
            test = best.challenge(done, row["steps"])
            untested = None
            return row | test

        def salvage() -> Row | None:
            """Keeps what a long episode has taught, though the run then parts from an undisturbed one."""
            if world.seconds < _SECONDS_WORTH_KEEPING:
                return None
            if world.stalled:
                return counter.increment(episodes=1, steps=world.taken) | agent.metrics
            return untested if untested and untested["steps"] < run.steps else None  # The last test must be held.

        run.drive(advance, counter, agent.state | best.state, best.network, salvage)
        return best.network
