"""What is asked of a log, whichever the policy: the discount, the horizon, and the transitions that answer them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tree
from scipy.linalg import lapack

from acme_ext.data import Dataset
from acme_ext.data.completion import Completed, complete
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL, Schema
from acme_ext.data.stream import DatasetStream, in_memory, row_bytes

FOLDS = 3

_ROWS_FOR_A_HORIZON, _BYTES_FOR_A_HORIZON = 60_000, 2**27
_FEWEST_UNITS = 20
_MOST_GROUPS = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Question:
    """The expected sum of discounted rewards from the log's start states, over `horizon` steps or all.

    Attributes:
      log: The log, or its sample if it is a stream, with its cut steps completed.
      sources: The row of `log` whose outcome each row has. An error in that outcome is the source's.
      num_logged: How many episodes of `log` are not just one cut step. They come first.
      discount: γ.
      horizon: The number of steps that count, or None for all.
      data: What Q is fitted to. Without a horizon it is the log. With one, it is several copies of the log whose
        observations also count the steps that remain, and which terminate when none do. The first copy counts down
        from the horizon as each episode starts, and the others from random points.
      offset: A typical value of Q. Networks learn (Q - offset) / scale, so that no setting depends on the units.
      scale: The spread of the returns that follow the logged steps.
      stream: The whole log, if `log` is only a sample of its episodes.
      network: The description of the hidden layers, which then see images at full size. None leaves them to us.
    """

    log: Dataset
    sources: np.ndarray
    num_logged: int
    discount: float
    horizon: int | None
    data: Dataset
    offset: float
    scale: float
    stream: DatasetStream | None
    network: Mapping[str, Any] | None = None

    @classmethod
    def ask(
        cls,
        log: Dataset | DatasetStream,
        discount: float,
        horizon: int | None = None,
        seed: int = 0,
        network: Mapping[str, Any] | None = None,
        completed: Completed | None = None,
    ) -> Question:
        """Prepares `data`. `completed` is the log or its sample, if that has been done already."""
        stream = log if isinstance(log, DatasetStream) and log.sample.num_episodes < log.num_episodes else None
        count, (log, sources) = in_memory(log).num_episodes, completed or complete(in_memory(log), discount)
        data = _as_networks_see(log, network)
        rows = min(_ROWS_FOR_A_HORIZON, _BYTES_FOR_A_HORIZON // row_bytes(data))
        copies = int(np.clip(rows // log.num_transitions, 2, max(2, min(horizon or 0, 256))))
        data = _count_down(data, horizon, copies, seed)
        return cls(log, sources, count, discount, horizon, data, *_offset_and_scale(data, discount), stream, network)

    def about(self, part: Dataset, seed: int) -> Question:
        """Asks the same of another part of the stream, in the same units."""
        log, sources = complete(part, self.discount, spare=None if self.stream is None else self.stream.sample)
        data = _count_down(_as_networks_see(log, self.network), self.horizon, self.copies, seed)
        return dataclasses.replace(self, log=log, sources=sources, num_logged=part.num_episodes, data=data, stream=None)

    def repeat(self, per_row: np.ndarray) -> np.ndarray:
        """Takes an array with a row for each transition of `log` to one with a row for each of `data`."""
        return per_row if self.copies == 1 else np.concatenate([per_row] * self.copies)

    @property
    def has_few_episodes(self) -> bool:
        """Whether there are too few for their spread to measure an error."""
        return self.log.num_episodes < _FEWEST_UNITS

    @functools.cached_property
    def units(self) -> np.ndarray:
        """The independent part of the log that each row is in.

        That is its episode, or a stretch of one if they are few. A stream's episodes are dealt into groups.
        """
        log = self.log
        if self.stream is not None:
            return self.stream.sampled_episodes[log.episode_indices % self.num_logged] % self.num_units
        if not self.has_few_episodes:
            return log.episode_indices
        return np.cumsum(log.steps % math.ceil(log.num_transitions / _FEWEST_UNITS) == 0) - 1

    @property
    def num_units(self) -> int:
        return self.units[-1] + 1 if self.stream is None else min(self.stream.num_episodes, _MOST_GROUPS)

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """Deals the rows of `data` into `FOLDS` parts, a unit at a time."""
        return self.repeat(np.random.default_rng(0).permutation(self.num_units)[self.units[self.sources]] % FOLDS)

    def start_mass(self) -> np.ndarray:
        """Returns the ratio of the start states' density to the log's, for each row of `data`."""
        mass = np.zeros(self.data.num_transitions)
        mass[self.log.first_rows] = self.data.num_transitions / self.log.num_episodes
        return mass

    def by_row(self, terms: np.ndarray) -> np.ndarray:
        """Returns each unit's share `[U]` of the mean of `terms` over the rows of `data`."""
        return np.bincount(self.repeat(self.units[self.sources]), terms, self.num_units) / len(terms)

    def by_episode(self, shares: np.ndarray) -> np.ndarray:
        """Takes the episodes' shares of an error `[E]` to those of the units `[U]`."""
        return np.bincount(self.units[self.log.first_rows], shares, self.num_units)

    def by_start(self, values: np.ndarray) -> np.ndarray:
        """Returns each unit's share `[U]` of the error in the mean of `values` `[E]`."""
        return self.by_episode((values - values.mean()) / len(values))

    @functools.cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the most that the logged rewards could add up to, if an episode may end at any step."""
        steps = self.horizon or math.inf
        carry = min(1.0, self.discount * (1 if self.log.step_discounts is None else self.log.step_discounts.max()))
        longest = steps if carry == 1 else (1 - carry**steps) / (1 - carry)
        rewards = self.log.rewards if self.stream is None else self.stream.reward_range
        low, high = float(np.min(rewards)), float(np.max(rewards))
        return low * longest if low < 0 else low, high * longest if high > 0 else high

    @property
    def tolerance(self) -> float:
        """A difference in value that is too small to warn about."""
        return 0.02 * self.scale + self.rounding

    @property
    def rounding(self) -> float:
        """A difference in value that the arithmetic alone could make."""
        return 1e-3 * self.scale + 1e-5 * abs(self.offset)

    @functools.cached_property
    def reach(self) -> float:
        """Roughly how many steps ahead rewards matter."""
        carry = self.discount * (1 if self.log.step_discounts is None else self.log.step_discounts.mean())
        if carry < 1:
            return min(1 / (1 - carry), self.horizon or math.inf)
        return self.horizon or 2 * self.log.num_transitions / self.log.terminated.sum()

    @functools.cached_property
    def rewards(self) -> np.ndarray:
        """The rewards whose Q is (Q - offset) / scale."""
        carry = self.discount * self.data.discounts.astype(np.float64)
        return (self.data.rewards - self.offset * (1 - carry)) / self.scale

    @property
    def copies(self) -> int:
        """How many times `data` holds the log."""
        return self.data.num_transitions // self.log.num_transitions


def _offset_and_scale(data: Dataset, discount: float) -> tuple[float, float]:
    carry = discount * data.discounts.astype(np.float64)
    offset = float(data.rewards.sum() / np.sum(1 - carry))
    centred = data.rewards - offset * (1 - carry)
    carry[data.last_rows] = 0
    return offset, max(float(sums_to_go(centred, carry).std()), 1e-6 * abs(offset)) or 1.0


def sums_to_go(values: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Returns x with x[t] = values[t] + carry[t]·x[t + 1], by solving that bidiagonal system."""
    bands = np.stack([-np.roll(carry, 1), np.ones(len(carry))])
    return lapack.dtbtrs(bands, values, uplo="U", diag="U")[0]


