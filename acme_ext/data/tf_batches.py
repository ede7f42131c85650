"""Transitions as a `tf.data.Dataset`. Only this module of the package imports TensorFlow."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.data.validation import check_some_weight
from acme_ext.errors import check_count

Rows = tuple[Any, ...]
"""The fields of a `Transition`, each with a row for every transition."""


def from_rows(rows: Rows, batch_size: int, seed: int, weights: np.ndarray | None = None) -> tf.data.Dataset:
    """Returns endless batches, drawn uniformly or in proportion to `weights` `[N]`."""
    check_count("batch_size", batch_size)
    shares = None
    with tf.device("CPU"):
        held = tree.map_structure(tf.constant, rows)
        if weights is not None:
            check_some_weight(weights)
            totals = np.cumsum(weights)
            shares = tf.constant(totals / totals[-1])
    return tf.data.Dataset.counter().map(lambda index: _draw(held, batch_size, seed, index, shares))


def from_pools(pool: Callable[[int], Rows], like: Rows, draws: int, batch_size: int, seed: int) -> tf.data.Dataset:
    """Returns endless uniform batches, about `draws` transitions from each numbered pool."""
    count = -(-draws // check_count("batch_size", batch_size))
    specs = tree.map_structure(lambda leaf: tf.TensorSpec([None, *leaf.shape[1:]], leaf.dtype), like)

    def batches(number: tf.Tensor, rows: Rows) -> tf.data.Dataset:
        indices = tf.data.Dataset.range(number * count, (number + 1) * count)
        return indices.map(lambda index: _draw(rows, batch_size, seed, index))

    pools = tf.data.Dataset.from_generator(lambda: map(pool, itertools.count()), output_signature=specs)
    return pools.enumerate().flat_map(batches)


def _draw(
    rows: Rows, batch_size: int, seed: int, index: tf.Tensor, shares: tf.Tensor | None = None
) -> types.Transition:
    """Draws uniformly, or by the `shares` of all weight that lie up to and in each row."""
    key = tf.stack([tf.constant(seed, tf.int64), index])
    size = tf.shape(rows[2], tf.int64)[0]
    if shares is None:
        chosen = tf.random.stateless_uniform([batch_size], key, 0, size, tf.int64)
    else:
        chosen = tf.searchsorted(shares, tf.random.stateless_uniform([batch_size], key, dtype=tf.float64), "right")
    return types.Transition(*tree.map_structure(lambda leaf: tf.gather(leaf, chosen), rows))
