"""Draws returns of a policy from episodes that are stitched together out of logged rows (Fonteneau et al. 2013).

From each state, an episode goes on with one of the nearest rows, in proportion to how much the policy prefers that
row's action to the logger. So its rewards and its ends are real ones, with all their noise.
"""

from __future__ import annotations

import numpy as np

from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.ratios import nearest_neighbours
from acme_ext.ope.task import EvaluationTask

_MOST_STEPS = 5000
_NEGLIGIBLE_WEIGHT = 0.01  # What is left then is taken to earn as the last steps did.
_STEPS_IN_A_SAMPLE, _FEWEST_EPISODES, _MOST_EPISODES = 200_000, 400, 10_000


class Stitcher:
    """Knows which rows can follow which."""

    def __init__(self, task: EvaluationTask, rng: np.random.Generator) -> None:
        """Keeps each row by a chance in step with its importance ratio, so that most neighbours are of use."""
        self._task = task
        self._rng = rng
        preference = (task.units.weights * propensities.importance_ratios(task)).clip(1e-12, 1e6) * task.counted
        usual = min(1.0, preference.max())
        is_kept = rng.random(len(preference)) * usual < preference
        self._rows, self._first, self._onward = nearest_neighbours.neighbours_among(task, is_kept, task.horizon)
        self._preference = np.maximum(preference[self._rows], usual)
        self._factors = nearest_neighbours.without_loops(task, self._rows, self._onward)
        self._rewards, self._carry = task.log.rewards[self._rows], task.carry[self._rows]

    def returns(self, unit_weights: np.ndarray) -> np.ndarray:
        """Returns a sample, as it would be if each of the log's units counted by its weight `[U]`."""
        task = self._task
        rng = self._rng
        preference = self._preference * unit_weights[task.units.of_rows[self._rows]]
        onward = np.cumsum(preference[self._onward] * self._factors, axis=1)
        count = int(np.clip(_STEPS_IN_A_SAMPLE / task.effective_horizon, _FEWEST_EPISODES, _MOST_EPISODES))
        chances = (task.units.start_weights * unit_weights[task.units.of_episodes])[: len(self._first)]
        near = self._first[rng.choice(len(chances), count, p=chances / chances.sum())]
        rows = _draw(near, np.cumsum(preference[near], axis=1), rng)
        found = np.zeros(count)
        live = np.arange(count)
        weights = np.ones(count)
        for _ in range(task.horizon or _MOST_STEPS):
            found[live] += weights * self._rewards[rows]
            weights = weights * self._carry[rows]
            if task.horizon is None and weights.max() < _NEGLIGIBLE_WEIGHT:
                found[live] += weights * self._rewards[rows].mean() / max(1 - self._carry[rows].mean(), 1e-3)
                break
            live, rows, weights = (each[weights > 0] for each in (live, rows, weights))
            if not live.size:
                break
            rows = _draw(self._onward[rows], onward[rows], rng)
        return found


def _draw(near: np.ndarray, cumulative: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns one of each row's neighbours `[B, K]`, given the running sums of their chances."""
    places = np.sum(cumulative[:, :-1] <= rng.random((len(near), 1)) * cumulative[:, -1:], axis=1)
    return near[np.arange(len(near)), places]
