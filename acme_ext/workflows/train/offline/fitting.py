"""Training on a log."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tree
from acme import types
from acme.utils import counting

from acme_ext.agents import Algorithm, TaskSpec
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.data.truncation.completion import complete, transitions
from acme_ext.networks.layers.images import layout
from acme_ext.policies.io.memory import Episodes
from acme_ext.replay import InMemoryBatches
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.train.run import Row, Run

_UPDATES_IN_A_ROW = 250
_IMAGE_UPDATES_AT_ONCE = 10  # They are slow, and a signal is heard only between calls.


def train_offline(
    run: Run, algorithm: Algorithm, log: Dataset | DatasetStream, stop_if_asked: Callable[[], None] = stopping.check
) -> snt.Module:
    """Trains on a log, and returns the policy. A stream gives one pool of transitions after another."""
    task, counter = dataclasses.replace(TaskSpec.of_log(in_memory(log)), actions=log.action_spec), counting.Counter()

    def prepared(fields: tuple[Any, ...]) -> types.Transition:
        rows = types.Transition(*fields)
        return algorithm.prepare(rows._replace(reward=(rows.reward / task.reward_scale).astype(np.float32)))

    def pool(number: int) -> types.Transition:
        assert isinstance(log, DatasetStream)
        return prepared(log.pool([algorithm.seed, number], algorithm.discount))

    def whole(completed: Dataset) -> InMemoryBatches:
        batches = algorithm.batches(prepared(transitions(completed)))
        if completed.sample_weights is not None:
            batches.set_sample_weights(completed.sample_weights)
        return batches

    batches = whole(complete(log, algorithm.discount).log) if isinstance(log, Dataset) else algorithm.batches(pool(0))
    held = 0
    period = run.steps if isinstance(log, Dataset) else -(-log.draws_per_pool() // batches.element_spec.reward.shape[0])
    has_images = any(layout(spec.shape, spec.dtype) for spec in tree.flatten(task.observations))
    # Inside a loop that XLA compiles, a CPU takes seven times as long over the gradients of convolutions.
    convolves = has_images and not getattr(algorithm, "reads_thumbnails", False)
    built = algorithm.built(task, batches, counter=counter, jit_compile=False if convolves else None)
    built.policy.schema = log.schema
    built.policy.training_episodes = Episodes.of([log] if isinstance(log, Dataset) else log.parts()).to_bytes()
    stride = _IMAGE_UPDATES_AT_ONCE if convolves else _UPDATES_IN_A_ROW

    def advance(done: int) -> Row:
        nonlocal held
        if done // period != held:
            batches.refill(pool(held := done // period))
        for left in range(min(_UPDATES_IN_A_ROW, run.steps - done, period - done % period), 0, -stride):
            stop_if_asked()
            built.learner.run(min(left, stride))
        return built.learner.metrics

    run.drive(advance, counter, {"learner": built.learner}, built.policy)
    return built.policy
