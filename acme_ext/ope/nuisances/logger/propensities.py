"""How likely the logger was to take each action: what the log claims, what a model finds, and whether they agree."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from acme_ext.data import Dataset
from acme_ext.ope.cache import of_the_rows, per_log, per_policy
from acme_ext.ope.nuisances.logger.classifier import Classifier
from acme_ext.ope.nuisances.logger.models import logging_policy
from acme_ext.ope.target import Target
from acme_ext.ope.task import EvaluationTask

_CERTAIN = 1 - 1e-4
_MOST_KERNEL_WEIGHT = 20.0


@dataclasses.dataclass(frozen=True, eq=False)
class Propensities:
    """The logging policy in each logged state.

    Attributes:
      log: The log.
      fitted: The model's probabilities `[N, A]`, or the mean and deviation of its Gaussian `[N, 2, K]`.
      weights: The sample weight of each row `[N]`.
      held_out: The rows that the model was not trained on. Only there may it accuse the log.
    """

    log: Dataset
    fitted: np.ndarray
    weights: np.ndarray
    held_out: np.ndarray | slice = dataclasses.field(default_factory=lambda: slice(None))

    @functools.cached_property
    def fault(self) -> str | None:
        """Why the log's own `action_prob` cannot be right, if that can be shown."""
        if (claimed := self.log.action_probs) is None:
            return None
        if self.log.num_actions and claimed.max() > 1 + 1e-4:
            return f"row {claimed.argmax()} has a probability of {claimed.max():.4g}"
        if self._exceeds(np.log(self._likelihoods / claimed), 0.02):
            return "a model of the logged actions predicts them better than those probabilities do"
        if self._mean_ratio is None or (self._mean_ratio < 1 and self._has_several_loggers(claimed)):
            return None
        return f"importance ratios made with them average {self._mean_ratio:.2f}, not 1"

    @functools.cached_property
    def are_logged(self) -> bool:
        """Whether the log's own probabilities serve. Otherwise the model's do.

        They do not where several loggers shared the states and one never took what another did. Each probability is
        then true, but only their mixture has support.
        """
        if (claimed := self.log.action_probs) is None or self.fault is not None or self._mean_ratio is not None:
            return False
        is_certain = (claimed > _CERTAIN) & bool(self.log.num_actions)
        return bool(is_certain.all() or not is_certain.any() or self._likelihoods[is_certain].mean() > 0.9)

    @property
    def is_certain(self) -> np.ndarray:
        """Whether the log says that each row's action was the only possible one `[N]`."""
        return (self.of_actions > _CERTAIN) & self.are_logged

    @property
    def of_actions(self) -> np.ndarray:
        """The probability or density of each logged action `[N]`."""
        return self.log.action_probs if self.log.action_probs is not None and self.are_logged else self._likelihoods

    @property
    def deconfounding_weights(self) -> np.ndarray:
        """Weights `[N]` under which the actions depend on the features alone, whatever else the logger saw."""
        return np.minimum(self._likelihoods / self.of_actions, _MOST_KERNEL_WEIGHT)

    def ratios(self, target: Target) -> np.ndarray:
        """Returns the target's probability of each logged action over the logger's `[N]`.

        A continuous target may have no density, so it is blurred by a kernel that narrows as the log grows.
        """
        log = self.log
        if target.is_logged:
            return np.ones(log.num_transitions)
        if log.num_actions:
            return target.choices[np.arange(log.num_transitions), log.actions] / self.of_actions
        width = self.fitted[:, 1:] * log.num_episodes ** (-1 / (4 + log.actions.shape[1]))
        return _gaussian(log.actions[:, None], target.choices, width).mean(1) / self.of_actions

    def kernel_weights(self, target: Target) -> np.ndarray:
        """Returns a tame version of `ratios`, to steer a fit toward what matters to the target. It adds no bias.

        It is capped, and its kernel is about as wide as the logger's noise.
        """
        if target.is_logged:
            return np.ones(self.log.num_transitions)
        if self.log.num_actions:
            chances = target.choices[np.arange(len(self.fitted)), self.log.actions]
            return np.minimum(chances / self._likelihoods, _MOST_KERNEL_WEIGHT)
        mean, noise = self.fitted[:, :1], self.fitted[:, 1:]
        width2 = self.log.actions.shape[1] * noise**2
        kernel = -((self.log.actions[:, None] - target.choices) ** 2) / (2 * width2)
        expected = -((mean - target.choices) ** 2) / (2 * (width2 + noise**2)) - np.log1p(noise**2 / width2) / 2
        weights = np.exp(np.minimum((kernel - expected).sum(2), 20), dtype=float).mean(1)
        return np.minimum(weights, _MOST_KERNEL_WEIGHT)

    @functools.cached_property
    def _likelihoods(self) -> np.ndarray:
        """The model's probability or density of each logged action.

        No ratio to the action's overall share exceeds √N, which is the truncation of Ionides (2008).
        """
        log = self.log
        if not log.num_actions:
            return np.maximum(_gaussian(log.actions, self.fitted[:, 0], self.fitted[:, 1]), 1e-100)
        least = np.bincount(log.actions)[log.actions] / log.num_transitions**1.5
        return np.maximum(self.fitted[np.arange(log.num_transitions), log.actions], least, dtype=float)

    @functools.cached_property
    def _mean_ratio(self) -> float | None:
        """That of a policy that keeps to the logged actions, if it is surely not 1, as it should be."""
        if (claimed := self.log.action_probs) is None or not self.log.num_actions:
            return None
        plausible = self.fitted >= np.minimum(0.05, 0.5 * self.fitted.max(1, keepdims=True))
        for policy in (plausible, plausible * self.fitted):
            chances = policy[np.arange(len(claimed)), self.log.actions] / policy.sum(1)
            # Where the logger has one action, any doubt of the model's is its own fault.
            ratios = np.where(claimed > _CERTAIN, 1, chances / claimed)
            if self._exceeds(ratios - 1, 0.05) or self._exceeds(1 - ratios, 0.05):
                return float(np.average(ratios, weights=self.weights))
        return None

    def _has_several_loggers(self, claimed: np.ndarray) -> bool:
        """Then one may never take what another does, and ratios fall short though each probability is true.

        The probabilities must predict the actions better than the observations do, and 1/p, whose mean is the number
        of actions that the logger chose among, must allow for two.
        """
        knows_more = self._exceeds(np.log(claimed / self._likelihoods), 0.02)
        varies = np.ptp(claimed) > 0 and not self._exceeds((2 - 1 / claimed) * (claimed <= _CERTAIN), 0.05)
        return bool(knows_more and varies)

    def _exceeds(self, values: np.ndarray, margin: float) -> bool:
        """Whether the mean of the held-out `values` `[N]` is above `margin` by more than chance could explain."""
        terms = (self.weights * (values - margin))[self.held_out]
        return bool(len(terms) and terms.mean() > 4 * terms.std() / np.sqrt(len(terms)) + 10 / len(terms))


