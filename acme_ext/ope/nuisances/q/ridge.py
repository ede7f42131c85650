"""Q for tables: a ridge basis, with level effects and boosted trees where held-out rows call for them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.cache import per_policy
from acme_ext.ope.nuisances import stages
from acme_ext.ope.nuisances.features.basis import MOST_FEATURES, basis_of
from acme_ext.ope.nuisances.linear.design import Design, Points
from acme_ext.ope.nuisances.linear.equation import Equation
from acme_ext.ope.nuisances.linear.level_effects import LevelEffects
from acme_ext.ope.nuisances.linear.system import System
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q.predictable import trees_term
from acme_ext.ope.task import EvaluationTask

LONGEST_HORIZON = 10_000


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
      on_log: Q on the task's log.
    """

    def __init__(self, task: EvaluationTask, equation: Equation | None = None) -> None:
        """Solves the task's Bellman equation, unless it is given that."""
        self._task = task
        if equation is None:
            mass = row_weights(task)
            rewards = self._rewards(task, task.mean_carry)
            equation = Equation(design_of(task), mass, mass * task.carry, rewards).with_level_effects()
        self._equation = equation
        self._design = equation.design
        horizon = task.horizon
        self._weights = equation.steady[:, None] if horizon is None else self._count_down(equation.system, horizon)
        self._stretches = [
            [self._weights[:, steps + ahead].mean(1) for steps in stages.stretches(task)] for ahead in (0, 1)
        ]
        self.on_log = self._evaluate(self._design)
        self._design.release()

    @property
    def label(self) -> str:
        """What it is made of, in words."""
        kinds = {"level effects" if isinstance(x, LevelEffects) else "boosted trees": None for x in self._design.terms}
        return " with ".join(filter(None, ["a ridge basis", " and ".join(kinds)]))

    def boosted(self) -> RidgeQ:
        """Returns a Q that also has, as a feature, what trees predict of this one's residuals."""
        task = self._task
        residuals = self.on_log.residuals
        own = np.where(task.counted, residuals[-1], residuals[0])  # A row beyond the horizon has no step of its own.
        return RidgeQ(task, self._equation.with_terms([trees_term(task, own / task.scale)]))

    def on(self, part: EvaluationTask) -> StagedQ:
        """Returns Q on another part of the stream."""
        return self._evaluate(self._design.on(part))

    def values(self, rows: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """Returns Q at each stage `[S + 1, n]`, in these rows' states and under other choices."""
        log = self._task.log
        folds = self._design.folds
        found = np.zeros((len(self._stretches[0]) + 1, len(rows)))
        points = Points(self._design.now[rows].states, choices)
        for fold in folds:
            for some in chunks.split(np.flatnonzero(folds.of_rows[rows] == fold)):
                found[:, some] = self._staged(self._design.at(points[some], fold), fold, log.steps[rows[some]], 0)
        return self._task.offset + self._task.scale * found

    def next_advantages(self) -> np.ndarray:
        """Returns how much more the target's choices are worth in each next state than the log's usual action `[N]`."""
        log = self._task.log
        following = self._design.following
        found = np.zeros(self._task.log.num_transitions)
        if log.num_actions:
            usual = np.bincount(log.actions, minlength=log.num_actions) / np.float32(len(found))
        else:
            usual = log.actions.mean(0, keepdims=True)
        for fold, rows, _, chosen in self._design.blocks():
            others = Points(following[rows].states, np.broadcast_to(usual, (len(rows), *usual.shape)))
            found[rows] = self._staged(chosen - self._design.at(others, fold), fold, log.steps[rows], 1)[0]
        self._design.release()
        return self._task.scale * found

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
        task = design.task
        log = design.task.log
        carry = task.carry
        steps = log.steps
        rewards = self._rewards(task, task.carry)
        residuals = np.zeros((len(self._stretches[0]) + 1, len(steps)))
        next_values = np.zeros(len(steps))
        for fold, rows, now, following in design.blocks():
            onward = self._staged(following, fold, steps[rows], 1)
            residuals[:, rows] = rewards[rows] + carry[rows] * onward - self._staged(now, fold, steps[rows], 0)
            next_values[rows] = onward[-1]
        starts, fits = np.zeros((2, log.num_episodes))
        for fold, episodes, features in design.start_blocks():
            starts[episodes] += features @ self._weights[fold, 0]
            fits[episodes] += 1
        offset = self._task.offset
        scale = self._task.scale
        return StagedQ(offset + scale * starts / fits, offset + scale * next_values[log.last_rows], scale * residuals)


@per_policy
def fitted(task: EvaluationTask) -> RidgeQ:
    """Returns the policy's Q."""
    return RidgeQ(task)


def design_of(task: EvaluationTask) -> Design:
    """Returns Q's features."""
    return Design(task, basis_of(task, has_room_for_actions(task)))


def has_room_for_actions(task: EvaluationTask) -> bool:
    """Actions that are too many for the basis get level effects alone."""
    return (task.log.num_actions or 0) <= MOST_FEATURES // 2


def row_weights(task: EvaluationTask) -> np.ndarray:
    """Returns weights `[N]` for fitting Q. Half follow the target's actions, and the rest keep every row in play."""
    focus = propensities.kernel_weights(task)
    return (
        task.units.weights
        * propensities.mix(np.ones(len(focus)), focus, 0.5)
        * propensities.fitted(task).deconfounding_weights
    )


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
