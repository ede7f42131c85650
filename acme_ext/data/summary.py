"""What a log holds, in a few numbers."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tree

from acme_ext.data.dataset import Dataset
from acme_ext.data.notes import Problem
from acme_ext.data.stream import DatasetStream, in_memory


@dataclasses.dataclass(frozen=True)
class Spread:
    """Where some numbers lie."""

    min: float
    median: float
    mean: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray) -> Spread:
        """Returns the spread of an array."""
        return cls(values.min().item(), float(np.median(values)), float(values.mean(dtype=float)), values.max().item())


@dataclasses.dataclass(frozen=True)
class ArraySummary:
    """One array of an observation, named by its path, such as `observation/arm`. Categories give it `labels`."""

    name: str
    shape: list[int]
    dtype: str
    min: float
    max: float
    labels: list[str] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """What `acme-ext inspect` reports.

    Attributes:
      episodes: The number of episodes.
      transitions: The number of transitions.
      terminated: The number of episodes that came to their own end.
      truncated: The number of episodes that were cut short.
      mean_return: The mean over episodes of the undiscounted sum of rewards.
      lengths: Transitions an episode.
      returns: Undiscounted returns.
      rewards: Rewards of single steps.
      observations: Each array of an observation.
      action_type: `discrete` or `continuous`.
      action_frequencies: The share of steps that took each discrete action, by the log's name for it.
      action_ranges: Each dimension of a continuous action.
      action_probs: The logged probabilities or densities, if there are any.
      columns: The columns that filled each role.
      ignored_columns: The columns that filled none.
      notes: What the reader decided, its warnings included.
      problems: The warnings that concern certain rows.
    """

    episodes: int
    transitions: int
    terminated: int
    truncated: int
    mean_return: float
    lengths: Spread
    returns: Spread
    rewards: Spread
    observations: list[ArraySummary]
    action_type: str
    action_frequencies: dict[str, float] | None
    action_ranges: list[Spread] | None
    action_probs: Spread | None
    columns: dict[str, list[str]]
    ignored_columns: list[str]
    notes: list[str]
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as plain values for `json.dumps`."""
        return dataclasses.asdict(self)


def summarize(log: Dataset | DatasetStream) -> Summary:
    """Returns a log's counts, returns, actions and observations, and how it was read."""
    dataset = in_memory(log)
    notes = list(dataset.reading.notes)
    if dataset.num_episodes < log.num_episodes:
        notes.append(
            f"The log is large. Counts, lengths and returns are exact, and the figures on single steps are from "
            f"{dataset.num_episodes:,} episodes drawn from it."
        )
    frequencies = ranges = None
    if dataset.num_actions is None:
        ranges = [Spread.of(dimension) for dimension in dataset.actions.T]
    else:
        shares = np.bincount(dataset.actions, minlength=dataset.num_actions) / dataset.num_transitions
        labels = dataset.action_labels or range(dataset.num_actions)
        frequencies = {str(label): float(share) for label, share in zip(labels, shares, strict=True)}
    named, arrays = {name: list(columns) for name, columns in dataset.observation_labels or ()}, []
    for path, x in tree.flatten_with_path({"observation": dataset.observations}):
        name = "/".join(map(str, path))
        arrays.append(ArraySummary(name, [*x.shape[1:]], x.dtype.name, float(x.min()), float(x.max()), named.get(name)))
    returns = Spread.of(log.returns() if isinstance(log, Dataset) else log.episode_returns)
    return Summary(
        episodes=log.num_episodes,
        transitions=log.num_transitions,
        terminated=int(log.terminated.sum()),
        truncated=int((~log.terminated).sum()),
        mean_return=returns.mean,
        lengths=Spread.of(log.episode_lengths),
        returns=returns,
        rewards=Spread.of(dataset.rewards),
        observations=arrays,
        action_type="continuous" if dataset.num_actions is None else "discrete",
        action_frequencies=frequencies,
        action_ranges=ranges,
        action_probs=None if dataset.action_probs is None else Spread.of(dataset.action_probs),
        columns={role: list(names) for role, names in dataset.reading.columns},
        ignored_columns=list(dataset.reading.ignored),
        notes=notes,
        problems=list(dataset.reading.problems),
    )
