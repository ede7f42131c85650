"""What a network of the dynamics takes and predicts, and its loss.

Its outputs are the reward, the log odds that the episode goes on, the mean and the log spread of each quantity, and
the logits of each factor. The reward and the means are what a linear regression leaves, in units of its error.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from acme_ext.data import Dataset
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.model.states import States

_LEAST_SPREAD = 0.01
_LAST_STEPS, _THEIR_SHARE = 3, 0.3
_HEAVIEST_END = 6


class Heads(NamedTuple):
    """The parts of a network's output: `[B]`, `[B]`, `[B, Q]`, `[B, Q]`, and `[B, K]` for each factor."""

    reward: np.ndarray
    survival: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    logits: list[np.ndarray]


class Outcomes:
    """A log as a regression.

    Attributes:
      states: The form of its observations.
      columns: Standardises those.
      inputs: Each row's state and action `[N, I]`.
      emphasis: How much each input counts in deciding which rows are alike `[I]`. A discrete action counts most.
      targets: Each row's reward and next quantities, as the network predicts them `[N, 1 + Q]`.
      weights: How much each of those counts `[N, 1 + Q]`. What is blank, or follows the end, does not.
      repeats: How often each row is drawn `[N]`: more often just before a rare end, whose edge would else be blurred.
      bias: The output that does best without looking at the input.
      mean_outputs: Which of the outputs predict `targets`.
    """

    def __init__(self, log: Dataset) -> None:
        self.states, self._num_actions = States(log), log.num_actions
        now = self.states.flat(log.observations)
        self.columns, self._controls = Columns(now), None if log.num_actions else Columns(log.actions)
        self.inputs = chunks.apply(lambda pair: self.encode(*pair), (now, log.actions))
        self.emphasis = np.ones(self.inputs.shape[1], np.float32)
        self.emphasis[self.inputs.shape[1] - (log.num_actions or 0) :] = 3
        self.longest_carry = max(1.0, float(log.discounts.max()))  # A short step is discounted by less than γ.
        self._survival = (log.discounts / self.longest_carry).astype(np.float32)

        values = np.column_stack([log.rewards, self.states.flat(log.next_observations)[:, self.states.quantities]])
        self.weights = np.isfinite(values) * self._survival[:, None]
        self.weights[:, 0] = 1
        self._linear, residuals = _regress(self.inputs, np.where(self.weights > 0, values, 0), self.weights)
        self._scale = np.sqrt(np.sum(self.weights * residuals**2, 0) / np.maximum(1e-9, self.weights.sum(0)))
        self.targets = (residuals * (self.weights > 0) / np.where(self._scale > 0, self._scale, 1)).astype(np.float32)

        self._is_sure = bool(np.ptp(self._survival) == 0)
        self._end_weight = 1 / max(2 * np.std(log.discounts == 0), 1 / _HEAVIEST_END)  # In units of its spread too.
        left = log.episode_lengths[log.episode_indices] - log.steps
        is_late = (left <= _LAST_STEPS) & (log.discounts[log.last_rows] == 0)[log.episode_indices]
        self.repeats = np.where(is_late, max(1, int(_THEIR_SHARE * len(left) / max(1, is_late.sum()))), 1)
        odds = special.logit((self._survival.sum() + 0.01) / (len(now) + 0.02))
        logits = [np.log(np.bincount(factor.labels, self._survival) + 0.01) for factor in self.states.factors]
        count = len(self.states.quantities)
        self.bias = np.concatenate([[0, odds], np.zeros(2 * count), *(each - each.mean() for each in logits)])
        self.mean_outputs = np.append(0, 2 + np.arange(count))
        self._edges = np.cumsum([2, count, count, *map(len, logits)])

    def encode(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns the network's inputs."""
        if self._controls is None:
            return np.hstack(
                [self.columns(states), actions[:, None] == np.arange(self._num_actions or 0)], dtype=np.float32
            )
        return np.hstack([self.columns(states), self._controls(actions)])

    def heads(self, outputs: np.ndarray) -> Heads:
        """Splits the network's outputs."""
        mean, log_spread, *logits = (outputs[:, start:stop] for start, stop in itertools.pairwise(self._edges))
        survival = np.full(len(outputs), self._survival[0]) if self._is_sure else special.expit(outputs[:, 1])
        return Heads(outputs[:, 0], survival, mean, _LEAST_SPREAD + np.exp(log_spread.clip(-20, 5)), logits)

    def decode(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Takes rewards and quantities `[B, 1 + Q]` to the log's units."""
        return inputs @ self._linear[:-1] + self._linear[-1] + self._scale * targets

    def loss(self, outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Is the negative log likelihood. The reward's is a plain square, since only its mean matters."""
        heads, targets, survival = self.heads(outputs), self.targets[rows], self._survival[rows]
        weights, miss = self.weights[rows, 1:], heads.reward - targets[:, 0]
        errors = (heads.mean - targets[:, 1:]) / heads.spread
        losses = miss**2 + np.sum(weights * (errors**2 / 2 + np.log(heads.spread)), 1)
        losses -= special.xlogy(survival, heads.survival + 1e-7) + special.xlogy(
            1 - survival, 1 + 1e-7 - heads.survival
        )
        stretch = (1 - errors**2).clip(-30, 1) * (1 - _LEAST_SPREAD / heads.spread)
        # Each quantity's gradient is scaled by its spread, so that the easy ones do not starve the rest (β-NLL).
        gradients = [
            2 * miss[:, None],
            self._end_weight * (heads.survival - survival)[:, None],
            weights * errors,
            weights * stretch * heads.spread,
        ]
        for factor, logits in zip(self.states.factors, heads.logits, strict=True):
            chances, seen = special.softmax(logits, axis=1), (np.arange(len(rows)), factor.labels[rows])
            losses -= survival * np.log(chances[seen] + 1e-12)
            chances[seen] -= 1
            gradients.append(survival[:, None] * chances)
        return losses, np.hstack(gradients)


def _regress(inputs: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coefficients `[I + 1, O]` and the residuals of least squares. Each column has its own weights."""
    design, grams, found = np.column_stack([inputs, np.ones(len(inputs), np.float32)]), {}, []
    for column, weight in zip(values.T, weights.T, strict=True):
        if (key := hash(weight.tobytes())) not in grams:
            gram = sum((part.T * each.astype(float)) @ part for part, each in chunks.split((design, weight)))
            grams[key] = np.linalg.pinv(gram, 1e-9, hermitian=True)
        found.append(grams[key] @ sum((each * y) @ part for part, each, y in chunks.split((design, weight, column))))
    coefficients = np.transpose(found)
    return coefficients, values - chunks.apply(lambda part: part @ coefficients, design)
