"""The independent parts of a log: errors are summed over them, and folds are made of them."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from acme_ext.data import Dataset, DatasetStream
from acme_ext.errors import InputError

FEWEST = 20
"""With fewer, their spread says little of an error: Student's quantile is then over 2.09."""

_MOST_IN_A_STREAM = 4096  # The variance is then known to 2%.


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """A unit is an episode, a cluster of them, a stretch of one if they are few, or a group of a stream's episodes.

    Attributes:
      of_rows: The unit of each row `[N]`.
      sources: The row from which each has its next state `[N]`: itself, or the lender of a cut step.
      of_episodes: The unit of each episode's first state `[E]`.
      order: A random rank for each unit `[U]`, by which folds are dealt.
      weights: The sample weight of each row `[N]`.
      start_weights: That of each episode `[E]`, whose mean is 1.
      are_stretches: Whether episodes were divided.
    """

    of_rows: np.ndarray
    sources: np.ndarray
    of_episodes: np.ndarray
    order: np.ndarray
    weights: np.ndarray
    start_weights: np.ndarray
    are_stretches: bool = False

    @classmethod
    def of_log(cls, log: Dataset, sources: np.ndarray, seed: int) -> Units:
        """Takes a log that is all in memory."""
        are_stretches = log.num_episodes < FEWEST and log.clusters is None
        if are_stretches:
            units = np.cumsum(log.steps % math.ceil(log.num_transitions / FEWEST) == 0) - 1
        else:
            units = log.episode_indices if log.clusters is None else np.searchsorted(_clusters(log), log.clusters)
        return cls._of(log, sources, units, units.max() + 1, seed, _weights(log, log), are_stretches)

    @classmethod
    def of_part(cls, log: Dataset, sources: np.ndarray, numbers: np.ndarray, stream: DatasetStream, seed: int) -> Units:
        """Takes some of a stream's episodes, with their `numbers` in it. All its parts get the same folds."""
        if log.clusters is None:
            count = stream.num_episodes
            units = np.resize(numbers, log.num_episodes)[log.episode_indices]
        else:
            count = len(known := _clusters(stream.sample))
            units = np.searchsorted(known, log.clusters)
        count = min(count, _MOST_IN_A_STREAM)
        return cls._of(log, sources, units % count, count, seed, _weights(log, stream.sample), False)

    @classmethod
    def _of(
        cls,
        log: Dataset,
        sources: np.ndarray,
        units: np.ndarray,
        count: int,
        seed: int,
        weights: np.ndarray,
        are_stretches: bool,
    ) -> Units:
        order = np.random.default_rng(seed).permutation(count)
        first = log.first_rows
        return cls(units, sources, units[first], order, weights, weights[first], are_stretches)

    def __len__(self) -> int:
        return len(self.order)

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Adds up the errors of the rows `[N]` by unit `[U]`. What cut steps share with their lenders counts there."""
        sums = np.bincount(self.of_rows, terms, len(self))
        if (cut := np.flatnonzero(self.sources != np.arange(len(terms)))).size:
            lent = terms[self.sources[cut]] - terms[self.sources[cut]].mean()
            shared = lent * np.clip(lent @ terms[cut] / max(lent @ lent, 1e-300), 0, 1)
            sums += np.bincount(self.of_rows[self.sources[cut]], shared, len(self))
            sums -= np.bincount(self.of_rows[cut], shared, len(self))
        return sums

    def z_score(self, terms: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        """Returns how many standard errors the mean of `terms`, one for each of the `rows`, lies above 0.

        It is the normal score that is as unlikely as Student's t, so one threshold serves any number of units.
        """
        units = self.of_rows[rows]
        count = np.count_nonzero(np.bincount(units))
        noise = np.linalg.norm(np.bincount(units, terms - terms.mean()))
        if count < 2 or not noise:
            return 0.0
        t = terms.sum() / noise * np.sqrt(1 - 1 / count)
        return float(np.sign(t) * np.sqrt((count - 1.5) * np.log1p(t**2 / (count - 1))))  # Wallace (1959).


def _clusters(log: Dataset) -> np.ndarray:
    assert log.clusters is not None
    if len(found := np.unique(log.clusters)) < 2:
        raise InputError(
            "The episodes are all in one cluster, so nothing shows how another would differ. Log more clusters, or "
            "leave the role out to ask about this one alone."
        )
    return found


def _weights(log: Dataset, reference: Dataset) -> np.ndarray:
    if log.sample_weights is None or reference.sample_weights is None:
        return np.ones(log.num_transitions)
    if not (mean := reference.sample_weights[reference.first_rows].mean()):
        raise InputError("All of these episodes have a sample weight of 0. Ask about some that stand for anyone.")
    return log.sample_weights / mean
