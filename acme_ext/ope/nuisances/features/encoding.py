"""A log's observations as a table for a regression: standardised quantities, and the levels of categories."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL
from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log
from acme_ext.ope.log_task import LogTask
from acme_ext.ope.nuisances.features.columns import WIDEST_ARRAY, Columns
from acme_ext.ope.nuisances.history.memory import Memory

_MOST_FLAGS = 16  # A category with more levels would crowd the other features out of a basis.


class Encoded(NamedTuple):
    """Some observations: float32 quantities `[B, D]`, and the level in each category `[B, C]`."""

    quantities: np.ndarray
    levels: np.ndarray


class Encoding:
    """Any column of whole numbers may be a code, so it counts both as a quantity and as a category.

    So does the observation as a whole, since a process may have few states however many numbers describe them. Whether
    the levels of a category matter is for a held-out test to say.

    Attributes:
      columns: Standardises the quantities and the flags of small categories.
      is_wide: Whether there are so many of those that they are seen through a random projection.
      memory: The further columns of the state, if any. They come last among the quantities.
      sizes: The number of levels of each category. The last stands for all that only one unit has.
    """

    def __init__(self, log: Dataset, units: np.ndarray, memory: Memory | None = None) -> None:
        """Takes the unit of each row `[N]`."""
        self._schema = log.schema
        self._order = sorted(range(len(log.schema.features)), key=lambda place: log.schema.features[place].name)
        some = np.sort(
            np.random.default_rng(0).permutation(log.num_transitions)[: Columns.sample_size(log.observations)]
        )
        quantities, _ = self._split(chunks.take(log.observations, some))
        self.columns = Columns(quantities)
        self.is_wide = quantities.shape[1] > WIDEST_ARRAY
        is_whole = ((quantities == quantities.round()) | np.isnan(quantities)).all(0)
        curved = self.columns.curved[self.columns.curved < quantities.shape[1]]
        self._codes = curved[:0] if self.is_wide else curved[is_whole[curved]]
        keys = chunks.apply(lambda part: self._keys(*self._split(part)), log.observations)
        self._levels = [_recurring(own, units) for own in keys.T]
        self.memory = memory
        if memory is not None:
            self._memory_columns = Columns(memory.now)
            self._levels += [_recurring(own, units) for own in _bits(memory.now[:, memory.is_category]).T]
        self.sizes = [len(levels) + 1 for levels in self._levels]

    def __call__(self, observations: Nest, remembered: np.ndarray | None = None) -> Encoded:
        """With a memory, it takes that too `[B, M]`."""

        def encode(pair: tuple[Nest, np.ndarray]) -> Encoded:
            numbers, large = self._split(pair[0])
            quantities = self.columns(numbers)
            keys = self._keys(numbers, large)
            if self.memory is not None:
                quantities = np.hstack([quantities, self._memory_columns(pair[1])[:, : pair[1].shape[1]]])
                keys = np.hstack([keys, _bits(pair[1][:, self.memory.is_category])])
            levels = [_places(known, own) for known, own in zip(self._levels, keys.T, strict=True)]
            return Encoded(quantities, np.column_stack(levels))

        return chunks.apply(
            encode, (observations, np.zeros((chunks.size(observations), 0)) if remembered is None else remembered)
        )

    def categories_without(self, columns: np.ndarray) -> list[int]:
        """Returns the categories whose levels recur, and owe nothing to the marked quantities `[D]`."""
        listed, remembered = np.split(columns, [self.columns.sample.shape[1]])
        last = [listed.any(), *([] if self.memory is None else remembered[self.memory.is_category])]
        is_marked = np.zeros(len(self.sizes), bool)
        is_marked[: len(self._codes)], is_marked[-len(last) :] = listed[self._codes], last
        return [place for place, size in enumerate(self.sizes) if size > 1 and not is_marked[place]]

    def _split(self, observations: Nest) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns the numbers `[B, D]`, and each large category `[B]`. The order of a file's columns plays no part."""
        views = self._schema.split(observations)
        count = chunks.size(observations)
        numbers = [observations[LEGAL]] if self._schema.legal_columns else []
        large = []
        for place in self._order:
            flat = views[place].reshape(count, -1)
            if len((feature := self._schema.features[place]).categories or ()) > _MOST_FLAGS:
                large.append(feature.positions(views[place]))
            else:
                numbers.append(flat)
        return np.hstack(numbers or [np.zeros((count, 1))]), large

    def _keys(self, numbers: np.ndarray, large: list[np.ndarray]) -> np.ndarray:
        """Returns a number for each category `[B, C]`, which is equal where the level is."""
        codes = _bits(np.column_stack([numbers[:, self._codes], *large]))
        state = np.hstack([_bits(numbers), codes])
        factors = np.random.default_rng(0).integers(2**63, size=state.shape[1], dtype=np.uint64) | np.uint64(1)
        return np.column_stack([codes, (state ^ (state >> np.uint64(32))) @ factors])


@of_the_rows
@per_log
def encoding_of(task: LogTask) -> Encoding:
    """Returns that of the task's log."""
    return Encoding(task.log, task.units.of_rows, task.memory)


@of_the_rows
@per_log
def encoded(task: LogTask, encoding: Encoding) -> tuple[Encoded, Encoded]:
    """Returns the log's observations and its next ones. A terminal one may hold anything, so it is replaced."""
    remembered = (None, None) if task.memory is None else (task.memory.now, task.memory.following)
    now, following = map(encoding, (task.log.observations, task.log.next_observations), remembered)
    for own, other in zip(following, now, strict=True):
        own[task.log.discounts == 0] = other[task.log.discounts == 0]
    return now, following


def drift(task: LogTask) -> np.ndarray:
    """Returns 1 for each quantity that the question carries above the log, -1 for one carried below, or else 0 `[D]`.

    That is one which moves at most steps and never back, as an age does, in episodes that the question outlasts.
    """
    now, following = (each.quantities for each in encoded(task, encoding_of(task)))
    is_seen = (task.log.discounts > 0) & (task.units.sources == np.arange(len(now)))
    if not (task.outlasts_the_log and is_seen.any()):
        return np.zeros(now.shape[1], int)
    moves = np.sign(following - now)[is_seen]
    return np.where(np.ptp(moves, axis=0) > 1, 0, moves.mean(0).round()).astype(int)


def _bits(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(float) + 0.0, nan=np.inf).view(np.uint64)  # No -0, and one kind of blank.


def _recurring(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    """To recur within one unit would say that its episode went on, which is an outcome."""
    distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return distinct[np.unique(places[units != units[firsts][places]])]


def _places(levels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    places = np.searchsorted(levels, keys)
    return np.where(np.append(levels, np.uint64(0))[places] == keys, places, len(levels)).astype(np.int32)
