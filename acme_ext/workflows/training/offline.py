"""Training on a log."""

from __future__ import annotations

import dataclasses

import numpy as np
import sonnet as snt
import tree
from acme import types
from acme.utils import counting

from acme_ext.agents.parts import Shapes
from acme_ext.agents.settings import Algorithm, Settings
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.completion import transitions
from acme_ext.data.stream import in_memory
from acme_ext.networks.images import layout, thumbnails
from acme_ext.policies.memory import Episodes
from acme_ext.replay import InMemoryBatches
from acme_ext.workflows import stopping
from acme_ext.workflows.training.run import Row, Run

_UPDATES_IN_A_ROW = 250
_IMAGE_UPDATES_AT_ONCE = 10  # They are slow, and a signal is heard only between calls.


def train_offline(run: Run, algorithm: Algorithm, log: Dataset | DatasetStream, settings: Settings) -> snt.Module:
    """Trains on a log, and returns the policy. A stream gives one pool of transitions after another."""
    shapes, counter = dataclasses.replace(Shapes.of_log(in_memory(log)), actions=log.action_spec), counting.Counter()
    period = run.steps if isinstance(log, Dataset) else -(-log.draws_per_pool() // settings.batch_size)

    def pool(number: int) -> types.Transition:
        if isinstance(log, Dataset):
            rows = types.Transition(*transitions(log, settings.discount))
        else:
            rows = types.Transition(*log.pool([settings.seed, number], settings.discount))
        rows = thumbnails(rows) if settings.reads_thumbnails else rows
        return rows._replace(reward=(rows.reward / shapes.reward_scale).astype(np.float32))

    batches, held = InMemoryBatches(pool(0), settings.batch_size), 0
    has_images = any(layout(spec.shape, spec.dtype) for spec in tree.flatten(shapes.observations))
    # Inside a loop that XLA compiles, a CPU takes seven times as long over the gradients of convolutions.
    convolves = has_images and not settings.reads_thumbnails
    parts = algorithm.build(shapes, settings, batches, counter=counter, jit_compile=False if convolves else None)
    parts.policy.schema = log.schema
    parts.policy.training_episodes = Episodes.of([log] if isinstance(log, Dataset) else log.parts()).to_bytes()
    stride = _IMAGE_UPDATES_AT_ONCE if convolves else _UPDATES_IN_A_ROW

    def advance(done: int) -> Row:
        nonlocal held
        if done // period != held:
            batches.refill(pool(held := done // period))
        for left in range(min(_UPDATES_IN_A_ROW, run.steps - done, period - done % period), 0, -stride):
            stopping.check()
            parts.learner.run(min(left, stride))
        return parts.learner.metrics

    run.drive(advance, counter, {"learner": parts.learner}, parts.policy)
    return parts.policy
