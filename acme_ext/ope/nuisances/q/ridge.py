"""Q for tables: a ridge basis, with level effects and boosted trees where held-out rows call for them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log, per_policy
from acme_ext.ope.nuisances import stages
from acme_ext.ope.nuisances.features.basis import MOST_FEATURES, Basis
from acme_ext.ope.nuisances.linear.design import Design, Points, Term
from acme_ext.ope.nuisances.linear.level_effects import LevelSearch, Residuals
from acme_ext.ope.nuisances.linear.system import System
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q.predictable import trees_term
from acme_ext.ope.task import EvaluationTask

LONGEST_HORIZON = 10_000

_ROUNDS = 2  # The second mends what the first took for a level's effect, though it was the basis's.


class StagedQ(NamedTuple):
    """Q on a log, each part of it by the fit that has not seen that part.

    Attributes:
      start_values: `[E]`.
      final_values: Of the state after each episode's last row `[E]`.
      residuals: δ at each stage `[S + 1, N]`.
    """

    start_values: np.ndarray
    final_values: np.ndarray
    residuals: np.ndarray


class RidgeQ:
    """Q = offset + scale·φ·w, with a w for each fold and, under a horizon, for each step.

    Attributes:
      design: φ.
      on_log: Q on the task's log.
    """

    def __init__(self, task: EvaluationTask) -> None:
        self._task, self._basis = task, basis_of(task)
        self.design = Design(task, self._basis)
        self._additions: list[str] = []
        self._mass = row_weights(task)
        self._solve()
        search = LevelSearch(self.design, self._mass, self._mass * task.carry)
        for _ in range(_ROUNDS):
            if not self._add("level effects", search.fit(Residuals(self._mass * self._scaled_residuals))):
                break
        self.design.release()

    @property
    def label(self) -> str:
        """What it is made of, in words."""
        return " with ".join(filter(None, ["a ridge basis", " and ".join(self._additions)]))

    def boosted(self) -> RidgeQ:
        """Returns a Q that also has, as a feature, what trees predict of this one's residuals."""
        other = copy.copy(self)
        other.design = copy.copy(self.design)
        other._add("boosted trees", [trees_term(self._task, self._scaled_residuals)])
        other.design.release()
        return other

    def on(self, part: EvaluationTask) -> StagedQ:
        """Returns Q on another part of the stream."""
        return self._evaluate(self.design.on(part))

    def values(self, rows: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """Returns Q at each stage `[S + 1, n]`, in these rows' states and under other choices."""
        log, folds, found = self._task.log, self.design.folds, np.zeros((len(self._stretches[0]) + 1, len(rows)))
        points = Points(self.design.now[rows].states, choices)
        for fold in folds:
            for some in chunks.split(np.flatnonzero(folds.of_rows[rows] == fold)):
                found[:, some] = self._staged(self.design.at(points[some], fold), fold, log.steps[rows[some]], 0)
        return self._task.offset + self._task.scale * found

    @property
    def _scaled_residuals(self) -> np.ndarray:
        """A row beyond the horizon has none of its own, so it takes that of the first stretch."""
        residuals = self.on_log.residuals
        return np.where(self._task.counted, residuals[-1], residuals[0]) / self._task.scale

    def _add(self, kind: str, terms: Sequence[Term]) -> bool:
        for term in terms:
            self.design.add(term)
        if terms:
            self._additions = list(dict.fromkeys([*self._additions, kind]))
            self._solve()
        return bool(terms)

    def _solve(self) -> None:
        task = self._task
        task.options.monitor.advance("drl", 0.3)
        groups = np.append(self._basis.groups, self._basis.groups.max() + 1 + np.arange(len(self.design.terms)))
        system = System(self.design, groups, self._mass, self._mass * task.carry, self._rewards(task, task.mean_carry))
        if task.horizon is None:
            self._weights = system.fixed_point()[:, None]
        else:
            self._weights = self._count_down(system, task.horizon)
        self._stretches = [
            [self._weights[:, steps + ahead].mean(1) for steps in stages.stretches(task)] for ahead in (0, 1)
        ]
        self.on_log = self._evaluate(self.design)

    def _count_down(self, system: System, horizon: int) -> np.ndarray:
        """Regresses each step's Q on the backup of the next, from the horizon to the start. Returns `[K, H + 1, F]`."""
        reward, backup = system.recursion()
        ended = np.zeros_like(reward)
        ended[:, 0] = -self._task.offset / self._task.scale
        reward = reward - _times(backup, ended) / horizon  # The system's rewards allow for a chance of ending.
        weights = [ended]
        for _ in range(horizon):
            weights.append((reward + _times(backup, weights[-1])).clip(-1e15, 1e15))
        return np.stack(weights[::-1], axis=1)

    def _rewards(self, task: EvaluationTask, carry: np.ndarray) -> np.ndarray:
        """Returns those whose Q is (Q - offset) / scale."""
        return (task.log.rewards - self._task.offset * (1 - carry)) / self._task.scale

    def _staged(self, features: np.ndarray, fold: int, steps: np.ndarray, ahead: int) -> np.ndarray:
        """Returns φ·w at each stage `[S + 1, n]`, or at the step after."""
        weights = self._weights[fold]
        if self._task.horizon is None:
            return weights @ features.T
        own = weights[np.minimum(steps, self._task.horizon - 1) + ahead]
        stretches = np.array([each[fold] for each in self._stretches[ahead]])
        return np.vstack([stretches @ features.T, np.einsum("nf,nf->n", features, own)])

    def _evaluate(self, design: Design) -> StagedQ:
        task, log = design.task, design.task.log
        carry, steps, rewards = task.carry, log.steps, self._rewards(task, task.carry)
        residuals, next_values = np.zeros((len(self._stretches[0]) + 1, len(steps))), np.zeros(len(steps))
        for fold, rows, now, following in design.blocks():
            onward = self._staged(following, fold, steps[rows], 1)
            residuals[:, rows] = rewards[rows] + carry[rows] * onward - self._staged(now, fold, steps[rows], 0)
            next_values[rows] = onward[-1]
        starts, fits = np.zeros((2, log.num_episodes))
        for fold, episodes, features in design.start_blocks():
            starts[episodes] += features @ self._weights[fold, 0]
            fits[episodes] += 1
        offset, scale = self._task.offset, self._task.scale
        return StagedQ(offset + scale * starts / fits, offset + scale * next_values[log.last_rows], scale * residuals)


@per_policy
def fitted(task: EvaluationTask) -> RidgeQ:
    """Returns the policy's Q."""
    return RidgeQ(task)


@of_the_rows
@per_log
def basis_of(task: EvaluationTask) -> Basis:
    """Actions that are too many for the basis get level effects alone."""
    return Basis(task, with_actions=(task.log.num_actions or 0) <= MOST_FEATURES // 2)


def row_weights(task: EvaluationTask) -> np.ndarray:
    """Returns weights `[N]` for fitting Q. Half follow the target's actions, and the rest keep every row in play."""
    focus = propensities.kernel_weights(task)
    return propensities.mix(np.ones(len(focus)), focus, 0.5) * propensities.fitted(task).deconfounding_weights


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
