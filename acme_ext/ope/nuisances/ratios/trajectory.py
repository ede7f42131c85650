"""ω as the product of an episode's importance ratios so far. It takes nothing about the states for granted."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acme_ext.data.episodes import present_values
from acme_ext.ope.cache import per_policy
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.recurrences import sums_so_far
from acme_ext.ope.task import EvaluationTask

FEWEST_EFFECTIVE = 30
"""The usual least number of terms whose mean is taken to be normal."""

_LOG_LIMIT = 150.0  # Keeps the fourth power of a weight finite.
_FEW_STEPS = 3
_AFFORDABLE = 1.2  # A factor on the variance, which widens an interval by a tenth.
_NEGLIGIBLE_SHARE = 1e-6


class ImportanceWeights:
    """The weight of each logged step: the product of the ratios up to and including it.

    An episode that has ended keeps its last weight, as if it went on in a state that pays nothing. One that was cut is
    closed with the fitted value of its last state, so that these estimators answer the same question as the others.

    Attributes:
      effective_episodes: How many episodes of the policy itself would say as much, averaged over the steps that count.
      closed_share: The share of the value that lies beyond the ends of cut episodes.
    """

    def __init__(self, task: EvaluationTask, ratios: np.ndarray) -> None:
        """Takes the ratio of the policy's probability to the logger's for each row of the log `[N]`."""
        log = task.log
        self._task = task
        self._rows = np.flatnonzero(task.counted)
        self._steps, self._episodes = log.steps[self._rows], log.episode_indices[self._rows]
        self._last = np.flatnonzero(np.diff(self._episodes, append=-1))
        self._cut = log.truncated & (log.episode_lengths < (task.horizon or np.inf))
        self._discounts = task.discount ** np.arange(self._steps.max() + 1.0)
        self._own = present_values(log.steps, 1, None, log.step_discounts)[self._rows]  # Beyond γ a step.

        logs = np.log(np.maximum(ratios[self._rows], 1e-300))
        logs = sums_so_far(logs, (self._steps > 0).astype(float))
        self._weights = np.where(logs < -_LOG_LIMIT, 0, np.exp(np.minimum(logs, _LOG_LIMIT)))
        self._weights *= task.units.weights[self._rows]
        totals = self._by_step(self._weights)
        self._totals = np.where(totals > 0, totals, 1)  # What each step's weights are divided by.

        # Where no weight is left, the policy's episodes may go on unseen.
        alive = np.where(totals > 0, np.bincount(self._steps, self._weights) / self._totals, 1)
        crowding = np.where(totals > 0, self._by_step(self._weights**2) / self._totals**2, 1)
        # Weights average 1 at every step. What they fall short by belongs to rare episodes that the log does not hold.
        lost = max(0.0, self._discounts @ -np.diff(totals / log.num_episodes, prepend=1))
        crowded = np.average(crowding, weights=self._discounts * alive)
        self.effective_episodes = float(1 / max(crowded, lost**2))
        self._lost = float(np.sqrt(max(0, lost**2 - 4 * min(crowded, 0.02))))  # What chance does not explain.
        self.closed_share = min(1.0, task.discount * float(self._shares()[self._last] @ self._cut))

    @property
    def density_ratios(self) -> np.ndarray:
        """The weights as ω `[N]`."""
        log = self._task.log
        return np.bincount(self._rows, self._shares(), log.num_transitions) * log.num_transitions

    @property
    def state_ratios(self) -> np.ndarray:
        """The weight with which the policy arrives in each row's state, in the units of ω `[N]`."""
        log = self._task.log
        products = self._weights / np.maximum(self._task.units.weights[self._rows], 1e-300)
        arrivals = np.where(self._steps > 0, np.roll(products, 1), 1) * self._discounts[self._steps] * self._own
        return np.bincount(self._rows, arrivals, log.num_transitions) * log.num_transitions / log.num_episodes

    @property
    def of_episodes(self) -> np.ndarray:
        """The weight of each whole episode, as far as it counts `[E]`."""
        return self._weights[self._last]

    @property
    def are_enough(self) -> bool:
        """Whether enough episodes keep their weight for an estimate and its interval to mean something."""
        return self.effective_episodes >= FEWEST_EFFECTIVE

    @property
    def reach_the_end(self) -> bool:
        """Whether the logged episodes last for all the steps that count."""
        return self.closed_share <= _NEGLIGIBLE_SHARE

    def per_decision(self, final_values: np.ndarray | float = 0.0) -> Measurement:
        """Weights each reward by the steps that led to it (Precup et al. 2000). Unbiased, and often very noisy."""
        terms = self._discounts[self._steps] * self._weights * self._rewards(final_values)
        counts = np.maximum(self._task.units.start_weights, 1e-300)  # The mean puts these back.
        return self._with_lost_weight(self._task.mean(np.bincount(self._episodes, terms) / counts))

    def weighted(self, final_values: np.ndarray | float = 0.0) -> Measurement:
        """Likewise, with each step's weights scaled to sum to 1."""
        return self._with_lost_weight(self._normalised_sum(self._rewards(final_values)))

    def doubly_robust(self, q: QOnLog) -> Measurement:
        """Corrects the fitted value by the weighted sum of its residuals (Thomas and Brunskill 2016)."""
        if self._task.policy.is_logged:  # Its residuals would telescope to this, but for any error in a fit of it.
            return self.weighted(q.final_values)
        starts = self._task.mean(q.start_values)
        correction = self._normalised_sum(self._own * q.residuals[self._rows])
        return Measurement(starts.value + correction.value, starts.influence + correction.influence)

    def with_fit(self, found: Measurement, q: QOnLog, fitted: Measurement) -> Measurement:
        """Adds the error of the fitted values, in the share that they contribute."""
        influence = found.influence + self.closed_share * (fitted.influence - self._task.mean(q.start_values).influence)
        # No estimator samples better than the fitted value. One that seems to has lost the episodes that would tell.
        unseen = max(found.fit_variance, fitted.sampling_variance - Measurement(0, influence).sampling_variance)
        closing = self.closed_share**2 * fitted.fit_variance
        return Measurement(found.value, influence, closing + unseen, np.inf if unseen > closing else fitted.fit_freedom)

    def _with_lost_weight(self, found: Measurement) -> Measurement:
        """Weights that average under 1 have missed the rare episodes that would carry the rest."""
        return Measurement(
            found.value, found.influence, (self._lost * max(self._task.scale, abs(self._task.offset))) ** 2 / 2
        )

    def _shares(self) -> np.ndarray:
        return (self._discounts / self._totals)[self._steps] * self._own * self._weights

    def _rewards(self, final_values: np.ndarray | float) -> np.ndarray:
        log = self._task.log
        rewards = log.rewards[self._rows].copy()
        rewards[self._last] += self._cut * self._task.carry[log.last_rows] * final_values
        return self._own * rewards

    def _normalised_sum(self, values: np.ndarray) -> Measurement:
        """Returns the discounted sum of each step's weighted mean."""
        scale = self._discounts / self._totals
        means = np.bincount(self._steps, self._weights * values) / self._totals
        influence = np.bincount(self._episodes, scale[self._steps] * self._weights * (values - means[self._steps]))
        afterwards = np.append(np.cumsum((scale * means)[::-1])[::-1], 0)
        influence -= self._weights[self._last] * afterwards[self._steps[self._last] + 1]
        return Measurement(float(self._discounts @ means), self._task.by_episode(influence))

    def _by_step(self, values: np.ndarray) -> np.ndarray:
        """Sums over episodes at each step `[T]`, those that have ended included."""
        ended = np.bincount(self._steps[self._last] + 1, values[self._last], minlength=len(self._discounts) + 1)
        return np.bincount(self._steps, values) + np.cumsum(ended)[:-1]


@per_policy
def weights(task: EvaluationTask) -> ImportanceWeights:
    """Returns the policy's."""
    return ImportanceWeights(task, propensities.importance_ratios(task))


def is_exact(task: EvaluationTask) -> bool:
    """Whether the weights are true ratios. Those of a continuous policy are blurred, and gaps break the product."""
    return bool(task.log.num_actions or task.policy.is_logged) and not answerable.has_gaps(task.log)


def is_preferred(task: EvaluationTask, marginal: Callable[[], np.ndarray]) -> bool:
    """Whether to use these weights rather than an ω of the state and action `[N]`, which is the more precise.

    They need no model of the states, and are worth a little more variance. In a trial of a few stages they are worth
    more, since the history is then the state and the two differ only by the other's error. No reward plays a part.
    """
    own = weights(task)
    if not (is_exact(task) and own.reach_the_end):
        return False
    longest = task.log.episode_lengths.max()
    if longest == 1 or not own.are_enough:
        return bool(longest == 1)
    return bool(longest <= _FEW_STEPS or np.mean(own.density_ratios**2) <= _AFFORDABLE * np.mean(marginal() ** 2))
