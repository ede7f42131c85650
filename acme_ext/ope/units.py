"""The independent parts of a log: errors are summed over them, and folds are made of them."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from acme_ext.data import Dataset

FEWEST = 20
"""With fewer, their spread says little of an error: Student's quantile is then over 2.09."""

_MOST_IN_A_STREAM = 4096  # The variance is then known to 2%.


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """A unit is an episode, a stretch of one if they are few, or a group of a stream's episodes.

    Attributes:
      of_rows: The unit of each row `[N]`.
      sources: The row from which each has its next state `[N]`: itself, or the lender of a cut step.
      of_episodes: The unit of each episode's first state `[E]`.
      order: A random rank for each unit `[U]`, by which folds are dealt.
      are_stretches: Whether episodes were divided.
    """

    of_rows: np.ndarray
    sources: np.ndarray
    of_episodes: np.ndarray
    order: np.ndarray
    are_stretches: bool = False

    @classmethod
    def of_log(cls, log: Dataset, sources: np.ndarray, seed: int) -> Units:
        """Takes a log that is all in memory."""
        units, are_stretches = log.episode_indices, log.num_episodes < FEWEST
        if are_stretches:
            units = np.cumsum(log.steps % math.ceil(log.num_transitions / FEWEST) == 0) - 1
        order = np.random.default_rng(seed).permutation(units[-1] + 1)
        return cls(units, sources, units[log.first_rows], order, are_stretches)

    @classmethod
    def of_part(cls, log: Dataset, sources: np.ndarray, numbers: np.ndarray, episodes: int, seed: int) -> Units:
        """Takes some of a stream's `episodes`, with their `numbers` in it. All its parts get the same folds."""
        count = min(episodes, _MOST_IN_A_STREAM)
        units = np.resize(numbers, log.num_episodes) % count
        return cls(units[log.episode_indices], sources, units, np.random.default_rng(seed).permutation(count))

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
        """Returns how many standard errors the mean of `terms`, one for each of the `rows`, lies above 0."""
        noise = np.linalg.norm(np.bincount(self.of_rows[rows], terms - terms.mean()))
        return float(terms.sum() / noise) if noise else 0.0
