"""One policy's Bellman equation on the log, and its solution for given features."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from acme import types

from acme_ext.networks import StateActionFeatures
from acme_ext.ope import chunks, last_layer
from acme_ext.ope.question import Question
from acme_ext.ope.target import Target

_ROWS_FOR_A_ROUGH_SOLVE = 16_384


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """A solved last layer. Values are in the log's units, and rows are those of `Question.data`.

    Attributes:
      weight: w `[F]`, for the question's scaled rewards.
      start_values: The value of each episode's first state `[E]`.
      density_ratios: The implied ω `[N]`, whose mean is the discounted number of steps that the target lives.
      residuals: r + γ·d·V(s') - Q(s, a) `[N]`.
      standard_error: The sampling error of `value` at these start states, from ω·residual summed by episode.
    """

    weight: np.ndarray
    start_values: np.ndarray
    density_ratios: np.ndarray
    residuals: np.ndarray
    standard_error: float

    @property
    def value(self) -> float:
        return float(self.start_values.mean())


class Problem:
    """A question and a target policy.

    Attributes:
      question: What is asked.
      transitions: The question's rows with scaled rewards, and the target's next choices as extras.
      affinity: See `Target.affinity`. There is one for each of those rows.
    """

    def __init__(self, question: Question, target: Target, affinity: np.ndarray) -> None:
        data, first = question.data, question.log.first_rows
        self.question = question
        self.transitions = types.Transition(
            data.observations,
            data.actions,
            question.rewards.astype(np.float32),
            data.discounts,
            data.next_observations,
            {"next_action": question.repeat(target.next_choices)},
        )
        self.affinity = question.repeat(affinity)
        self.starts = chunks.take(data.observations, first), target.choices[first]


class Solver:
    """Solves a problem's last layer for whatever a feature network has become."""

    def __init__(self, problem: Problem, features: StateActionFeatures) -> None:
        self._problem = problem
        self._features: Callable[..., Any] = tf.function(features, autograph=False, reduce_retracing=True)

    def exact(self, prior: np.ndarray) -> Solution:
        """Solves on the whole log, with just enough regularisation to stay finite.

        Rows are weighted by their actions alone. Weights that follow ω would depend on each row's own outcome.
        """
        question, affinity = self._problem.question, self._problem.affinity
        row_weights = mix(np.ones_like(affinity), affinity, 0.9)
        rows = len(row_weights)
        parts = ((*part, u) for part, u in zip(self._design(), chunks.split(row_weights), strict=True))
        starts = self._start_features()
        weight, alpha = last_layer.solve(
            last_layer.Moments.sum(parts),
            starts.mean(0),
            prior,
            damping=0.03 / question.reach,
            penalty=0.1 / question.reach / max(1000, question.log.num_transitions),
        )
        ratios, residuals = np.concatenate([[phi @ alpha, r - x @ weight] for phi, x, r in self._design()], axis=1)
        ratios, residuals = ratios * row_weights, residuals * question.scale
        by_episode = np.bincount(question.repeat(question.log.episode_indices), ratios * residuals) / rows
        start_values = question.offset + question.scale * (starts @ weight)
        return Solution(weight, start_values, ratios, residuals, float(np.linalg.norm(by_episode)))

    def rough(
        self, prior: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Solves on a sample, damped enough for training to go on from it. Returns w, ω and the residuals' spread."""
        count, reach = len(row_weights), self._problem.question.reach
        if count > _ROWS_FOR_A_ROUGH_SOLVE:
            rows = rng.choice(count, _ROWS_FOR_A_ROUGH_SOLVE, p=row_weights / row_weights.sum())
            weights = np.ones(len(rows))
        else:
            rows, weights = np.arange(count), row_weights
        parts = [(*part, u) for part, u in zip(self._design(rows), chunks.split(weights), strict=True)]
        weight, alpha = last_layer.solve(
            last_layer.Moments.sum(parts), self._start_features().mean(0), prior, 0.2 / reach, 3e-3 / reach
        )
        noise = np.sqrt(sum(u @ np.square(r - x @ weight) for _, x, r, u in parts) / len(rows))
        pairs = chunks.split(self._problem.transitions[:2])
        shape = np.concatenate([self._features(*pair).numpy() @ alpha.astype(np.float32) for pair in pairs])
        return weight, shape * row_weights, float(noise)

    def _design(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields φ, X and r."""
        transitions, discount = self._problem.transitions, self._problem.question.discount
        for part in chunks.split(transitions if rows is None else chunks.take(transitions, rows)):
            features = self._features(part.observation, part.action).numpy()
            following = self._expected(part.next_observation, part.extras["next_action"])
            yield features, features - discount * part.discount[:, None] * following, part.reward

    def _start_features(self) -> np.ndarray:
        return np.concatenate([self._expected(*part) for part in chunks.split(self._problem.starts)], dtype=np.float64)

    def _expected(self, observations: Any, choices: np.ndarray) -> np.ndarray:
        if choices.ndim == 2:
            return self._features(observations, choices).numpy()
        return np.mean([self._features(observations, sample) for sample in choices.swapaxes(0, 1)], axis=0)


def mix(base: np.ndarray, focus: np.ndarray, share: float) -> np.ndarray:
    """Returns weights of mean 1, of which `share` follows `focus`. `base` has mean 1, and keeps every row in play."""
    total = focus.mean()
    return (1 - share) * base + share * focus / total if total > 0 else base
