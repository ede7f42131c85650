"""Episodes of any length, laid end to end, and what follows from their arrays alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import tree
from dm_env import specs

from acme_ext.data.frozen import FrozenNest, Nest, map_nest, take
from acme_ext.data.notes import Problem
from acme_ext.data.schema import Label, ObservationLabels, Schema
from acme_ext.data.truncation import matching
from acme_ext.data.truncation.cuts import ALONE, STEP_ARRAYS, CutSteps, Timeline, steps_of
from acme_ext.errors import InputError

EPISODE_ARRAYS = ("episode_lengths", "terminated")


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
class Episodes:
    """The arrays of a `Dataset`, which describes them. What checks, completes or stores a log needs no more."""

    observations: Nest = FrozenNest()  # noqa: RUF009
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Nest = FrozenNest()  # noqa: RUF009
    episode_lengths: np.ndarray
    terminated: np.ndarray
    action_probs: np.ndarray | None = None
    num_actions: int | None = None
    action_labels: tuple[Label, ...] | None = None
    observation_labels: ObservationLabels | None = None
    durations: np.ndarray | None = None
    step_discounts: np.ndarray | None = None
    sample_weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    times: np.ndarray | None = None
    ids: np.ndarray | None = None
    extras: Nest = FrozenNest(optional=True)  # noqa: RUF009
    cut_steps: CutSteps | None = None
    schema: Schema = None  # type: ignore[assignment]
    reading: Reading = Reading()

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
    def num_cut_steps(self) -> int:
        """How many steps have no next observation."""
        return len(self.cut_steps or ())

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
    def episode_weights(self) -> np.ndarray | None:
        """The sample weight of each episode `[E]`, if the log has any."""
        return take(self.sample_weights, self.first_rows)

    @property
    def episode_clusters(self) -> np.ndarray | None:
        """The cluster of each episode `[E]`, if the log has any."""
        return take(self.clusters, self.first_rows)

    @property
    def episode_indices(self) -> np.ndarray:
        """The episode of each row `[N]`."""
        return np.repeat(np.arange(self.num_episodes), self.episode_lengths)

    @property
    def steps(self) -> np.ndarray:
        """The position of each row within its episode `[N]`."""
        return steps_of(self.episode_lengths)

    @property
    def discounts(self) -> np.ndarray:
        """The environment's discount `[N]`: 0 where an episode terminates, and elsewhere `step_discounts` or 1."""
        discounts = np.full(self.num_transitions, 1 if self.step_discounts is None else self.step_discounts, np.float32)
        discounts[self.last_rows[self.terminated]] = 0
        return discounts

    @property
    def step_arrays(self) -> list[str]:
        """The names of the arrays that every step has, whole or cut."""
        return [name for name in STEP_ARRAYS if getattr(self, name) is not None]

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
        line = self.timeline([name for name in self.step_arrays if name not in ("observations", "actions", "extras")])
        steps = steps_of(line.lengths)
        ends = np.cumsum(line.lengths)
        durations, own = line.arrays.get("durations"), line.arrays.get("step_discounts")
        weights = present_values(steps, discount, durations, own) * (steps < (horizon or np.inf))
        totals = np.add.reduceat(weights * line.arrays["rewards"], ends - line.lengths)
        return totals[: self.num_episodes]

    def timeline(self, names: Sequence[str] | None = None) -> Timeline:
        """Returns all arrays, or the named ones, with the cut steps in their places. Those that are alone come last."""
        arrays = {name: getattr(self, name) for name in names or (*self.step_arrays, "next_observations")}
        rows = np.zeros(self.num_transitions, bool)
        if (cut := self.cut_steps) is None:
            return Timeline(arrays, rows, self.episode_lengths, self.terminated)
        places = np.where(cut.alone, self.num_transitions, self.first_rows[cut.episodes] + cut.positions)

        def insert(whole: np.ndarray, own: np.ndarray | bool) -> np.ndarray:
            return np.insert(whole, places, own, axis=0)

        def extend(episodes: np.ndarray, value: float) -> np.ndarray:
            return np.append(episodes, np.full(cut.alone.sum(), value, episodes.dtype))

        return Timeline(
            {name: map_nest(insert, x, getattr(cut, name.removeprefix("next_"))) for name, x in arrays.items()},
            insert(rows, True),
            extend(self.episode_lengths + np.bincount(cut.episodes[~cut.alone], minlength=self.num_episodes), 1),
            extend(self.terminated, False),
        )

    def select(self, indices: Sequence[int] | np.ndarray) -> Self:
        """Returns the episodes at the indices, in that order and with any repeats, or those under a mask `[E]`.

        A cut step that is alone goes with the episode that starts most like it, or with one of its own cluster.
        """
        return next(self.select_each([indices]))

    def select_each(self, selections: Iterable[Sequence[int] | np.ndarray]) -> Iterator[Self]:
        """Yields what `select` gives for each."""
        first_rows = self.first_rows
        if cut := self.cut_steps:
            hosts = cut.episodes.copy()
            if cut.clusters is not None and self.clusters is not None:
                hosts[cut.alone] = _cluster_hosts(self.clusters[first_rows], cut.clusters[cut.alone])
            elif cut.alone.any():
                starts = take(self.observations, first_rows), take(cut.observations, cut.alone)
                categories = self.schema.category_columns(self.observations)
                hosts[cut.alone] = matching.nearest(
                    matching.flat(starts[0]), matching.flat(starts[1]), categories=categories
                )
            by_host = np.argsort(hosts, kind="stable")
            guests = np.bincount(hosts, minlength=self.num_episodes)
        for indices in selections:
            episodes = selected(indices, self.num_episodes)
            rows = _runs(first_rows[episodes], self.episode_lengths[episodes])
            fields = {name: take(getattr(self, name), rows) for name in (*self.step_arrays, "next_observations")}
            fields |= {name: take(getattr(self, name), episodes) for name in EPISODE_ARRAYS}
            if cut:
                own = by_host[_runs((np.cumsum(guests) - guests)[episodes], guests[episodes])]
                numbers = np.repeat(np.arange(len(episodes)), guests[episodes])
                fields["cut_steps"] = cut.take(own, episodes=np.where(cut.alone[own], ALONE, numbers))
            yield dataclasses.replace(self, **fields)

    def with_ids(self) -> Self:
        """Returns the log with ids, which count its episodes if it has none."""
        if self.ids is not None:
            return self
        cut = self.cut_steps and dataclasses.replace(self.cut_steps, ids=self.cut_steps.episodes)
        return dataclasses.replace(self, ids=self.episode_indices, cut_steps=cut)


