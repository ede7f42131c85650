"""Observations as the rows of one matrix, and how each of its columns moves from one step to the next."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import in_name_order

_MOST_VALUES = 12  # A column with more is taken for a quantity.
_MOST_PATTERNS, _MOST_STATES = 32, 1024
_ROWS_FOR_A_STATE = 10


class Factor(NamedTuple):
    """Some columns whose next values are drawn together, as one of the patterns that the log shows.

    Attributes:
      columns: Their places. A place beyond the matrix's width stands for whether that column is blank.
      patterns: `[K, C]`.
      labels: Which of them follows each row `[N]`.
    """

    columns: np.ndarray
    patterns: np.ndarray
    labels: np.ndarray


class States:
    """A column never changes, or belongs to a factor, or is a quantity.

    Attributes:
      factors: The categories, flags, small counts and blanks. Where states recur, one factor holds all that changes.
      quantities: The places of the quantities.
    """

    def __init__(self, log: Dataset) -> None:
        self._schema = log.schema
        self._like = chunks.take(log.observations, slice(0, 1))
        self._dtype = np.result_type(np.float32, *tree.flatten(self._like))
        now = self.flat(log.observations)
        following = self.flat(log.next_observations)
        goes_on = log.discounts > 0
        # A terminal state may hold anything, so another row's stands in. It has no weight in any fit.
        following = following[np.where(goes_on, np.arange(len(now)), goes_on.argmax())] if goes_on.any() else now
        values = np.where(np.isnan(following), np.inf, following)
        blank = np.isnan(following)
        moving = np.flatnonzero((values != np.where(np.isnan(now), np.inf, now))[goes_on].any(0))
        self.factors, self.quantities = _factors(np.hstack([values, blank]), moving, self._units())
        seen = np.vstack([now[:, self.quantities], following[:, self.quantities]])
        self._low, self._high = np.fmin.reduce(seen), np.fmax.reduce(seen)
        self._is_whole = ((seen == seen.round()) | np.isnan(seen)).all(0)

    def flat(self, observations: Nest) -> np.ndarray:
        """Returns `[B, D]`. The order of a table's columns plays no part."""
        leaves = tree.flatten(in_name_order(self._schema, observations))
        return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves], dtype=self._dtype)

    def nest(self, states: np.ndarray) -> Nest:
        """Undoes `flat`."""
        return tree.map_structure(lambda part, like: part.astype(like.dtype), self._nest(states), self._like)

    def flat_in_graph(self, observations: Nest) -> tf.Tensor:
        """Is `flat` for tensors."""
        leaves = tree.flatten(in_name_order(self._schema, observations, tf.gather))
        sizes = [leaf.size for leaf in tree.flatten(self._like)]
        parts = [tf.reshape(leaf, [-1, size]) for leaf, size in zip(leaves, sizes, strict=True)]
        return tf.concat([tf.cast(part, self._dtype) for part in parts], 1)

    def nest_in_graph(self, states: tf.Tensor) -> Nest:
        """Is `nest` for tensors."""
        places = self._nest(np.arange(states.shape[1])[None])
        return tree.map_structure(
            lambda own, like: tf.cast(tf.gather(states, own[0], axis=1), like.dtype), places, self._like
        )

    def following(self, states: tf.Tensor, quantities: tf.Tensor, labels: list[tf.Tensor]) -> tf.Tensor:
        """Puts the next states together. Quantities keep to the logged range, and whole numbers stay whole."""
        quantities = tf.cast(tf.where(self._is_whole, tf.round(quantities), quantities), self._dtype)
        parts = [states, tf.zeros_like(states), tf.maximum(tf.minimum(quantities, self._high), self._low)]
        for factor, label in zip(self.factors, labels, strict=True):
            parts.append(tf.gather(factor.patterns.astype(self._dtype), label))
        places = np.arange(2 * states.shape[1])
        changed = np.concatenate([self.quantities, *(factor.columns for factor in self.factors)])
        places[changed] = len(places) + np.arange(len(changed))
        values, blanks = tf.split(tf.gather(tf.concat(parts, 1), places, axis=1), 2, axis=1)
        return tf.where(blanks > 0, self._dtype.type(np.nan), values)

    def _nest(self, states: np.ndarray) -> Nest:
        leaves = tree.flatten(self._like)
        parts = np.split(states, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=1)
        arrays = [part.reshape(-1, *leaf.shape[1:]) for part, leaf in zip(parts, leaves, strict=True)]
        nest = tree.unflatten_as(self._like, arrays)
        return in_name_order(self._schema, nest, lambda array, order, axis: np.take(array, order.argsort(), axis))

    def _units(self) -> np.ndarray:
        """Numbers the columns `[D]`, with one number for all those of a category, or of the legal actions."""
        schema = self._schema
        width = self.flat(self._like).shape[1]
        if not schema.features:
            return np.zeros(width)
        marks = [
            np.full((1, math.prod(each.shape)), -1 - place if each.categories else 0)
            for place, each in enumerate(schema.features)
        ]
        mask = np.full((1, len(schema.actions or ())), -1 - len(marks))
        shared = self.flat(schema.with_mask(schema.join(marks), mask))[0]
        return np.where(shared < 0, shared, np.arange(width))


def _factors(values: np.ndarray, moving: np.ndarray, units: np.ndarray) -> tuple[list[Factor], np.ndarray]:
    """Takes the next states `[N, 2D]`, with infinity for a blank and then flags for the blanks."""
    rows = len(values)
    width = len(units)
    if not moving.size:
        return [], moving
    if (whole := _labels(values[:, moving])).max() < min(_MOST_STATES, rows / _ROWS_FOR_A_STATE):
        return [_factor(values, moving, whole)], moving[:0]
    groups: list[tuple[np.ndarray, np.ndarray]] = []
    quantities = []
    for unit in dict.fromkeys(units[moving].tolist()):
        columns = moving[units[moving] == unit]
        if (labels := _labels(values[:, columns])).max() >= _MOST_VALUES and unit >= 0:
            quantities += columns.tolist()
            columns, labels = columns + width, _labels(values[:, columns + width])
            if not values[:, columns].any():
                continue
        if groups and (both := _labels(np.column_stack([groups[-1][1], labels]))).max() < _MOST_PATTERNS:
            columns = np.append(groups.pop()[0], columns)
            labels = both
        groups.append((columns, labels))
    return [_factor(values, *group) for group in groups], np.array(quantities, int)


def _factor(values: np.ndarray, columns: np.ndarray, labels: np.ndarray) -> Factor:
    patterns = values[np.unique(labels, return_index=True)[1]][:, columns]
    return Factor(columns, np.where(np.isinf(patterns), np.nan, patterns), labels)


def _labels(values: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows."""
    rows = np.ascontiguousarray(values + 0)  # No -0.
    return np.unique(rows[:, 0] if rows.shape[1] == 1 else rows.view(f"V{rows[0].nbytes}")[:, 0], return_inverse=True)[
        1
    ]
