"""The Bellman equation for Q = φ·w with fixed features, in NumPy.

Every method here ends in a linear map from the rewards to w. So each also gives the weights of the rewards in the
estimate, which are an implied density ratio ω = u·φ·α.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.target import expected
from acme_ext.ope.task import EvaluationTask

Features = Callable[[Nest, np.ndarray], np.ndarray]
"""Takes observations, and actions or their probabilities, to float32 `[B, F]`. The first feature is 1."""

_LONGEST_HORIZON = 10_000
_MOST_ACTIONS = 1000
_NUMBERS_WORTH_KEEPING = 2**24


class LinearSystem:
    """The means over the log that determine the solution, with row weights u. They are for (Q - offset) / scale.

    Attributes:
      task: What is asked.
      gram: φᵀφ `[F, F]`.
      onward: φᵀφ' `[F, F]`, where φ' is the discounted mean of φ over the target's next actions.
      reward: φᵀr `[F]`.
      start: The mean of φ over the start states and the target's actions `[F]`.
      effective_rows: How many rows of equal weight would say as much.
    """

    def __init__(self, task: EvaluationTask, features: Features, focus: float) -> None:
        """`focus` is the share of the weight that follows the target's preference for each row's action."""
        self.task = task
        self._features = features
        self._focus = focus
        self._mean_kernel_weight = float(kernel_weights(task).mean())
        count = task.log.num_transitions
        self._kept: list[tuple[np.ndarray, ...]] | None = []
        self.gram = self.onward = self.reward = np.zeros(())
        for part in self._compute(task):
            phi, onward, rewards, weights = part
            scaled = phi * np.sqrt(weights, dtype=np.float32)[:, None]
            self.gram = self.gram + (scaled.T @ scaled).astype(float) / count
            scaled *= np.sqrt(weights, dtype=np.float32)[:, None]
            self.onward = self.onward + (scaled.T @ onward).astype(float) / count
            self.reward = self.reward + (rewards.astype(np.float32) @ scaled).astype(float) / count
            self._kept = (
                [*self._kept, part]
                if self._kept is not None and count * phi.shape[1] < _NUMBERS_WORTH_KEEPING
                else None
            )
        starts = self._at(task.log.observations, task.target.choices, task.log.first_rows)
        self.start = sum(task.units.weights[rows] @ phi for phi, rows in starts) / task.log.num_episodes
        self.effective_rows = count / float(np.mean(self._row_weights(task) ** 2))

    @functools.cached_property
    def steady(self) -> tuple[np.ndarray, np.ndarray]:
        """A and b of A·w = b, with any horizon taken for a chance of ending at each step."""
        ending = 1 / (self.task.horizon or np.inf)
        return self.gram - (1 - ending) * self.onward, self.reward + ending * self.onward[:, 0] * self._ended

    def fixed_point(self, gain: np.ndarray) -> Solution:
        """Returns w = gain·b, for a task with no horizon."""
        weights = (gain @ self.reward)[None]
        return Solution(weights, weights, (self.start @ gain)[None])

    def count_down(self, regression: np.ndarray) -> Solution:
        """Goes back from the horizon. Each step's w is `regression` times φᵀy, where y is the backup of the next."""
        weights = [self._ended * np.eye(len(regression))[0]]
        alphas = [self.start @ regression]
        backup = regression @ self.onward
        onward = self.onward @ regression
        for _ in range(self.task.horizon or 0):
            weights.append((regression @ self.reward + backup @ weights[-1]).clip(-1e30, 1e30))
            alphas.append((alphas[-1] @ onward).clip(-1e30, 1e30))
        return Solution(np.array(weights[:0:-1]), np.array(weights[-2::-1]), np.array(alphas[:-1]))

    def on(self, task: EvaluationTask, solution: Solution) -> QOnLog:
        """Returns a solution on the rows of this task, or of another part of its stream."""
        log = task.log
        (now, following, alphas) = solution
        scale = self.task.scale
        # A sum over the steps of products of two linear maps has a rank of at most F.
        basis, short = np.linalg.qr(alphas)
        steps = np.minimum(log.steps, len(now) - 1)
        columns = []
        for (phi, onward, rewards, weights), step in zip(self._design(task), chunks.split(steps), strict=True):
            shares = weights[:, None] * (phi @ short.T)
            errors = rewards[:, None] * basis.sum(0) + onward @ (following.T @ basis) - phi @ (now.T @ basis)
            residuals = rewards + _each_row(onward, following, step) - _each_row(phi, now, step)
            columns.append(
                [
                    shares @ basis.sum(0),
                    scale * np.sum(shares * errors, 1),
                    scale * residuals,
                    weights * (phi @ alphas[-1]),
                ]
            )
        self._kept = None
        ratios, errors, residuals, last_ratios = np.hstack(columns)
        starts = [phi @ now[0] for phi, _ in self._at(log.observations, task.target.choices, log.first_rows)]
        ends = self._at(log.next_observations, task.target.next_choices, log.last_rows)
        finals = [_each_row(phi, following, steps[rows]) for phi, rows in ends]
        return QOnLog(
            start_values=self.task.offset + scale * np.concatenate(starts),
            final_values=self.task.offset + scale * np.concatenate(finals),
            residuals=residuals,
            density_ratios=ratios,
            errors=errors,
            start_weights=task.units.start_weights,
            outflow=float(np.mean(ratios * (1 - task.carry) + (task.horizon is not None) * last_ratios * task.carry)),
        )

    @property
    def _ended(self) -> float:
        """What a Q of 0 is in the system's units."""
        return -self.task.offset / self.task.scale

    def _row_weights(self, task: EvaluationTask) -> np.ndarray:
        return task.units.weights * mix(
            np.ones(task.log.num_transitions), kernel_weights(task), self._focus, self._mean_kernel_weight
        )

    def _design(self, task: EvaluationTask) -> Iterator[tuple[np.ndarray, ...]]:
        return iter(self._kept) if self._kept and task is self.task else self._compute(task)

    def _compute(self, task: EvaluationTask) -> Iterator[tuple[np.ndarray, ...]]:
        """Yields φ, φ', r and u, some rows at a time."""
        log = task.log
        carry = task.carry
        rewards = (log.rewards - self.task.offset * (1 - carry)) / self.task.scale
        arrays = (log.observations, log.actions), (log.next_observations, task.target.next_choices), carry, rewards
        for (now, following, discounts, scaled), weights in chunks.split((arrays, self._row_weights(task))):
            onward = expected(self._features, *following) if discounts.any() else None
            phi = self._features(*now)
            yield (
                phi,
                np.zeros_like(phi) if onward is None else onward * discounts.astype(np.float32)[:, None],
                scaled,
                weights,
            )

    def _at(self, observations: Nest, choices: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the policy's mean φ in some of the `rows` at a time, and those rows."""
        return (
            (expected(self._features, *chunks.take((observations, choices), some)), some) for some in chunks.split(rows)
        )


class Solution(NamedTuple):
    """For each step up to the horizon, or once for all: its w, the next step's w, and its α. All are `[H, F]`."""

    weights: np.ndarray
    next_weights: np.ndarray
    alphas: np.ndarray


class LinearFit(FittedQ):
    """One solution of a system."""

    extends = True

    def __init__(self, system: LinearSystem, solution: Solution) -> None:
        super().__init__([system.on(system.task, solution)])
        self._system = system
        self._solution = solution

    def on(self, part: EvaluationTask) -> QOnLog:
        return self._system.on(part, self._solution)


def unsuited(task: EvaluationTask) -> str | None:
    """Says why no such system can be solved in reasonable time, if so."""
    if (task.log.num_actions or 0) > _MOST_ACTIONS:
        return f"It takes at most {_MOST_ACTIONS:,} actions."
    return f"It counts at most {_LONGEST_HORIZON:,} steps." if (task.horizon or 0) > _LONGEST_HORIZON else None


def _each_row(features: np.ndarray, weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return features @ weights[0] if len(weights) == 1 else np.einsum("nf,nf->n", features, weights[steps])
