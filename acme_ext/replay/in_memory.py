"""Transitions held in memory, from which a compiled training loop draws its own batches."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.data.continuity import logged_next_actions
from acme_ext.data.dataset import Dataset
from acme_ext.data.truncation import completion
from acme_ext.data.validation import check_some_weight
from acme_ext.errors import InputError

_PLACES_OF_LIGHTEST = 16  # In the table that rows are drawn from, so that rounding changes no weight by over 1/16.
_MOST_PLACES = 2**24


class InMemoryBatches:
    """A learner's `dataset` that lets `run(n)` fuse its n updates into one compiled loop.

    Batches are drawn with replacement, and depend on nothing but the learner's seed and step.

    Attributes:
      sample_weights: The weights `[N]` by which a log's rows are drawn, if it has any.
    """

    def __init__(
        self, transitions: Dataset | types.Transition, batch_size: int = 256, *, discount: float | None = None
    ) -> None:
        """Takes a log, or a `Transition` of arrays with one row for each transition.

        A log's cut steps are drawn too, and its sample weights count. One with durations needs the `discount` that the
        learner will apply. The extras of its batches are `logged_next_action` and `has_logged_next_action`.
        """
        weights = None
        if isinstance(transitions, Dataset):
            log = completion.complete(transitions, discount).log
            weights = log.sample_weights
            transitions = types.Transition(
                log.observations,
                log.actions,
                log.rewards,
                log.discounts,
                log.next_observations,
                logged_next_actions(log),
            )
        sizes = {len(leaf) for leaf in tree.flatten(transitions)}
        if len(sizes) != 1 or 0 in sizes:
            raise InputError(f"The transitions' arrays have {sorted(sizes)} rows. Give each the same number, above 0.")
        if batch_size < 1:
            raise InputError(f"batch_size is {batch_size}. Give 1 or more.")
        self._size = sizes.pop()
        self._batch_size = batch_size
        self.refill(transitions)
        self._pool = tf.range(self._size)
        self.sample_weights: np.ndarray | None = None
        if weights is not None:
            self.set_sample_weights(weights)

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

    def set_sample_weights(self, weights: np.ndarray) -> None:
        """Gives the rows a log's weights `[N]`. It comes before a learner takes the batches."""
        check_some_weight(weights)
        places = _PLACES_OF_LIGHTEST * weights.sum() / weights[weights > 0].min()
        self._draw_by(weights, max(self._size, round(min(places, _MOST_PLACES))))
        self.sample_weights = weights

    def reweight(self, weights: np.ndarray) -> None:
        """From now on, draws each row in proportion to its weight `[N]`, rounded to a multiple of 1/N or finer."""
        self._draw_by(weights, self._pool.shape[0])

    def _draw_by(self, weights: np.ndarray, places: int) -> None:
        if weights.shape != (self._size,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise InputError(f"Cannot draw by these weights. Give {self._size} finite weights, 0 or more, not all 0.")
        cumulative = np.cumsum(weights, dtype=np.float64)
        marks = (np.arange(places) + 0.5) * (cumulative[-1] / places)
        self._pool = tf.constant(np.searchsorted(cumulative, marks), tf.int32)

    def in_order(self, batch_size: int = 8192) -> Iterator[types.Transition]:
        """Yields every row once."""
        for start in range(0, self._size, batch_size):
            yield tree.map_structure(operator.itemgetter(slice(start, start + batch_size)), self.transitions)

    def sample(self, arrays: tuple[types.Transition, tf.Tensor], seed: tf.Tensor) -> types.Transition:
        """Draws the batch that belongs to `seed`."""
        transitions, pool = arrays
        rows = tf.gather(pool, tf.random.stateless_uniform([self._batch_size], seed, 0, pool.shape[0], tf.int32))
        return tree.map_structure(lambda leaf: tf.gather(leaf, rows), transitions)
