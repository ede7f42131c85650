"""Lays datasets end to end."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from acme_ext.data.dataset import Dataset
from acme_ext.data.frozen import Nest, map_nest, seal

_ARRAYS = ("observations", "actions", "rewards", "next_observations", "episode_lengths", "terminated")


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Returns the episodes of datasets that are alike. Action probabilities are kept only if all have them."""

    def join(nests: Sequence[Nest]) -> Nest:
        return map_nest(lambda *leaves: seal(np.concatenate(leaves)), *nests)

    if len(parts) == 1:
        return parts[0]
    fields = {name: join([getattr(part, name) for part in parts]) for name in _ARRAYS}
    probs = [part.action_probs for part in parts]
    fields["action_probs"] = None if any(each is None for each in probs) else join(probs)
    if any(part.tail_rewards is not None for part in parts):
        tails = [np.zeros(part.num_episodes) if part.tail_rewards is None else part.tail_rewards for part in parts]
        fields["tail_rewards"] = join(tails)
    return dataclasses.replace(parts[0], **fields)