def selected(indices: Sequence[int] | np.ndarray, num_episodes: int) -> np.ndarray:
    """Returns the episodes that indices or a mask select, counted from 0."""
    try:
        episodes = np.arange(num_episodes)[np.asarray(indices)] if len(indices) else np.zeros(0, int)
    except IndexError as error:
        raise InputError(f"Cannot select from {num_episodes} episodes: {error}.") from None
    if not len(episodes):
        raise InputError("No episode was selected. A dataset needs at least one.")
    return episodes


def present_values(
    steps: np.ndarray, discount: float, durations: np.ndarray | None = None, step_discounts: np.ndarray | None = None
) -> np.ndarray:
    """Returns what a reward of 1 in each row is worth at the start of its episode."""

    def so_far(values: np.ndarray) -> np.ndarray:
        totals = np.append(0, np.cumsum(values))[:-1]
        return totals - totals[np.arange(len(steps)) - steps]

    worth = float(discount) ** (steps if durations is None else so_far(durations))
    return worth if step_discounts is None else worth * np.exp(so_far(np.log(np.maximum(step_discounts, 1e-300))))


def _cluster_hosts(episodes: np.ndarray, guests: np.ndarray) -> np.ndarray:
    """Takes the clusters of both, and spreads guests over their own cluster's episodes. Without any, they share one."""
    order = np.argsort(episodes, kind="stable")
    first = np.searchsorted(episodes[order], guests, side="left")
    sizes = np.searchsorted(episodes[order], guests, side="right") - first
    places = first + np.arange(len(guests)) % np.maximum(sizes, 1)
    return order[np.where(sizes > 0, places, guests % len(episodes))]


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.repeat(starts, lengths) + steps_of(lengths)
