"""Transitions held in memory, from which a compiled training loop draws its own batches."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.data import completion
from acme_ext.data.dataset import Dataset
from acme_ext.errors import InputError


class InMemoryBatches:
    """A learner's `dataset` that lets `run(n)` fuse its n updates into one compiled loop.

    Batches are drawn with replacement, and depend on nothing but the learner's seed and step.
    """

    def __init__(
        self, transitions: Dataset | types.Transition, batch_size: int = 256, *, discount: float | None = None
    ) -> None:
        """Takes a log, or a `Transition` of arrays with one row for each transition.

        A log's cut steps are drawn too. One with durations needs the `discount` that the learner will apply.
        """
        if isinstance(transitions, Dataset):
            log = completion.complete(transitions, discount).log
            transitions = types.Transition(
                log.observations, log.actions, log.rewards, log.discounts, log.next_observations
            )
        sizes = {len(leaf) for leaf in tree.flatten(transitions)}
        if len(sizes) != 1 or 0 in sizes:
            raise InputError(f"The transitions' arrays have {sorted(sizes)} rows. Give each the same number, above 0.")
        if batch_size < 1:
            raise InputError(f"batch_size is {batch_size}. Give 1 or more.")
        self._size, self._batch_size = sizes.pop(), batch_size
        self.refill(transitions)
        self._pool = tf.range(self._size)

    @property
    def element_spec(self) -> types.Transition:
        """The specs of a batch, as a `tf.data.Dataset` gives them."""
        return tree.map_structure(lambda x: tf.TensorSpec([self._batch_size, *x.shape[1:]], x.dtype), self.transitions)

    @property
    def arrays(self) -> tuple[types.Transition, tf.Tensor]:
        """What `sample` reads. A compiled function takes it as an argument, since XLA copies what it captures."""
        return self.transitions, self._pool

    def refill(self, transitions: types.Transition) -> None:
        """From now on, draws from these rows, which are as many as before and of the same kind."""
        self.transitions: types.Transition = tree.map_structure(lambda leaf: tf.constant(np.asarray(leaf)), transitions)

    def close(self) -> None:
        """Frees the copy of the rows at once. A learner's compiled loop would keep it until Python next collects."""
        del self.transitions

    def reweight(self, weights: np.ndarray) -> None:
        """From now on, draws each row in proportion to its weight `[N]`, rounded to a multiple of 1/N."""
        if weights.shape != (self._size,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise InputError(f"Cannot draw by these weights. Give {self._size} finite weights, 0 or more, not all 0.")
        cumulative = np.cumsum(weights, dtype=np.float64)
        marks = (np.arange(self._size) + 0.5) * (cumulative[-1] / self._size)
        self._pool = tf.constant(np.searchsorted(cumulative, marks), tf.int32)

    def in_order(self, batch_size: int = 8192) -> Iterator[types.Transition]:
        """Yields every row once."""
        for start in range(0, self._size, batch_size):
            yield tree.map_structure(operator.itemgetter(slice(start, start + batch_size)), self.transitions)

    def sample(self, arrays: tuple[types.Transition, tf.Tensor], seed: tf.Tensor) -> types.Transition:
        """Draws the batch that belongs to `seed`."""
        transitions, pool = arrays
        rows = tf.gather(pool, tf.random.stateless_uniform([self._batch_size], seed, 0, self._size, tf.int32))
        return tree.map_structure(lambda leaf: tf.gather(leaf, rows), transitions)