def sums_so_far(values: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Returns x with x[t] = values[t] + carry[t]·x[t - 1]."""
    return sums_to_go(values[::-1], carry[::-1])[::-1]


def with_clock(observations: Nest, clock: np.ndarray) -> Nest:
    """Returns the observations that Q takes when there is a horizon."""
    return {"observation": observations, "remaining": clock}


def clock(remaining: np.ndarray) -> np.ndarray:
    """Shows counts of steps `[N]` as columns `[N, 2]`. The logarithm sets the last few steps apart."""
    return np.column_stack([remaining, np.log1p(remaining)]).astype(np.float32)


def in_name_order(schema: Schema, observations: Nest, gather: Callable[..., Any] = np.take) -> Nest:
    """Sorts a table's columns, so that their order in a file changes no fit."""
    if (order := schema.name_order) is None:
        return observations
    mask = observations[LEGAL] if schema.legal_columns else None
    return schema.with_mask(gather(schema.without_mask(observations), order, axis=1), mask)


def _as_networks_see(log: Dataset, network: Mapping[str, Any] | None) -> Dataset:
    if network:  # Its layers may convolve along the columns.
        return log
    if log.schema.name_order is None:
        return _shrunk(log)
    now, following = (in_name_order(log.schema, each) for each in (log.observations, log.next_observations))
    return dataclasses.replace(log, observations=now, next_observations=following)


def _shrunk(log: Dataset) -> Dataset:
    """Replaces images by the thumbnails that the networks would otherwise make at every update."""
    from acme_ext.networks import images  # It loads TensorFlow, which checking a command's input must not.

    if not any(map(images.is_image, tree.flatten(log.observations))):
        return log
    now, following = images.thumbnails((log.observations, log.next_observations))
    return dataclasses.replace(log, observations=now, next_observations=following)


def _count_down(log: Dataset, horizon: int | None, copies: int, seed: int) -> Dataset:
    """Any transition serves any remaining count, since the dynamics do not depend on it."""
    if horizon is None:
        return log
    shifts = np.random.default_rng(seed).random((copies, log.num_episodes)) + np.arange(copies)[:, None]
    shifts = (shifts * horizon / copies).astype(int)  # Stratified, so that the copies of an episode cover all counts.
    shifts[0] = 0
    remaining = (horizon - (log.steps + shifts[:, log.episode_indices]) % horizon).ravel()

    def repeat(nest: Nest) -> Nest:
        return tree.map_structure(lambda leaf: np.concatenate([leaf] * copies), nest)

    terminal = (remaining == 1) | repeat(np.isin(np.arange(log.num_transitions), log.last_rows[log.terminated]))
    ends = np.flatnonzero(terminal | np.roll(repeat(log.steps) == 0, -1))
    return Dataset(
        observations=with_clock(repeat(log.observations), clock(remaining)),
        actions=repeat(log.actions),
        rewards=repeat(log.rewards),
        next_observations=with_clock(repeat(log.next_observations), clock(remaining - 1)),
        episode_lengths=np.diff(ends, prepend=-1),
        terminated=terminal[ends],
        num_actions=log.num_actions,
        step_discounts=None if log.step_discounts is None else repeat(log.step_discounts),
    )
