"""The one in-memory form of a log: episodes of any length, laid end to end."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tree
from dm_env import specs

from acme_ext.data import validation, writing
from acme_ext.data.fingerprint import Fingerprint
from acme_ext.data.frozen import FrozenNest, Nest, map_nest, seal
from acme_ext.data.notes import Problem
from acme_ext.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf

ObservationLabels = tuple[tuple[str, tuple[str, ...]], ...]


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a log was read.

    Attributes:
      columns: Each role, paired with the columns that filled it.
      ignored: The columns that filled no role.
      notes: What the reader decided, its warnings included.
      problems: The warnings that concern certain rows.
    """

    columns: tuple[tuple[str, tuple[str, ...]], ...] = ()
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """An immutable log of N transitions in E episodes.

    Construction checks the arrays and copies them, unless they come from another dataset.

    Attributes:
      observations: Arrays `[N, ...]`, in the log's own units and types.
      actions: int32 `[N]` counted from 0, or float32 `[N, K]`.
      rewards: float64 `[N]`.
      next_observations: Like `observations`.
      episode_lengths: Integers `[E]`, which sum to N.
      terminated: Booleans `[E]`. The other episodes were truncated: cut short, with rewards still to come.
      action_probs: The logging policy's probability or density of each action `[N]`, if the log has it.
      num_actions: The number of discrete actions, or `None` for continuous ones.
      action_labels: What the log calls each discrete action, where that is not its number.
      observation_labels: Each array that holds categories, such as `observation` or `observation/gear`, paired with
        the names of its columns, such as `speed`, `gear=high` and `gear=low`.
      tail_rewards: The reward of a step that follows each episode's last transition `[E]`, and is no transition
        itself because the log does not say where it led. Only `returns` counts it.
      reading: How the log was read.
    """

    observations: Nest = FrozenNest()  # noqa: RUF009
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Nest = FrozenNest()  # noqa: RUF009
    episode_lengths: np.ndarray
    terminated: np.ndarray
    action_probs: np.ndarray | None = None
    num_actions: int | None = None
    action_labels: tuple[str | int | float, ...] | None = None
    observation_labels: ObservationLabels | None = None
    tail_rewards: np.ndarray | None = None
    reading: Reading = Reading()

    def __post_init__(self) -> None:
        dtypes = {
            "actions": np.float32 if self.num_actions is None else np.int32,
            "rewards": np.float64,
            "episode_lengths": np.int64,
            "terminated": np.bool_,
            "action_probs": np.float64,
            "tail_rewards": np.float64,
        }
        for name, dtype in dtypes.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, validation.convert(name, values, dtype))
        if self.num_actions is not None:
            object.__setattr__(self, "num_actions", int(self.num_actions))
        if self.action_labels is not None:
            object.__setattr__(self, "action_labels", tuple(self.action_labels))
        labels = tuple((name, tuple(columns)) for name, columns in self.observation_labels or ())
        object.__setattr__(self, "observation_labels", labels or None)
        validation.check_shapes(self)
        validation.check_values(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Dataset.__init__(self, **state)  # A copy, or a dataset sent to another process, is frozen too.

    def __repr__(self) -> str:
        shapes = map_nest(lambda leaf: list(leaf.shape[1:]), self.observations)
        actions = f"{self.num_actions} discrete" if self.num_actions else f"{self.actions.shape[1]} continuous"
        return (
            f"Dataset(episodes={self.num_episodes}, transitions={self.num_transitions}, "
            f"observations={shapes}, actions={actions})"
        )

    @property
    def num_transitions(self) -> int:
        return len(self.rewards)

    @property
    def num_episodes(self) -> int:
        return len(self.episode_lengths)

    @property
    def truncated(self) -> np.ndarray:
        """Whether each episode was cut short `[E]`."""
        return ~self.terminated

    @property
    def first_rows(self) -> np.ndarray:
        """The row at which each episode starts `[E]`."""
        return np.cumsum(self.episode_lengths) - self.episode_lengths

    @property
    def last_rows(self) -> np.ndarray:
        """The row at which each episode ends `[E]`."""
        return np.cumsum(self.episode_lengths) - 1

    @property
    def episode_indices(self) -> np.ndarray:
        """The episode of each row `[N]`."""
        return np.repeat(np.arange(self.num_episodes), self.episode_lengths)

    @property
    def steps(self) -> np.ndarray:
        """The position of each row within its episode `[N]`."""
        return np.arange(self.num_transitions) - np.repeat(self.first_rows, self.episode_lengths)

    @property
    def discounts(self) -> np.ndarray:
        """The environment's discount `[N]`: 0 where an episode terminates and 1 elsewhere, time limits included."""
        discounts = np.ones(self.num_transitions, np.float32)
        discounts[self.last_rows[self.terminated]] = 0
        return discounts

    @property
    def observation_spec(self) -> Nest:
        return tree.map_structure(lambda leaf: specs.Array(leaf.shape[1:], leaf.dtype), self.observations)

    @property
    def action_spec(self) -> specs.BoundedArray:
        """A `DiscreteArray`, or for continuous actions the box that the logged ones span."""
        if self.num_actions is not None:
            return specs.DiscreteArray(self.num_actions)
        return specs.BoundedArray(self.actions.shape[1:], np.float32, self.actions.min(0), self.actions.max(0))

    def returns(self, discount: float = 1.0, horizon: int | None = None) -> np.ndarray:
        """Returns each episode's discounted sum of logged rewards `[E]`, over its first `horizon` steps."""
        if not 0 <= discount <= 1:
            raise InputError(f"The discount must lie in [0, 1], but is {discount}.")
        if horizon is not None and horizon < 1:
            raise InputError(f"The horizon must be at least 1 step, but is {horizon}.")
        weights = float(discount) ** np.arange(self.episode_lengths.max() + 1)
        if horizon is not None:
            weights[horizon:] = 0
        totals = np.add.reduceat(weights[self.steps] * self.rewards, self.first_rows)
        return totals if self.tail_rewards is None else totals + weights[self.episode_lengths] * self.tail_rewards

    def select(self, indices: Sequence[int] | np.ndarray) -> Dataset:
        """Returns the episodes at the indices, in that order and with any repeats, or those under a mask `[E]`."""
        episodes = selected(indices, self.num_episodes)
        lengths = self.episode_lengths[episodes]
        shifts = self.first_rows[episodes] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shifts, lengths)

        def take(nest: Nest, places: np.ndarray) -> Nest:
            return None if nest is None else map_nest(lambda leaf: seal(leaf[places]), nest)

        return dataclasses.replace(
            self,
            observations=take(self.observations, rows),
            actions=take(self.actions, rows),
            rewards=take(self.rewards, rows),
            next_observations=take(self.next_observations, rows),
            action_probs=take(self.action_probs, rows),
            episode_lengths=lengths,
            terminated=self.terminated[episodes],
            tail_rewards=take(self.tail_rewards, episodes),
        )

    def fingerprint(self) -> str:
        """Returns a SHA-256 digest of the contents. File names, column names and notes play no part."""
        return Fingerprint().add(self).hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Parquet that `load_dataset` reads back exactly, or CSV if the name ends in `.csv`. It is atomic."""
        writing.write(self, [self], path)

    def as_tf_dataset(self, batch_size: int = 256, *, seed: int = 0) -> tf.data.Dataset:
        """Returns endless batches of `acme.types.Transition`, drawn uniformly with replacement.

        Batch `i` depends on `(seed, i)` alone. Rewards and discounts are float32; the rest follows the specs.
        """
        from acme_ext.data import tf_batches

        return tf_batches.from_rows(transitions(self), batch_size, seed)


def selected(indices: Sequence[int] | np.ndarray, num_episodes: int) -> np.ndarray:
    """Returns the episodes that indices or a mask select, counted from 0."""
    try:
        episodes = np.arange(num_episodes)[np.asarray(indices)] if len(indices) else np.zeros(0, int)
    except IndexError as error:
        raise InputError(f"Cannot select from {num_episodes} episodes: {error}.") from None
    if not len(episodes):
        raise InputError("No episode was selected. A dataset needs at least one.")
    return episodes


def transitions(log: Dataset) -> tuple[Any, ...]:
    """Returns the fields of an `acme.types.Transition`, whose import is slow."""
    return log.observations, log.actions, log.rewards.astype(np.float32), log.discounts, log.next_observations
