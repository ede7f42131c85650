"""Training on a log."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import sonnet as snt
import tree
from acme import types
from acme.utils import counting

from acme_ext.agents import Algorithm, TaskSpec
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.data.truncation.completion import complete, transitions
from acme_ext.errors import InputError
from acme_ext.networks.layers.images import layout
from acme_ext.policies import Policy
from acme_ext.policies.io.memory import Episodes
from acme_ext.workflows.rollout.workflow import Rollout, rollout
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.train import testing
from acme_ext.workflows.train.run import Row, Run

Log = Dataset | DatasetStream

_UPDATES_IN_A_ROW = 250
_IMAGE_UPDATES_AT_ONCE = 10  # They are slow, and a signal is heard only between calls.
_TEST_EPISODES = 10  # As is usual for D4RL.


def train_offline(
    run: Run, algorithm: Algorithm, log: Log, stop_if_asked: Callable[[], None] = stopping.check
) -> snt.Module:
    """Trains on a log, and returns the policy. A stream gives one pool of transitions after another."""
    task = task_of(log)
    counter = counting.Counter()
    rows, weights = rows_of(log, algorithm, task)
    batches = algorithm.batches(algorithm.prepare(rows))
    del rows
    if weights is not None:
        batches.set_sample_weights(weights)
    pool = 0
    pool_steps = run.steps
    if isinstance(log, DatasetStream):
        pool_steps = math.ceil(log.draws_per_pool() / batches.element_spec.reward.shape[0])
    has_images = any(layout(spec.shape, spec.dtype) for spec in tree.flatten(task.observations))
    # Inside a loop that XLA compiles, a CPU takes seven times as long over the gradients of convolutions.
    convolves = has_images and not getattr(algorithm, "reads_thumbnails", False)
    built = algorithm.built(task, batches, counter=counter, jit_compile=False if convolves else None)
    remember(built.policy, log)
    stride = _IMAGE_UPDATES_AT_ONCE if convolves else _UPDATES_IN_A_ROW
    tested = None if run.testing.env is None else testing.compile_policy(built.policy)
    test_steps = run.steps
    if tested is not None:
        _check_fits(run, tested, log)
        test_steps = run.testing.every or max(1, run.steps // testing.TESTS)

    def advance(done: int) -> Row:
        nonlocal pool
        if done // pool_steps != pool:
            pool = done // pool_steps
            batches.refill(algorithm.prepare(rows_of(log, algorithm, task, pool)[0]))
        count = min(
            run.steps - done, *(period - done % period for period in (_UPDATES_IN_A_ROW, pool_steps, test_steps))
        )
        for left in range(count, 0, -stride):
            stop_if_asked()
            built.learner.run(min(left, stride))
        is_due = (done + count) % test_steps == 0 or done + count == run.steps
        return built.learner.metrics | testing.as_row(test(run, algorithm, tested) if tested and is_due else None)

    run.drive(advance, counter, {"learner": built.learner}, built.policy)
    return built.policy


def _check_fits(run: Run, policy: Policy, log: Log) -> None:
    try:
        rollout(run.testing.env, policy, episodes=1, horizon=1)
    except InputError as error:
        shapes = tree.map_structure(lambda spec: list(spec.shape), log.observation_spec)
        raise InputError(
            f"The policy cannot play in eval_env. Give one with the log's actions, and with observations of shape "
            f"{shapes}. {error}"
        ) from error


def test(run: Run, algorithm: Algorithm, policy: Policy) -> Rollout | None:
    """Plays the policy in the run's `eval_env`, from the same states each time."""
    episodes = run.testing.episodes or _TEST_EPISODES
    return testing.unless_it_hangs(
        lambda: rollout(
            run.testing.env, policy, episodes=episodes, discount=algorithm.discount, seed=algorithm.seed + 1
        )
    )


def task_of(log: Log) -> TaskSpec:
    """Returns the shapes and the units of a log. The same log gives the same networks."""
    return dataclasses.replace(TaskSpec.of_log(in_memory(log)), actions=log.action_spec)


def rows_of(
    log: Log, algorithm: Algorithm, task: TaskSpec, pool: int = 0
) -> tuple[types.Transition, np.ndarray | None]:
    """Returns the transitions with their rewards scaled, or a stream's numbered pool, and any weights to draw by."""
    weights = None
    if isinstance(log, DatasetStream):
        fields = log.pool([algorithm.seed, pool], algorithm.discount, algorithm.needs_next_action)
    else:
        completed = complete(log, algorithm.discount).log
        fields = transitions(completed, next_actions=algorithm.needs_next_action)
        weights = completed.sample_weights
    rows = types.Transition(*fields)
    return rows._replace(reward=(rows.reward / task.reward_scale).astype(np.float32)), weights


def remember(policy: snt.Module, log: Log) -> None:
    """Gives the policy the names of the log's columns and actions, and the episodes that it learns from."""
    policy.schema = log.schema
    policy.training_episodes = Episodes.of([log] if isinstance(log, Dataset) else log.parts()).to_bytes()
