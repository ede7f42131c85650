"""The one in-memory form of a log: episodes of any length, laid end to end."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tree
from dm_env import specs

from acme_ext.data import writing
from acme_ext.data.frozen import FrozenNest, Nest, freeze, map_nest, seal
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
                object.__setattr__(self, name, _convert(name, values, dtype))
        if self.num_actions is not None:
            object.__setattr__(self, "num_actions", int(self.num_actions))
        if self.action_labels is not None:
            object.__setattr__(self, "action_labels", tuple(self.action_labels))
        labels = tuple((name, tuple(columns)) for name, columns in self.observation_labels or ())
        object.__setattr__(self, "observation_labels", labels or None)
        _check_shapes(self)
        _check_values(self)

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

    def select(self, episode_indices: Sequence[int] | np.ndarray) -> Dataset:
        """Returns the given episodes, in the given order and with any repeats. A mask `[E]` works too."""
        if not len(episode_indices):
            raise InputError("No episode was selected. A dataset needs at least one.")
        try:
            episodes = np.arange(self.num_episodes)[np.asarray(episode_indices)]
        except IndexError as error:
            raise InputError(f"Cannot select from {self.num_episodes} episodes: {error}.") from None
        lengths = self.episode_lengths[episodes]
        shifts = self.first_rows[episodes] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shifts, lengths)

        def take(nest: Nest, indices: np.ndarray) -> Nest:
            return None if nest is None else map_nest(lambda leaf: seal(leaf[indices]), nest)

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
        digest = hashlib.sha256()
        contents = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del contents["reading"]
        for path, leaf in tree.flatten_with_path(contents):
            if isinstance(leaf, np.ndarray):
                digest.update(f"{path} {leaf.dtype.str} {leaf.shape}".encode())
                digest.update(np.ascontiguousarray(leaf).data)
            elif leaf is not None:
                digest.update(f"{path} {leaf}".encode())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Parquet that `load_dataset` reads back exactly, or CSV if the name ends in `.csv`. It is atomic."""
        writing.write(self, path)

    def as_tf_dataset(self, batch_size: int = 256, *, seed: int = 0) -> tf.data.Dataset:
        """Returns endless batches of `acme.types.Transition`, drawn uniformly with replacement.

        Batch `i` depends on `(seed, i)` alone. Rewards and discounts are float32; the rest follows the specs.
        """
        import tensorflow as tf
        from acme import types

        if batch_size < 1:
            raise InputError(f"The batch size must be at least 1, but is {batch_size}.")
        fields = self.observations, self.actions, self.rewards.astype(np.float32), self.discounts
        with tf.device("CPU"):
            transitions = tree.map_structure(tf.constant, types.Transition(*fields, self.next_observations))

        def draw(index: tf.Tensor) -> types.Transition:
            key = tf.stack([tf.constant(seed, tf.int64), index])
            rows = tf.random.stateless_uniform([batch_size], key, 0, self.num_transitions, tf.int64)
            return tree.map_structure(lambda leaf: tf.gather(leaf, rows), transitions)

        return tf.data.Dataset.counter().map(draw)


def first_nonfinite(array: np.ndarray) -> tuple[int, ...] | None:
    """Returns the index of the first NaN or infinity, if there is one."""
    if array.dtype.kind != "f" or not array.size or np.isfinite([array.min(), array.max()]).all():  # Needs no memory.
        return None
    return tuple(int(i) for i in np.unravel_index(np.isfinite(array).argmin(), array.shape))


def _convert(name: str, values: Any, dtype: Any) -> np.ndarray:
    """Freezes the values as `dtype`, and refuses to round them to whole numbers."""
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            array = freeze(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}.") from None
    if array.dtype.kind != "f" and (changed := np.flatnonzero(array != np.asarray(values))).size:
        row = changed[0]
        raise InputError(f"`{name}` must be {array.dtype}, but row {row} holds {np.ravel(values)[row]}.")
    return array


def _check_shapes(data: Dataset) -> None:
    lengths = data.episode_lengths
    if not lengths.size:
        raise InputError("The log is empty. A dataset needs at least one episode.")
    if lengths.ndim != 1 or lengths.min() < 1:
        raise InputError("`episode_lengths` must give each episode a length of at least 1.")
    rows = int(lengths.sum())
    if data.num_actions is None and (data.actions.ndim != 2 or not data.actions.shape[1]):
        raise InputError(
            f"Continuous `actions` have shape [N, K], not {list(data.actions.shape)}. "
            "For discrete ones, give `num_actions`."
        )
    shapes = {
        "actions": (rows,) if data.num_actions is not None else (rows, data.actions.shape[1]),
        "rewards": (rows,),
        "action_probs": (rows,),
        "terminated": lengths.shape,
        "tail_rewards": lengths.shape,
    }
    for name, shape in shapes.items():
        if (array := getattr(data, name)) is not None and array.shape != shape:
            raise InputError(
                f"`{name}` has shape {list(array.shape)}, but {len(lengths)} episodes "
                f"of {rows} steps in all need {list(shape)}."
            )
    leaves = tree.flatten(data.observations)
    if not leaves or any(
        leaf.shape[:1] != (rows,) or not leaf.size or leaf.dtype.kind not in "biuf" for leaf in leaves
    ):
        raise InputError(f"`observations` must be numbers with {rows} rows, but are {_layout(data.observations)}.")
    if _layout(data.observations) != _layout(data.next_observations):
        raise InputError(
            f"`next_observations` are {_layout(data.next_observations)}, "
            f"but must match `observations`, which are {_layout(data.observations)}."
        )


def _layout(nest: Nest) -> Nest:
    return map_nest(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", nest)


def _check_values(data: Dataset) -> None:
    for name in ("observations", "actions", "rewards", "next_observations", "action_probs", "tail_rewards"):
        for leaf in tree.flatten(getattr(data, name)):
            if leaf is not None and (index := first_nonfinite(leaf)):
                raise InputError(f"`{name}` holds {leaf[index]} in row {index[0]}. Every value must be finite.")
    if data.action_probs is not None and data.action_probs.min() <= 0:
        row = data.action_probs.argmin()
        raise InputError(f"`action_probs` must be above 0, but row {row} holds {data.action_probs[row]}.")
    if data.num_actions is not None and (outside := (data.actions < 0) | (data.actions >= data.num_actions)).any():
        row = outside.argmax()
        raise InputError(f"`actions` must lie in 0..{data.num_actions - 1}, but row {row} holds {data.actions[row]}.")
    if data.action_labels is not None and len(data.action_labels) != data.num_actions:
        raise InputError(
            f"There are {len(data.action_labels)} `action_labels`, but `num_actions` is {data.num_actions}."
        )
