"""Observations of any nest as one matrix of standardised numbers, for the fits that need no TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tree

from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL, Schema
from acme_ext.ope import chunks

WIDEST_ARRAY = 512
"""A wider one, such as an image, is seen through a random projection."""

FARTHEST = 5.0
"""The standard deviations at which a column is clipped. One normal value in 1.7 million lies beyond."""

_PROJECTED = 128
_SAMPLE_ROWS, _SAMPLE_NUMBERS = 20_000, 2**24


class Columns:
    """Flattens, joins and scales. Flags are only centred, and a column with blanks is followed by a flag for them.

    Attributes:
      mean: What is subtracted from each column.
      scale: What each is then divided by.
      blanks: The columns that have a flag for blanks.
      sample: Some of the rows that it was fitted to, as it returns them `[n, D]`.
      curved: The columns that take more than two values.
    """

    def __init__(self, arrays: Nest, schema: Schema | None = None) -> None:
        """Measures a nest of arrays `[N, ...]`. With their `schema`, the order of a table's columns plays no part."""
        rng = np.random.default_rng(0)
        leaves = tree.flatten(arrays)
        self._schema = schema
        widths = [math.prod(leaf.shape[1:]) for leaf in leaves]
        self._projections = [
            rng.standard_normal((width, _PROJECTED), np.float32) if width > WIDEST_ARRAY else None for width in widths
        ]
        rows = rng.permutation(len(leaves[0]))[: self.sample_size(arrays)]
        sample = chunks.take(arrays, np.sort(rows))
        values = chunks.apply(self._flat, sample)
        missing = np.isnan(values)
        self.blanks = np.flatnonzero(missing.any(0))
        self.mean = np.nansum(values, 0) / np.maximum(1, (~missing).sum(0))
        spread = np.where(missing, self.mean, values).std(0)
        is_flag = ((values == 0) | (values == 1) | missing).all(0)
        self.scale = np.where(
            is_flag, 1, np.where(spread > 1e-12 * abs(self.mean), spread, np.maximum(1, abs(self.mean)))
        )
        self.sample = chunks.apply(self, sample)
        self.curved = curved_columns(self.sample)
        self.curved = self.curved[~is_flag[self.curved]]

    @staticmethod
    def sample_size(arrays: Nest) -> int:
        """Returns how many rows of such arrays are measured."""
        width = sum(math.prod(leaf.shape[1:]) for leaf in tree.flatten(arrays))
        return int(np.clip(_SAMPLE_NUMBERS // width, 256, _SAMPLE_ROWS))

    def __call__(self, arrays: Nest) -> np.ndarray:
        """Returns float32 `[B, D]`."""
        scaled = (self._flat(arrays) - self.mean) / self.scale
        missing = np.isnan(scaled)
        scaled[missing] = 0
        return np.hstack([scaled.clip(-1e6, 1e6), missing[:, self.blanks]], dtype=np.float32)

    def _flat(self, arrays: Nest) -> np.ndarray:
        leaves = tree.flatten(arrays if self._schema is None else in_name_order(self._schema, arrays))
        parts = (leaf.reshape(len(leaf), -1) for leaf in leaves)
        pairs = zip(parts, self._projections, strict=True)
        return np.hstack(
            [x if onto is None else np.nan_to_num(x.astype(np.float32)) @ onto for x, onto in pairs], dtype=float
        )


class Ramps:
    """Rises from 0 to 1 between each pair of a column's quantiles, which gives resolution where the data lie."""

    def __init__(self, sample: np.ndarray, columns: np.ndarray, per_column: int) -> None:
        """Takes rows `[n, D]`, and the columns to make ramps of."""
        edges = np.quantile(sample[:, columns], np.linspace(0, 1, per_column + 1), axis=0, method="nearest").T
        places, pieces = np.nonzero(np.diff(edges, axis=1) > 1e-6)
        self.columns = columns[places]
        self._low = edges[places, pieces]
        self._slope = 1 / (edges[places, pieces + 1] - self._low)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Returns `[B, R]`, centred on a half."""
        return ((values[:, self.columns] - self._low) * self._slope).clip(0, 1) - np.float32(0.5)


def curved_columns(sample: np.ndarray) -> np.ndarray:
    """Returns the places of the columns that take more than two values."""
    return np.flatnonzero(((sample > sample.min(0)) & (sample < sample.max(0))).any(0))


def in_name_order(schema: Schema, observations: Nest, gather: Callable[..., Any] = np.take) -> Nest:
    """Sorts a table's columns, so that their order in a file changes no fit."""
    if (order := schema.name_order) is None:
        return observations
    mask = observations[LEGAL] if schema.legal_columns else None
    return schema.with_mask(gather(schema.without_mask(observations), order, axis=1), mask)
