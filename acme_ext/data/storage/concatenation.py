"""Lays datasets end to end."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tree

from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import EPISODE_ARRAYS
from acme_ext.data.frozen import map_nest, seal
from acme_ext.data.truncation.cuts import ALONE, CutSteps

_SHARED = ("num_actions", "action_labels", "observation_labels", "schema", "reading")
_ONE_IF_ABSENT = ("durations", "step_discounts", "sample_weights")


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Returns the episodes of datasets that are alike. Probabilities, ids, clusters and times stay if all have them."""
    return drain(list(parts))


def drain(parts: list[Dataset]) -> Dataset:
    """Like `concatenate`, but empties the list as it goes, so that the episodes are not in memory twice."""
    if len(parts) == 1:
        return parts.pop()

    def allocate(*leaves: np.ndarray) -> np.ndarray:
        return np.empty((sum(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)

    absent = [name for name in _ONE_IF_ABSENT if any(getattr(part, name) is not None for part in parts)]
    parts[:] = [_filled(part, absent) for part in parts]
    per_step = [name for name in parts[0].step_arrays if all(name in part.step_arrays for part in parts)]
    names = [*per_step, "next_observations", *EPISODE_ARRAYS]
    fields = {name: map_nest(allocate, *(getattr(part, name) for part in parts)) for name in names}
    shared = {name: getattr(parts[0], name) for name in _SHARED}
    rows, episodes = len(fields["rewards"]), len(fields["terminated"])
    cuts: list[CutSteps] = []
    while parts:
        part = parts.pop()
        rows = rows - part.num_transitions
        episodes = episodes - part.num_episodes
        if cut := part.cut_steps:
            cuts.insert(0, dataclasses.replace(cut, episodes=np.where(cut.alone, ALONE, cut.episodes + episodes)))
        for name, whole in fields.items():
            start = episodes if name in EPISODE_ARRAYS else rows
            for target, leaf in zip(tree.flatten(whole), tree.flatten(getattr(part, name)), strict=True):
                target[start : start + len(leaf)] = leaf
    return Dataset(**map_nest(seal, fields), **shared, cut_steps=CutSteps.join(cuts, per_step) if cuts else None)


def _filled(part: Dataset, names: Sequence[str]) -> Dataset:
    """Spells out the named arrays, where the part does without them."""
    if not (lacking := [name for name in names if getattr(part, name) is None]):
        return part
    fields: dict[str, Any] = {name: np.ones(part.num_transitions) for name in lacking}
    if cut := part.cut_steps:
        ones: dict[str, Any] = {name: np.ones(len(cut)) for name in lacking}
        fields["cut_steps"] = dataclasses.replace(cut, **ones)
    return dataclasses.replace(part, **fields)
