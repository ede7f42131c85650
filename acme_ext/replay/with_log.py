"""Replay that also draws from a log, for an agent that learned from that log and now goes on by acting."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
import tree
from acme import specs, types

from acme_ext.replay.base import Sample, SampleInfo, Samples
from acme_ext.replay.buffer import ReplayBuffer


class ReplayWithLog(ReplayBuffer):
    """Draws a new transition as often as a logged one, on average, as AWAC and IQL do. Only the new ones are saved."""

    def __init__(
        self,
        environment_spec: specs.EnvironmentSpec,
        log: types.Transition,
        weights: np.ndarray | None,
        *,
        reward_scale: float,
        capacity: int,
        seed: int,
    ) -> None:
        """Takes the log's rows, with their rewards divided by `reward_scale`, and any sample weights."""
        super().__init__(environment_spec, capacity=capacity, seed=seed)
        self._log = log
        self._reward_scale = reward_scale
        self._totals = np.cumsum(np.ones(len(log.reward)) if weights is None else weights)

    def add(self, transition: types.Transition, priority: float | None = None) -> None:
        super().add(transition._replace(reward=transition.reward / self._reward_scale))

    def dataset(self, batch_size: int) -> Samples:
        own = super().dataset(batch_size)
        data = tree.map_structure(lambda leaf: tf.TensorSpec([batch_size, *leaf.shape[1:]], leaf.dtype), self._log)
        return Samples(own.draw, own.element_spec._replace(data=data))

    def sample(self, batch_size: int) -> Sample:
        """The extras of a new transition are all 0 or false."""
        size = len(self) + len(self._totals)
        rows = np.searchsorted(self._totals, self._random.random(batch_size) * self._totals[-1], side="right")
        batch = tree.map_structure(lambda leaf: leaf[rows], self._log)
        if count := self._random.binomial(batch_size, len(self) / size):
            new: Any = super().sample(count).data._replace(extras=tree.map_structure(lambda _: 0, batch.extras))
            for leaf, values in zip(tree.flatten(batch), tree.flatten(new), strict=True):
                leaf[:count] = values
        info = SampleInfo(np.zeros(batch_size, np.uint64), np.full(batch_size, 1 / size), np.full(batch_size, size))
        return Sample(info, batch)
