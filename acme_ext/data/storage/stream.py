"""A log of any size, as a series of datasets that each hold some whole episodes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tree
from dm_env import specs

from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import selected
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import Schema
from acme_ext.data.storage import writing
from acme_ext.data.storage.concatenation import drain
from acme_ext.data.storage.fingerprint import Fingerprint
from acme_ext.data.truncation.completion import complete, transitions
from acme_ext.data.validation import check_some_weight
from acme_ext.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf

PART_BYTES = 2**23

_SAMPLE_ROWS, _SAMPLE_BYTES = 250_000, 2**29
_FEWEST_SAMPLED_EPISODES = 20
CHANGED = "The log has changed since it was opened. Work on a copy that nothing writes to."


class DatasetStream:
    """A log that is gone through one part at a time, and so need not fit in memory. `stream_dataset` opens one.

    Attributes:
      sample: Episodes drawn uniformly from the whole log: about 250,000 transitions or 512 MiB, or all if it is less.
      sampled_episodes: Which episodes those are.
      episode_lengths: As in a `Dataset`.
      terminated: As in a `Dataset`.
      episode_returns: Each episode's undiscounted return `[E]`.
      episode_weights: As in a `Dataset`.
      episode_clusters: As in a `Dataset`.
      num_cut_steps: How many steps have no next observation.
      digests: What `fingerprint` is made from.
      reward_range: The least and the greatest reward.
      action_spec: As in a `Dataset`.
    """

    def __init__(self, parts: Callable[[], Iterable[Dataset]]) -> None:
        """Goes through the log once. `parts` gives the same datasets each time it is called."""
        self._parts = parts
        self.num_cut_steps = 0
        self._optional: set[str] = set()
        reservoir = _Reservoir()
        fingerprint = Fingerprint()
        episodes = []
        extremes = []
        blanks = []
        weights, clusters = [], []
        self._part_weights: list[float] = []
        for part in parts():
            weights.append(part.episode_weights)
            clusters.append(part.episode_clusters)
            self._part_weights.append(_total_weight(part))
            reservoir.add(part)
            fingerprint.add(part)
            blanks.append([feature.has_blanks for feature in part.schema.features])
            self._optional |= writing.optional_arrays(part)
            self.num_cut_steps += part.num_cut_steps
            episodes.append((part.episode_lengths, part.terminated, part.returns()))
            extremes.append(
                [(x.min(0), x.max(0)) for x in (part.timeline(["rewards"]).arrays["rewards"], part.actions)]
            )
        sample, self.sampled_episodes = reservoir.contents()
        self.sample = dataclasses.replace(sample, schema=sample.schema.with_blanks(np.any(blanks, axis=0).tolist()))
        self.episode_lengths, self.terminated, self.episode_returns = map(np.concatenate, zip(*episodes, strict=True))
        self.episode_weights = _joined(weights)
        self.episode_clusters = _joined(clusters)
        rewards, actions = map(np.concatenate, zip(*extremes, strict=True))
        self.reward_range = float(rewards.min()), float(rewards.max())
        self.action_spec: specs.BoundedArray = self.sample.action_spec
        if self.sample.num_actions is None:
            self.action_spec = self.action_spec.replace(minimum=actions.min(0), maximum=actions.max(0))
        self.digests = fingerprint

    @classmethod
    def of(cls, log: Dataset) -> DatasetStream:
        """Goes through a log that is in memory already."""
        log = log.with_ids()
        numbers = log.first_rows * row_bytes(log) // PART_BYTES
        groups = np.split(np.arange(log.num_episodes), np.flatnonzero(np.diff(numbers)) + 1)
        return cls(lambda: log.select_each(groups))

    def __repr__(self) -> str:
        return f"DatasetStream(episodes={self.num_episodes}, transitions={self.num_transitions})"

    @property
    def num_episodes(self) -> int:
        return len(self.episode_lengths)

    @property
    def num_transitions(self) -> int:
        return int(self.episode_lengths.sum())

    @property
    def observation_spec(self) -> Nest:
        return self.sample.observation_spec

    @property
    def schema(self) -> Schema:
        return self.sample.schema

    def fingerprint(self) -> str:
        """Returns what `Dataset.fingerprint` would for the same episodes in the same order."""
        return self.digests.hexdigest()

    def parts(self) -> Iterator[Dataset]:
        """Reads the log again, and yields a few megabytes of whole episodes at a time."""
        return (part for _, part in self._numbered_parts())

    def select(self, indices: Sequence[int] | np.ndarray) -> DatasetStream:
        """Returns the episodes at the indices, which must rise, or those under a mask `[E]`."""
        episodes = selected(indices, self.num_episodes)
        if (np.diff(episodes) <= 0).any():
            raise InputError("A stream cannot reorder or repeat episodes. Give rising indices, or use load_dataset.")
        mask = np.isin(np.arange(self.num_episodes), episodes)
        return DatasetStream(
            lambda: (part.select(mask[own]) for own, part in self._numbered_parts() if mask[own].any())
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the log as `Dataset.save` does, a part at a time."""
        writing.write(self.sample, self.parts(), path, self._optional)

    def draws_per_pool(self) -> int:
        """Returns how many transitions to train on from one `pool`, so that reading does not take all the time."""
        return max(self._pool_rows, self.num_transitions // 8)

    def pool(
        self, seed: int | Sequence[int], discount: float | None = None, next_actions: bool = False
    ) -> tuple[Any, ...]:
        """Reads the log once, and returns the fields of a `Transition` for steps drawn from all of it.

        They are drawn uniformly or, with replacement, by their sample weights.

        Batches come from one pool after another. A shuffle buffer would see only one stretch of a sorted log at a time.
        """
        rng = np.random.default_rng(seed)
        total = self.num_transitions + self.num_cut_steps
        if self.episode_weights is not None:
            return self._weighted_pool(rng, discount, next_actions)
        rows = np.sort(rng.choice(total, self._pool_rows, replace=False, shuffle=False))
        pool = None
        start = 0
        for part in self.parts():
            own = transitions(part, discount, self.sample, next_actions)
            pool = pool or tree.map_structure(lambda x: np.empty((len(rows), *x.shape[1:]), x.dtype), own)
            low, high = np.searchsorted(rows, [start, start + len(own[2])])
            for target, source in zip(tree.flatten(pool), tree.flatten(own), strict=True):
                target[low:high] = source[rows[low:high] - start]
            start += len(own[2])
        assert pool is not None
        return pool

    def as_tf_dataset(self, batch_size: int = 256, *, seed: int = 0, discount: float | None = None) -> tf.data.Dataset:
        """Returns endless batches of `acme.types.Transition`, as a `Dataset` does, reading as it goes."""
        from acme_ext.data import tf_batches

        like = transitions(self.sample, discount)
        draws = self.draws_per_pool()
        return tf_batches.from_pools(lambda number: self.pool([seed, number], discount), like, draws, batch_size, seed)

    def _weighted_pool(self, rng: np.random.Generator, discount: float | None, next_actions: bool) -> tuple[Any, ...]:
        totals = np.array(self._part_weights)
        check_some_weight(totals)
        counts = rng.multinomial(self._pool_rows, totals / totals.sum())
        pool = None
        start = 0
        for part, count in zip(self.parts(), counts, strict=True):
            if not count:
                continue
            log = complete(part, discount, spare=self.sample).log
            assert log.sample_weights is not None
            rows = rng.choice(log.num_transitions, count, p=log.sample_weights / log.sample_weights.sum())
            own = transitions(log, next_actions=next_actions)
            pool = pool or tree.map_structure(lambda x: np.empty((counts.sum(), *x.shape[1:]), x.dtype), own)
            for target, source in zip(tree.flatten(pool), tree.flatten(own), strict=True):
                target[start : start + count] = source[rows]
            start += count
        assert pool is not None
        return pool

    def _numbered_parts(self) -> Iterator[tuple[slice, Dataset]]:
        """Yields each part with its place among the episodes, and refuses one that is not as it was at first."""
        own = slice(0, 0)
        for part in self._parts():
            own = slice(own.stop, own.stop + part.num_episodes)
            before = self.episode_lengths[own], self.terminated[own], self.episode_returns[own]
            if not all(map(np.array_equal, before, (part.episode_lengths, part.terminated, part.returns()))):
                raise InputError(CHANGED)
            yield own, part
        if own.stop != self.num_episodes:
            raise InputError(CHANGED)

    @property
    def _pool_rows(self) -> int:
        return min(self.num_transitions, 2 * _SAMPLE_ROWS, max(1, _SAMPLE_BYTES // row_bytes(self.sample)))


def in_memory(log: Dataset | DatasetStream) -> Dataset:
    """Returns a log, or a stream's sample."""
    return log.sample if isinstance(log, DatasetStream) else log


def row_bytes(log: Dataset) -> int:
    """Returns about how much memory one transition takes."""
    return 2 * sum(leaf[:1].nbytes for leaf in tree.flatten(log.observations)) + log.actions[:1].nbytes + 8


def _total_weight(log: Dataset) -> float:
    """Returns the sum of the sample weights over all steps, whole or cut."""
    if log.sample_weights is None:
        return 0.0
    return float(log.timeline(["sample_weights"]).arrays["sample_weights"].sum())


def _joined(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None


class _Reservoir:
    """Gives each episode a random key, and keeps those with the least keys until they hold enough transitions."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._bar = 1.0
        self._seen = 0
        self._rows = 0
        self._held: list[tuple[Dataset, np.ndarray, np.ndarray]] = []  # Episodes, their numbers and their keys.

    def add(self, part: Dataset) -> None:
        self._enough = min(_SAMPLE_ROWS, _SAMPLE_BYTES // row_bytes(part))
        self._hold(part, self._seen + np.arange(part.num_episodes), self._rng.random(part.num_episodes))
        self._seen += part.num_episodes
        if self._rows > 1.25 * self._enough:
            self._lower_bar()

    def contents(self) -> tuple[Dataset, np.ndarray]:
        self._lower_bar()
        logs = [log for log, _, _ in self._held]
        numbers = np.concatenate([own for _, own, _ in self._held])
        self._held.clear()
        return drain(logs), numbers

    def _hold(self, log: Dataset, numbers: np.ndarray, keys: np.ndarray) -> None:
        if (kept := keys <= self._bar).any():
            self._held.append((log if kept.all() else log.select(kept), numbers[kept], keys[kept]))
            self._rows += log.episode_lengths[kept].sum()

    def _lower_bar(self) -> None:
        keys = np.concatenate([keys for _, _, keys in self._held])
        order = np.argsort(keys)
        totals = np.cumsum(np.concatenate([log.episode_lengths for log, _, _ in self._held])[order])
        last = max(int(np.searchsorted(totals, self._enough)), _FEWEST_SAMPLED_EPISODES - 1)
        if last < len(keys):
            self._bar = keys[order[last]]
            self._rows = 0
            for _ in range(len(self._held)):
                self._hold(*self._held.pop(0))
