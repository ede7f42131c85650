"""How likely the logger was to take each action: what the log claims, what a model finds, and whether they agree."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from acme_ext.data import Dataset
from acme_ext.ope.target import Target

if TYPE_CHECKING:
    from acme_ext.ope.logging_policy import LoggingPolicy

_MAX_AFFINITY = 20.0
_RAREST_CHANCE = 2e-3
_FARTHEST_DEVIATION = 3.5


@dataclasses.dataclass(frozen=True, eq=False)
class Propensities:
    """The logging policy in each logged state.

    Attributes:
      log: The log.
      fitted: The model's probabilities `[N, A]`, or the mean and deviation of its Gaussian `[N, 2, K]`.
    """

    log: Dataset
    fitted: np.ndarray

    @classmethod
    def of(cls, log: Dataset, model: LoggingPolicy) -> Propensities:
        """Runs the model over the log."""
        states = log.observations
        return cls(log, model.probabilities(states) if log.num_actions else np.stack(model.gaussian(states), axis=1))

    @functools.cached_property
    def fault(self) -> str | None:
        """Why the log's own `action_prob` cannot be right, if that can be shown."""
        if (claimed := self.log.action_probs) is None:
            return None
        if self.log.num_actions and claimed.max() > 1 + 1e-4:
            return f"row {claimed.argmax()} has a probability of {claimed.max():.4g}"
        if _exceeds(np.log(self._likelihoods() / claimed), 0.02):
            return "a model of the logged actions predicts them better than those probabilities do"
        return self._unbalanced(claimed) if self.log.num_actions else None

    def _unbalanced(self, claimed: np.ndarray) -> str | None:
        """Under true probabilities, the ratio of any policy that keeps to the logger's actions has mean 1."""
        certain = claimed > 1 - 1e-4  # There the logger has one action, and any doubt of the model's is its own fault.
        if _exceeds(certain * (0.75 - self._likelihoods()), 0):
            return "they call actions certain that the observations do not predict"
        plausible = self.fitted >= np.minimum(0.05, 0.5 * self.fitted.max(1, keepdims=True))
        for policy in (plausible, plausible * self.fitted):
            chances = policy[np.arange(len(claimed)), self.log.actions] / policy.sum(1)
            ratios = np.where(certain, 1, chances / claimed)
            if _exceeds(ratios - 1, 0.05) or _exceeds(1 - ratios, 0.05):
                return f"importance ratios made with them average {ratios.mean():.2f}, not 1"
        return None

    def ratios(self, target: Target, trust_log: bool) -> np.ndarray:
        """Returns the target's probability of each logged action over the logger's `[N]`.

        A continuous target may have no density, so it is blurred by a kernel that narrows as the log grows.
        """
        log = self.log
        if target.is_logged:
            return np.ones(log.num_transitions)
        logger = log.action_probs if trust_log and log.action_probs is not None else self._likelihoods()
        if log.num_actions:
            return target.choices[np.arange(log.num_transitions), log.actions] / logger
        width = self.fitted[:, 1:] * log.num_episodes ** (-1 / (4 + log.actions.shape[1]))
        return _gaussian(log.actions[:, None], target.choices, width).mean(1) / logger

    def affinity(self, target: Target) -> np.ndarray:
        """Returns a tame version of `ratios`, to steer a fit toward what matters to the target. It adds no bias.

        It is capped, and its kernel is about as wide as the logger's noise.
        """
        if target.is_logged or self.log.num_actions:
            return np.minimum(self.ratios(target, trust_log=False), _MAX_AFFINITY)
        mean, noise = self.fitted[:, :1], self.fitted[:, 1:]
        width2 = self.log.actions.shape[1] * noise**2
        kernel = -((self.log.actions[:, None] - target.choices) ** 2) / (2 * width2)
        expected = -((mean - target.choices) ** 2) / (2 * (width2 + noise**2)) - np.log1p(noise**2 / width2) / 2
        return np.minimum(np.exp(np.minimum((kernel - expected).sum(2), 20), dtype=float).mean(1), _MAX_AFFINITY)

    def unsupported(self, target: Target) -> np.ndarray:
        """Returns the chance `[N]` that the target takes an action which the logger almost never takes there."""
        if target.is_logged:
            return np.zeros(self.log.num_transitions)
        if self.log.num_actions:
            rarest = max(_RAREST_CHANCE, 3 / self.log.num_transitions) * min(1, 10 / self.log.num_actions)
            return (target.choices * (self.fitted < rarest)).sum(1)
        return (abs(target.choices - self.fitted[:, :1]) > _FARTHEST_DEVIATION * self.fitted[:, 1:]).any(2).mean(1)

    def _likelihoods(self) -> np.ndarray:
        """Returns the model's probability or density of each logged action."""
        if self.log.num_actions:
            return np.maximum(self.fitted[np.arange(len(self.fitted)), self.log.actions], 1e-6, dtype=float)
        return np.maximum(_gaussian(self.log.actions, self.fitted[:, 0], self.fitted[:, 1]), 1e-100)


def _gaussian(sample: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.exp(np.sum(-(((sample - mean) / deviation) ** 2) / 2 - np.log(deviation * np.sqrt(2 * np.pi)), -1, float))


def _exceeds(values: np.ndarray, margin: float) -> bool:
    """Whether the mean is above `margin` by more than chance, or a model's fit to these very rows, could explain."""
    return bool(values.mean() > margin + 4 * values.std() / np.sqrt(len(values)) + 100 / len(values))
