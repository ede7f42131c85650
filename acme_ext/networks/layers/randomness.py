"""Seeds for layers that draw at random, such as dropout, so that they too follow from a learner's (seed, step)."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
from collections.abc import Iterator

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range

_SEEDS: contextvars.ContextVar[Iterator[tf.Tensor] | None] = contextvars.ContextVar("seeds", default=None)


def fold(seed: tf.Tensor, stream: int) -> tf.Tensor:
    """Returns the seed of another stream of random numbers. Stateless ops scramble their seed, so a sum will do."""
    folded = tf.cast(seed, tf.int64) * tf.constant([31, 1], tf.int64) + tf.constant(
        [stream * 1_000_000_007, 0], tf.int64
    )
    return tf.cast(folded, seed.dtype)


@contextlib.contextmanager
def seeded(seed: tf.Tensor) -> Iterator[None]:
    """Within the block, each call of `next_seed` gives the next of a series that follows from an int64 pair."""
    token = _SEEDS.set(fold(seed, index) for index in itertools.count())
    try:
        yield
    finally:
        _SEEDS.reset(token)


def next_seed() -> tf.Tensor:
    """Returns a seed for a stateless op. Outside `seeded`, it is drawn anew at every call."""
    seeds = _SEEDS.get()
    return tf.random.uniform([2], maxval=tf.int64.max, dtype=tf.int64) if seeds is None else next(seeds)


class Dropout(snt.Module):
    """Drops this share of its inputs while training. Unlike `snt.Dropout`, it repeats after a restore."""

    def __init__(self, rate: float = 0.5, name: str | None = None) -> None:
        super().__init__(name=name)
        self.rate = check_range("The dropout rate", rate, 0, 0.999)

    def __call__(self, inputs: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        if not (is_training and self.rate):
            return inputs
        return tf.nn.experimental.stateless_dropout(inputs, self.rate, next_seed())