@of_the_rows
@per_log
def fitted(task: EvaluationTask) -> Propensities:
    """Returns the model of the logger on each row, beside what the log claims."""
    log = task.log
    model = logging_policy(task)
    if isinstance(model, Classifier):
        chances = model.cross_fitted if model.log is log else model.probabilities(log.observations)
        return Propensities(log, chances, task.units.weights)
    found = np.stack(model.gaussian(log.observations), 1)
    return Propensities(log, found, task.units.weights, model.held_out if model.log is log else slice(None))


@of_the_rows
@per_policy
def importance_ratios(task: EvaluationTask) -> np.ndarray:
    """Returns the policy's probability of each logged action over the logger's `[N]`."""
    return fitted(task).ratios(task.target)


@of_the_rows
@per_policy
def kernel_weights(task: EvaluationTask) -> np.ndarray:
    """Returns a tame version of the ratios `[N]`, by which a fit can favour the rows that matter to the policy."""
    return fitted(task).kernel_weights(task.target)


def mix(base: np.ndarray, focus: np.ndarray, share: float, mean: float | None = None) -> np.ndarray:
    """Returns weights of mean 1, of which `share` follows `focus`. `base` has mean 1, and keeps every row in play."""
    mean = focus.mean() if mean is None else mean
    return (1 - share) * base + share * focus / mean if mean > 0 else base


def _gaussian(sample: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.exp(np.sum(-(((sample - mean) / deviation) ** 2) / 2 - np.log(deviation * np.sqrt(2 * np.pi)), -1, float))
