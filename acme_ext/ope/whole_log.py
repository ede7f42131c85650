"""Brings a fit on a sample of the episodes to bear on all of them, one part at a time.

The start values are averaged over every episode, and corrected by the mean of ω·residual over every row. That is one
Newton step from the sample's solve toward the whole log's. What it leaves is the error of Q times the error of ω.
"""

from __future__ import annotations

import numpy as np

from acme_ext.ope import direct
from acme_ext.ope.fit import Fit
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.problem import Problem, Solver
from acme_ext.ope.solution import Solution


class WholeLogValue:
    """Keeps one fit's sums for each of the question's units."""

    def __init__(self, problem: Problem, fit: Fit) -> None:
        """Takes the problem on the sample, and its fit."""
        question = problem.question
        self._members = [(Solver(problem, member.features), member) for member in fit.members]
        self._rows_per_start = question.data.num_transitions / question.log.num_episodes
        self._episodes, self._rows = np.zeros((2, question.num_units))
        self._starts, self._corrections = np.zeros((2, len(fit.members), question.num_units))
        self._unbalanced, self._seen = 0.0, 0

    def add(self, part: Problem) -> None:
        """Takes the stream's next episodes."""
        question, count = part.question, len(self._episodes)
        episode_units = (self._seen + np.arange(question.log.num_episodes) % question.num_logged) % count
        self._seen += question.num_logged
        row_units = question.repeat(episode_units[question.log.episode_indices[question.sources]])
        solutions = [solver.apply(part, member.weight, member.alpha) for solver, member in self._members]
        self._episodes += np.bincount(episode_units, minlength=count)
        self._rows += np.bincount(row_units, minlength=count)
        self._starts += [np.bincount(episode_units, each.start_values, count) for each in solutions]
        self._corrections += [np.bincount(row_units, each.density_ratios * each.residuals, count) for each in solutions]

        mean, start_mass = Solution.mean(solutions), self._rows_per_start * (question.start_mass() > 0)
        carried = direct.carried_ratios(question, mean, part.affinity, start_mass)
        self._unbalanced += (carried - mean.density_ratios) @ mean.residuals

    def result(self) -> Measurement:
        """Returns what `direct.fitted_value` does for a log in memory."""
        terms = [(self._starts, self._episodes), (self._corrections, self._rows)]
        values = np.sum([sums.sum(1) / counts.sum() for sums, counts in terms], axis=0)
        influence = np.sum([_influence(sums.mean(0), counts) for sums, counts in terms], axis=0)
        return direct.mean_of_members(values.tolist(), influence, (self._unbalanced / self._rows.sum()) ** 2)


def _influence(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns each unit's share of the error in the mean `sums.sum() / counts.sum()`."""
    return (sums - counts * sums.sum() / counts.sum()) / counts.sum()
