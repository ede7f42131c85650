"""What an agent asks of replay, wherever the transitions are kept."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tree
from acme import adders, specs, types

from acme_ext.errors import DivergenceError, InputError, check_count, check_range

TABLE = "priority_table"  # The name under which Acme's adders, datasets and learners look for replay.


class SampleInfo(NamedTuple):
    """For each row of a batch: its key, the chance it had of being drawn, and how many rows it was drawn from."""

    key: Any
    probability: Any
    table_size: Any


class Sample(NamedTuple):
    """A batch, shaped like `reverb.ReplaySample`."""

    info: SampleInfo
    data: types.Transition


@dataclasses.dataclass(frozen=True)
class Samples:
    """An endless iterable that a learner takes in place of a `tf.data.Dataset`."""

    draw: Callable[[], Sample]
    element_spec: Sample

    def __iter__(self) -> Iterator[Sample]:
        return self

    def __next__(self) -> Sample:
        return self.draw()


class Replay(abc.ABC):
    """The newest `capacity` transitions, each drawn in proportion to `(|error| + priority_offset) ** exponent`.

    Attributes:
      max_priority: The highest so far, which new transitions get.
    """

    def __init__(
        self, environment_spec: specs.EnvironmentSpec, capacity: int, priority_exponent: float, priority_offset: float
    ) -> None:
        self._capacity = check_count("capacity", capacity)
        self._exponent = check_range("priority_exponent", priority_exponent, 0, 1)
        self._offset = check_range("priority_offset", priority_offset, 1e-12)
        self.max_priority = 1.0
        observations, actions, rewards, discounts = environment_spec
        returns = specs.Array(rewards.shape, np.result_type(rewards.dtype, discounts.dtype))
        self._spec = types.Transition(observations, actions, returns, discounts, observations)

    @abc.abstractmethod
    def __len__(self) -> int:
        """The number of transitions held."""

    def __bool__(self) -> bool:
        """True even when empty, so that `if replay_client:` means what it does for a `reverb.Client`."""
        return True

    def adder(self, n_step: int, discount: float) -> adders.Adder:
        """Returns an adder that writes what Acme's `NStepTransitionAdder` writes.

        Args:
          n_step: How many steps a transition spans. Shorter ones are written at both ends of an episode.
          discount: The agent's γ. A transition of n steps stores γⁿ⁻¹ times the environment's discounts, and the
            learner supplies the last γ.
        """
        return self._adder(check_count("n_step", n_step), check_range("discount", discount, 0, 1))

    def dataset(self, batch_size: int) -> Samples:
        """Returns endless batches, drawn with replacement. Drawing from an empty replay raises `ReplayError`."""
        batch_size = check_count("batch_size", batch_size)
        info = SampleInfo(*(tf.TensorSpec([batch_size], dtype) for dtype in (tf.uint64, tf.float64, tf.int64)))
        data = tree.map_structure(lambda spec: tf.TensorSpec([batch_size, *spec.shape], spec.dtype), self._spec)
        return Samples(self._sampler(batch_size), Sample(info, data))

    def mutate_priorities(self, table: str, updates: Mapping[int, float]) -> None:
        """Takes the new TD error of each key, as a learner's `replay_client`. Keys that have left are ignored."""
        if table != TABLE:
            raise InputError(f"Replay has no table {table!r}. Its only one is {TABLE!r}.")
        if self._exponent and updates:
            errors = np.fromiter(updates.values(), np.float64, len(updates))
            self._set_priorities(np.fromiter(updates, np.uint64, len(updates)), self._priorities(errors))

    def close(self) -> None:  # noqa: B027
        """Releases the server and the connections, if there are any."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _priorities(self, errors: np.ndarray) -> np.ndarray:
        """Turns errors into priorities, and remembers the highest for the transitions to come."""
        priorities = np.abs(errors) + self._offset
        highest = float(priorities.max())
        if not np.isfinite(highest):
            raise DivergenceError(
                f"A TD error is {highest}. Look for NaN or extreme values in the data, or lower the learning rate."
            )
        self.max_priority = max(self.max_priority, highest)
        return priorities

    @abc.abstractmethod
    def _adder(self, n_step: int, discount: float) -> adders.Adder: ...

    @abc.abstractmethod
    def _sampler(self, batch_size: int) -> Callable[[], Sample]: ...

    @abc.abstractmethod
    def _set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None: ...


def conform(value: Any, spec: Any) -> list[np.ndarray]:
    """Returns the leaves of `value` in the dtypes of `spec`, and refuses another structure or shape."""
    try:
        tree.assert_same_structure(spec, value, check_types=False)
        leaf_specs = tree.flatten(spec)
        leaves = [np.asarray(leaf, like.dtype) for leaf, like in zip(tree.flatten(value), leaf_specs, strict=True)]
        if all(leaf.shape == like.shape for leaf, like in zip(leaves, leaf_specs, strict=True)):
            return leaves
    except (TypeError, ValueError):
        pass
    given, wanted = (tree.map_structure(np.shape, nest) for nest in (value, spec))
    raise InputError(f"Replay holds numbers of the shapes {wanted}, but was given {given}. Check the environment spec.")


def check_add(in_episode: bool, extras: Any) -> None:
    """Refuses a step that follows no observation, and extras, which would be lost."""
    if not in_episode:
        raise InputError("The adder is between episodes. Call add_first before add.")
    if tree.flatten(extras):
        raise InputError("Replay stores no extras. Put them in the observation, or use acme.adders.IgnoreExtrasAdder.")


def describe(spec: Any) -> list[str]:
    """Returns a line such as `observation/position float32[3]` for each leaf of a nest of array or tensor specs."""
    return [
        f"{'/'.join(map(str, path))} {leaf.dtype.name}{list(leaf.shape)}" for path, leaf in tree.flatten_with_path(spec)
    ]
