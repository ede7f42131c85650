"""Lays datasets end to end."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tree

from acme_ext.data.dataset import Dataset
from acme_ext.data.frozen import map_nest, seal

_ARRAYS = ("observations", "actions", "rewards", "next_observations", "episode_lengths", "terminated")
_PER_EPISODE = ("episode_lengths", "terminated", "tail_rewards")
_SHARED = ("num_actions", "action_labels", "observation_labels", "reading")


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Returns the episodes of datasets that are alike. Action probabilities are kept only if all have them."""
    return drain(list(parts))


def drain(parts: list[Dataset]) -> Dataset:
    """Like `concatenate`, but empties the list as it goes, so that the episodes are not in memory twice."""
    if len(parts) == 1:
        return parts.pop()

    def allocate(*leaves: np.ndarray) -> np.ndarray:
        return np.empty((sum(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)

    names = [*_ARRAYS, *["action_probs"] * all(part.action_probs is not None for part in parts)]
    fields = {name: map_nest(allocate, *(getattr(part, name) for part in parts)) for name in names}
    if any(part.tail_rewards is not None for part in parts):
        fields["tail_rewards"] = np.zeros(len(fields["terminated"]))
    shared = {name: getattr(parts[0], name) for name in _SHARED}
    rows, episodes = len(fields["rewards"]), len(fields["terminated"])
    while parts:
        part = parts.pop()
        rows, episodes = rows - part.num_transitions, episodes - part.num_episodes
        for name, whole in fields.items():
            if (own := getattr(part, name)) is not None:
                start = episodes if name in _PER_EPISODE else rows
                for target, leaf in zip(tree.flatten(whole), tree.flatten(own), strict=True):
                    target[start : start + len(leaf)] = leaf
    return Dataset(**map_nest(seal, fields), **shared)
