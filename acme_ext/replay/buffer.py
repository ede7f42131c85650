"""Replay in this process: seeded, and saved with the run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import acme
import numpy as np
import tree
from acme import adders, specs, types

from acme_ext._utils import files
from acme_ext.errors import InputError, ReplayError, check_count
from acme_ext.networks.layers.images import layout
from acme_ext.replay.base import Replay, Sample, SampleInfo, conform, describe
from acme_ext.replay.frames import Frames
from acme_ext.replay.n_step import NStepAdder
from acme_ext.replay.sum_tree import SumTree

FORMAT_VERSION = 1


class ReplayBuffer(Replay, acme.Saveable):
    """A ring of NumPy arrays, which take up memory only as they fill. Use it from one thread.

    A transition's key is the number of transitions added before it. Each frame of an image is stored once, and
    the image's columns hold the numbers of its frames.
    """

    def __init__(
        self,
        environment_spec: specs.EnvironmentSpec,
        *,
        capacity: int,
        priority_exponent: float = 0.0,
        priority_offset: float = 1e-6,
        seed: int = 0,
    ) -> None:
        """Makes an empty buffer.

        Args:
          environment_spec: The shapes and dtypes to store. Observations and actions may be nested.
          capacity: How many transitions to keep. The oldest leave first.
          priority_exponent: From 0, which draws uniformly, to 1, which draws in proportion to the TD error.
          priority_offset: Added to each error, so that every transition can be drawn again.
          seed: Decides the draws.
        """
        super().__init__(environment_spec, capacity, priority_exponent, priority_offset)
        self._random = np.random.default_rng(check_count("seed", seed, low=0))
        self._added = 0
        self._nested = tree.is_nested(self._spec.observation) or tree.is_nested(self._spec.action)
        stored = tree.flatten(self._spec)
        self._images: list[tuple[Frames, tuple[int, int]]] = []  # With its columns: now, and in the next observation.
        observed = tree.flatten(self._spec.observation)
        for column, spec in enumerate(observed):
            if layout(spec.shape, spec.dtype):
                frames = Frames(spec)
                following = len(stored) - len(observed) + column
                stored[column] = stored[following] = specs.Array((frames.depth,), np.int32)
                self._images.append((frames, (column, following)))
        try:
            self._columns = [np.empty((capacity, *spec.shape), spec.dtype) for spec in stored]
            self._tree = SumTree(self._capacity)
        except MemoryError as error:
            raise InputError(f"Replay of {capacity:,} transitions does not fit: {error}. Lower its capacity.") from None

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, transition: types.Transition, priority: float | None = None) -> None:
        """Stores one transition. `priority` is its TD error, by default the highest so far."""
        leaves = conform(types.Transition(*transition), self._spec)
        row = self._added % self._capacity
        if self._exponent:
            level = self.max_priority if priority is None else self._priorities(np.array(float(priority)))
            self._tree.set(row, level**self._exponent)
        for frames, pair in self._images:
            for index in pair:
                leaves[index] = frames.put(leaves[index])
                if self._added >= self._capacity:
                    frames.drop(self._columns[index][row])
        for column, leaf in zip(self._columns, leaves, strict=True):
            column[row] = leaf
        self._added += 1

    def sample(self, batch_size: int) -> Sample:
        """Draws one batch, with replacement."""
        size = len(self)
        if not size:
            raise ReplayError("Replay is empty. Add transitions before the learner's first step.")
        if self._exponent:
            rows, total = self._tree.find(self._random.random(batch_size))
            rows = np.minimum(rows, size - 1)
            probabilities = self._tree.weights[rows] / total
        else:
            rows = self._random.integers(size, size=batch_size)
            probabilities = np.full(batch_size, 1 / size)
        oldest = self._added - size
        keys = oldest + (rows - oldest) % self._capacity
        info = SampleInfo(keys.astype(np.uint64), probabilities, np.full(batch_size, size, np.int64))
        leaves = [column.take(rows, axis=0) for column in self._columns]
        for frames, pair in self._images:
            for index in pair:
                leaves[index] = frames.get(leaves[index])
        # `unflatten_as` takes longer than the rest of a uniform draw.
        return Sample(info, tree.unflatten_as(self._spec, leaves) if self._nested else types.Transition(*leaves))

    def save(self) -> dict[str, Any]:
        """Returns a copy of the filled rows, their priorities and the random state."""
        return {
            "format_version": FORMAT_VERSION,
            "settings": self._settings(),
            "added": self._added,
            "columns": [column[: len(self)].copy() for column in self._columns],
            "frames": [frames.save() for frames, _ in self._images],
            "weights": self._tree.weights[: len(self) if self._exponent else 0].copy(),
            "max_priority": self.max_priority,
            "random": self._random.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Goes on from what `save` returned. Refuses, unchanged, the state of a buffer that was built otherwise."""
        files.check_version(state, FORMAT_VERSION, "The saved replay")
        for name, now in self._settings().items():
            if (was := state["settings"][name]) != now:
                raise InputError(
                    f"Replay was saved with {name} {was}, and now has {now}. Build it as before, or start a new run."
                )
        columns = state["columns"]
        for (frames, pair), held in zip(self._images, state["frames"], strict=True):
            frames.restore(held, np.concatenate([columns[index] for index in pair]))
        for column, saved in zip(self._columns, columns, strict=True):
            column[: len(saved)] = saved
        self._tree = SumTree(self._capacity)
        self._tree.set(np.arange(len(state["weights"])), state["weights"])
        self._added = state["added"]
        self.max_priority = state["max_priority"]
        self._random.bit_generator.state = state["random"]

    def _settings(self) -> dict[str, Any]:
        return {
            "capacity": self._capacity,
            "priority_exponent": self._exponent,
            "priority_offset": self._offset,
            "columns": describe(self._spec),
        }

    def _adder(self, n_step: int, discount: float) -> adders.Adder:
        return NStepAdder(self.add, n_step, discount)

    def _sampler(self, batch_size: int) -> Callable[[], Sample]:
        return functools.partial(self.sample, batch_size)

    def _set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        held = (keys >= self._added - len(self)) & (keys < self._added)
        self._tree.set(keys[held].astype(np.int64) % self._capacity, priorities[held] ** self._exponent)
