"""A digest of a log's contents, which is the same whether the log comes whole or in parts."""

from __future__ import annotations

import collections
import hashlib
from typing import Any

import numpy as np
import tree

from acme_ext.data.episodes import Episodes

_COVERED = (
    *("observations", "actions", "rewards", "next_observations", "episode_lengths", "terminated", "action_probs"),
    *("durations", "num_actions", "action_labels", "observation_labels", "sample_weights", "clusters"),
)


class Fingerprint:
    """Takes a log's episodes in order. File names, column names and notes play no part."""

    def __init__(self) -> None:
        self._digests: dict[str, Any] = collections.defaultdict(hashlib.sha256)

    def add(self, part: Episodes) -> Fingerprint:
        """Takes the next episodes."""
        contents = {name: getattr(part, name) for name in _COVERED}
        # Run folders hold this digest, so it covers no more of a log than it always has. Of the cut steps, that is
        # the final rewards.
        tails = np.zeros(part.num_episodes)
        if cut := part.cut_steps:
            final = ~cut.alone & (cut.positions == part.episode_lengths[cut.episodes])
            tails[cut.episodes[final]] = cut.rewards[final]
        contents["tail_rewards"] = tails
        for path, leaf in tree.flatten_with_path(contents):
            if isinstance(leaf, np.ndarray):
                self._digests[f"{path} {leaf.dtype.str} {leaf.shape[1:]}"].update(np.ascontiguousarray(leaf).data)
            elif leaf is not None:
                self._digests[f"{path} {leaf}"].update(b"")
        return self

    def hexdigest(self, action_probs: bool = True) -> str:
        """Returns the SHA-256 digest of all so far, perhaps as if the log had no probabilities."""
        names = [name for name in self._digests if action_probs or not name.startswith("('action_probs',)")]
        lines = sorted(f"{name} {self._digests[name].hexdigest()}\n" for name in names)
        return hashlib.sha256("".join(lines).encode()).hexdigest()
