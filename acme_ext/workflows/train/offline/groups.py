"""What a split of a log keeps whole: its clusters, or else its episodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.data import Dataset, DatasetStream


class Groups(NamedTuple):
    """The groups of a log.

    Attributes:
      of_episodes: The group of each episode `[E]`, counted from 0.
      size: How many groups there are.
      noun: `cluster` or `episode`.
    """

    of_episodes: np.ndarray
    size: int
    noun: str

    @classmethod
    def of(cls, log: Dataset | DatasetStream) -> Groups:
        """Returns the log's clusters if it has any, and otherwise its episodes."""
        if log.episode_clusters is None:
            return cls(np.arange(log.num_episodes), log.num_episodes, "episode")
        distinct, numbers = np.unique(log.episode_clusters, return_inverse=True)
        return cls(numbers, len(distinct), "cluster")
