"""What a log holds, in a few numbers."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tree

from acme_ext.data.dataset import Dataset
from acme_ext.data.notes import Problem, listing
from acme_ext.data.storage.stream import DatasetStream, in_memory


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
      cut_steps: The number of steps that are no transitions, because the log does not say where they led.
      terminated: The number of episodes that came to their own end.
      truncated: The number of episodes that were cut short.
      mean_return: The mean over episodes of the undiscounted sum of rewards, by their sample weights if any.
      episode_lengths: Transitions an episode.
      returns: Undiscounted returns.
      rewards: Rewards of single steps.
      observations: Each array of an observation.
      action_type: `discrete` or `continuous`.
      action_frequencies: The share of steps that took each discrete action, by the log's name for it.
      action_ranges: Each dimension of a continuous action.
      action_probs: The logged probabilities or densities, if there are any.
      sample_weights: The episodes' sample weights, if there are any.
      clusters: The number of clusters, if there are any.
      columns: The columns that filled each role.
      ignored_columns: The columns that filled none.
      notes: What the reader decided, its warnings included.
      problems: The warnings that concern certain rows.
    """

    episodes: int
    transitions: int
    cut_steps: int
    terminated: int
    truncated: int
    mean_return: float
    episode_lengths: Spread
    returns: Spread
    rewards: Spread
    observations: list[ArraySummary]
    action_type: str
    action_frequencies: dict[str, float] | None
    action_ranges: list[Spread] | None
    action_probs: Spread | None
    sample_weights: Spread | None
    clusters: int | None
    columns: dict[str, list[str]]
    ignored_columns: list[str]
    notes: list[str]
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as plain values for `json.dumps`."""
        return {"format_version": 1, **dataclasses.asdict(self)}


def summarize(data: Dataset | DatasetStream) -> Summary:
    """Returns a log's counts, returns, actions and observations, and how it was read."""
    sample = in_memory(data)
    notes = list(sample.reading.notes)
    if sample.num_episodes < data.num_episodes:
        notes.append(
            f"The log is large. Counts, lengths and returns are exact, and the figures on single steps are from "
            f"{sample.num_episodes:,} episodes drawn from it."
        )
    if blanks := [feature.name for feature in sample.schema.features if feature.has_blanks]:
        notes.append(f"{listing(blanks)} has blanks. Policies see them as NaN, and networks as missing values.")
    frequencies = ranges = None
    if sample.num_actions is None:
        ranges = [Spread.of(dimension) for dimension in sample.actions.T]
    else:
        shares = np.bincount(sample.actions, minlength=sample.num_actions) / sample.num_transitions
        labels = sample.action_labels or range(sample.num_actions)
        frequencies = {str(label): float(share) for label, share in zip(labels, shares, strict=True)}
    named = {name: list(columns) for name, columns in sample.observation_labels or ()}
    arrays = []
    for path, x in tree.flatten_with_path({"observation": sample.schema.without_mask(sample.observations)}):
        name = "/".join(map(str, path))
        low, high = (float(np.nan_to_num(extreme.reduce(x, axis=None))) for extreme in (np.fmin, np.fmax))
        arrays.append(ArraySummary(name, [*x.shape[1:]], x.dtype.name, low, high, named.get(name)))
    totals = data.returns() if isinstance(data, Dataset) else data.episode_returns
    returns = Spread.of(totals)
    weights = data.episode_weights
    clusters = data.episode_clusters
    if weights is not None and weights.any():
        returns = dataclasses.replace(returns, mean=float(np.average(totals, weights=weights)))
        notes.append("The mean return goes by the sample weights. The other figures count each row once.")
    return Summary(
        episodes=data.num_episodes,
        transitions=data.num_transitions,
        cut_steps=data.num_cut_steps,
        terminated=int(data.terminated.sum()),
        truncated=int((~data.terminated).sum()),
        mean_return=returns.mean,
        episode_lengths=Spread.of(data.episode_lengths),
        returns=returns,
        rewards=Spread.of(sample.rewards),
        observations=arrays,
        action_type="continuous" if sample.num_actions is None else "discrete",
        action_frequencies=frequencies,
        action_ranges=ranges,
        action_probs=None if sample.action_probs is None else Spread.of(sample.action_probs),
        sample_weights=None if weights is None else Spread.of(weights),
        clusters=None if clusters is None else len(np.unique(clusters)),
        columns={role: list(names) for role, names in sample.reading.columns},
        ignored_columns=list(sample.reading.ignored),
        notes=notes,
        problems=list(sample.reading.problems),
    )
