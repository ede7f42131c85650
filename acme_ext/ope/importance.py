"""Estimators that reweight whole episodes by the product of their actions' importance ratios."""

from __future__ import annotations

import numpy as np

from acme_ext.data.dataset import present_values
from acme_ext.ope.intervals import Measurement
from acme_ext.ope.question import Question, sums_so_far
from acme_ext.ope.solution import Solution

_LOG_LIMIT = 150.0  # Keeps the fourth power of a weight finite.


class ImportanceWeights:
    """The weight of each logged step: the product of the ratios up to and including it.

    An episode that has ended keeps its last weight, as if it went on in a state that pays nothing. One that was cut is
    closed with the fitted value of its last state, so that these estimators answer the same question as the others.

    Attributes:
      effective_episodes: How many episodes of the target itself would say as much, averaged over the steps that count.
    """

    def __init__(self, question: Question, ratios: np.ndarray) -> None:
        """Takes the ratio of the target's probability to the logger's for each row of the log `[N]`."""
        log, self._question = question.log, question
        self._rows = np.flatnonzero(log.steps < (question.horizon or np.inf))
        self._steps, self._episodes = log.steps[self._rows], log.episode_indices[self._rows]
        self._last = np.flatnonzero(np.diff(self._episodes, append=-1))
        self._cut = log.truncated & (log.episode_lengths < (question.horizon or np.inf))
        self._discounts = question.discount ** np.arange(self._steps.max() + 1.0)
        self._own = present_values(log.steps, 1, None, log.step_discounts)[self._rows]  # Beyond γ a step.

        logs = np.log(np.maximum(ratios[self._rows], 1e-300))
        logs = sums_so_far(logs, (self._steps > 0).astype(float))
        self._weights = np.where(logs < -_LOG_LIMIT, 0, np.exp(np.minimum(logs, _LOG_LIMIT)))
        totals = self._by_step(self._weights)
        self._totals = np.where(totals > 0, totals, 1)  # What each step's weights are divided by.

        # Where no weight is left, the target's episodes may go on unseen.
        alive = np.where(totals > 0, np.bincount(self._steps, self._weights) / self._totals, 1)
        crowding = np.where(totals > 0, self._by_step(self._weights**2) / self._totals**2, 1)
        self.effective_episodes = float(1 / np.average(crowding, weights=self._discounts * alive))

    def per_decision(self, solution: Solution, fitted: Measurement) -> Measurement:
        """Weights each reward by the steps that led to it (Precup et al. 2000). Unbiased, and often very noisy."""
        count = self._question.log.num_episodes
        returns = np.bincount(self._episodes, self._discounts[self._steps] * self._weights * self._rewards(solution))
        return self._closed(returns.mean(), (returns - returns.mean()) / count, solution, fitted)

    def weighted(self, solution: Solution, fitted: Measurement) -> Measurement:
        """Likewise, with each step's weights scaled to sum to 1."""
        return self._closed(*self._normalised_sum(self._rewards(solution)), solution, fitted)

    def doubly_robust(self, solution: Solution, fitted: Measurement) -> Measurement:
        """Corrects the fitted value by the weighted sum of its residuals (Thomas and Brunskill 2016)."""
        correction, influence = self._normalised_sum(self._own * solution.residuals[self._rows])
        influence += (solution.start_values - solution.value) / len(influence)
        return self._closed(solution.value + correction, influence, solution, fitted)

    def _rewards(self, solution: Solution) -> np.ndarray:
        log = self._question.log
        rewards = log.rewards[self._rows].copy()
        rewards[self._last] += (
            self._cut * self._question.discount * log.discounts[log.last_rows] * solution.final_values
        )
        return self._own * rewards

    def _normalised_sum(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the discounted sum of each step's weighted mean, and each episode's influence on it `[E]`."""
        scale = self._discounts / self._totals
        means = np.bincount(self._steps, self._weights * values) / self._totals
        influence = np.bincount(self._episodes, scale[self._steps] * self._weights * (values - means[self._steps]))
        afterwards = np.append(np.cumsum((scale * means)[::-1])[::-1], 0)
        influence -= self._weights[self._last] * afterwards[self._steps[self._last] + 1]
        return float(self._discounts @ means), influence

    def _closed(self, value: float, influence: np.ndarray, solution: Solution, fitted: Measurement) -> Measurement:
        """Adds the error of the fitted values, in the share that they contribute."""
        question, steps = self._question, self._steps[self._last]
        closing = question.discount * self._discounts[steps] * (self._own * self._weights)[self._last] * self._cut
        share = min(1.0, float(np.sum(closing / self._totals[steps])))
        influence = question.by_episode(influence) + share * (
            fitted.influence - question.by_start(solution.start_values)
        )
        # No estimator samples better than the fitted value. One that seems to has lost the episodes that would tell.
        unseen = max(0.0, fitted.sampling_variance - Measurement(value, influence).sampling_variance)
        freedom = np.inf if unseen > share**2 * fitted.fit_variance else fitted.fit_freedom
        return Measurement(value, influence, share**2 * fitted.fit_variance + unseen, freedom)

    def _by_step(self, values: np.ndarray) -> np.ndarray:
        """Sums over episodes at each step `[T]`, those that have ended included."""
        ended = np.bincount(self._steps[self._last] + 1, values[self._last], minlength=len(self._discounts) + 1)
        return np.bincount(self._steps, values) + np.cumsum(ended)[:-1]
