"""A log's features as a tree sees them: one number for each cell of the table."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acme_ext.data.frozen import Nest
from acme_ext.data.notes import listing
from acme_ext.data.schema import BLANK, UNNAMED, Feature, Label, Schema, spelt
from acme_ext.errors import InputError


@dataclasses.dataclass(frozen=True)
class Column:
    """A feature, or the number at one `place` of a feature that holds several."""

    feature: Feature
    place: int | None = None

    @property
    def name(self) -> str:
        if self.place is None:
            return self.feature.name
        return f"{UNNAMED}_{self.place}" if self.is_plain else f"{self.feature.name}[{self.place}]"

    @property
    def is_plain(self) -> bool:
        """Whether a table has it as a column of its own, and not inside a list or a dict."""
        return self.feature.path == (UNNAMED,) or (self.place is None and len(self.feature.path) == 1)


def columns_of(schema: Schema) -> list[Column]:
    """Returns them in the order of `as_matrix`."""
    found: list[Column] = []
    for feature in schema.features:
        size = 1 if feature.categories else math.prod(feature.shape)
        found += [Column(feature)] if size == 1 else [Column(feature, place) for place in range(size)]
    return found


def as_matrix(schema: Schema, observations: Nest, rows: int) -> np.ndarray:
    """Returns float64 `[N, F]`. A category is its position among the feature's, and a blank is NaN."""
    parts = [np.zeros((rows, 0))]
    for feature, array in zip(schema.features, schema.split(observations), strict=True):
        if feature.categories:
            array = category_numbers(feature)[feature.positions(array)]
        parts.append(array.reshape(rows, -1))
    return np.hstack(parts)


def category_numbers(feature: Feature) -> np.ndarray:
    """Returns what stands for each category in the matrix, and then for a row that has none."""
    labels = [*(feature.categories or ()), BLANK]
    return np.array([np.nan if label == BLANK else place for place, label in enumerate(labels)])


def action_text(label: Label) -> str:
    """Returns an action as it is typed. Several choices a step are joined by commas."""
    return ", ".join(map(spelt, label)) if isinstance(label, tuple) else spelt(label)


def find_action(option: str, given: Any, labels: Sequence[Label]) -> int:
    """Returns the place of the action that an option names."""
    texts = [action_text(label) for label in labels]
    if (text := action_text(given)) not in texts:
        raise InputError(f"{option} is {given!r}, but the actions are {listing(texts)}. Name one of those.")
    return texts.index(text)
