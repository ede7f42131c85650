"""The log as networks see it: columns in a fixed order, small images, a clock, and rewards of unit scale."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
import tree

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.storage.stream import row_bytes
from acme_ext.networks.layers import images
from acme_ext.ope.cache import per_log
from acme_ext.ope.nuisances.features.columns import in_name_order
from acme_ext.ope.task import EvaluationTask

_ROWS_FOR_A_HORIZON, _BYTES_FOR_A_HORIZON = 60_000, 2**27


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """What Q is fitted to. Networks learn (Q - offset) / scale.

    Attributes:
      data: Without a horizon, the log. With one, several copies of it whose observations also count the steps that
        remain, and which terminate when none do. The first copy counts down from the horizon as each episode starts,
        and the others from random points.
      copies: How many times `data` holds the log.
      discount: γ.
      offset: See `EvaluationTask.offset`.
      scale: See `EvaluationTask.scale`.
    """

    data: Dataset
    copies: int
    discount: float
    offset: float
    scale: float

    @classmethod
    def of(cls, task: EvaluationTask, like: Rows | None = None) -> Rows:
        """Another part of a stream is seen `like` the one that was fitted."""
        log = task.log
        now, following = (as_seen(task, each) for each in (log.observations, log.next_observations))
        has_images = any(map(images.is_image, tree.flatten(log.observations)))
        if not task.options.network and (has_images or log.schema.name_order is not None):
            log = dataclasses.replace(log, observations=now, next_observations=following)
        most = min(_ROWS_FOR_A_HORIZON, _BYTES_FOR_A_HORIZON // row_bytes(log)) // log.num_transitions
        copies = like.copies if like else int(np.clip(most, 2, max(2, min(task.horizon, 256)))) if task.horizon else 1
        data = log if task.horizon is None else _count_down(log, task.horizon, copies, task.options.seed)
        return cls(data, copies, task.discount, (like or task).offset, (like or task).scale)

    @functools.cached_property
    def rewards(self) -> np.ndarray:
        """The rewards whose Q is (Q - offset) / scale."""
        return self.scaled(self.data.discounts)

    def scaled(self, discounts: np.ndarray) -> np.ndarray:
        """Returns `rewards` as they would be if the rows had these discounts."""
        return (self.data.rewards - self.offset * (1 - self.discount * discounts.astype(np.float64))) / self.scale

    def following(self, task: EvaluationTask, observations: Nest, discounts: np.ndarray) -> tuple[Nest, np.ndarray]:
        """Takes other next observations and discounts for the log's transitions to those for the rows of `data`."""
        observations, discounts = self.repeat((as_seen(task, observations), discounts.astype(np.float32)))
        if task.horizon is None:
            return observations, discounts
        remaining = self.data.next_observations["remaining"]
        return with_clock(observations, remaining), discounts * (remaining[:, 0] > 0)

    def repeat(self, per_row: Nest) -> Nest:
        """Takes arrays with a row for each transition of the log to ones with a row for each of `data`."""
        return per_row if self.copies == 1 else _repeat(per_row, self.copies)

    def fold(self, per_copy: np.ndarray) -> np.ndarray:
        """Goes the other way, by the mean over the copies."""
        return per_copy.reshape(self.copies, -1).mean(0)


def rows_of(task: EvaluationTask) -> Rows:
    """Returns those of the task's log, which all policies share."""
    return _shared(task, task.horizon)


@per_log
def _shared(task: EvaluationTask, horizon: int | None) -> Rows:
    return Rows.of(task)


def as_seen(task: EvaluationTask, observations: Nest) -> Nest:
    """Sorts columns and shrinks images, unless the user's own layers may convolve along them."""
    return observations if task.options.network else images.thumbnails(in_name_order(task.log.schema, observations))


def level_counts(task: EvaluationTask) -> Nest | None:
    """Returns the number of levels in each column that Q takes, if any is a coded category."""
    if not task.log.schema.has_codes:
        return None
    counts = as_seen(task, task.log.schema.level_counts(task.log.observations))
    return counts if task.horizon is None else with_clock(counts, np.zeros((1, 2), int))


def with_clock(observations: Nest, clock: np.ndarray) -> Nest:
    """Returns the observations that Q takes when there is a horizon."""
    return {"observation": observations, "remaining": clock}


def clock(remaining: np.ndarray) -> np.ndarray:
    """Shows counts of steps `[N]` as columns `[N, 2]`. The logarithm sets the last few steps apart."""
    return np.column_stack([remaining, np.log1p(remaining)]).astype(np.float32)


def _repeat(nest: Nest, copies: int) -> Nest:
    return tree.map_structure(lambda leaf: np.concatenate([leaf] * copies), nest)


def _count_down(log: Dataset, horizon: int, copies: int, seed: int) -> Dataset:
    """Any transition serves any remaining count, since the dynamics do not depend on it."""
    shifts = np.random.default_rng(seed).random((copies, log.num_episodes)) + np.arange(copies)[:, None]
    shifts = (shifts * horizon / copies).astype(int)  # Stratified, so that the copies of an episode cover all counts.
    shifts[0] = 0
    remaining = (horizon - (log.steps + shifts[:, log.episode_indices]) % horizon).ravel()
    repeat = functools.partial(_repeat, copies=copies)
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
