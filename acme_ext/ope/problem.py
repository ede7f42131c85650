"""One policy's Bellman equation on the log, and its solution for given features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.networks import StateActionFeatures
from acme_ext.ope import chunks, last_layer
from acme_ext.ope.question import Question
from acme_ext.ope.solution import Solution
from acme_ext.ope.target import Target

_ROWS_FOR_A_ROUGH_SOLVE = 16_384
_NUMBERS_WORTH_KEEPING = 25_000_000  # Fewer features than this are not computed again for the second pass.


class Problem:
    """A question and a target policy.

    Attributes:
      question: What is asked.
      transitions: The question's rows with scaled rewards, and the target's next choices as extras.
      affinity: See `Propensities.affinity`. There is one for each of those rows.
    """

    def __init__(self, question: Question, target: Target, affinity: np.ndarray) -> None:
        data, first, last = question.data, question.log.first_rows, question.log.last_rows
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
        self.finals = chunks.take(data.next_observations, last), target.next_choices[last]


class Solver:
    """Solves a problem's last layer for whatever a feature network has become."""

    def __init__(self, problem: Problem, features: StateActionFeatures) -> None:
        self._problem = problem
        self._network = tf.function(features, autograph=False)
        self._graphs: dict[np.dtype, Callable[..., tf.Tensor]] = {}

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, Solution]:
        """Solves on the whole log, with just enough regularisation to stay finite. Returns w and what follows from it.

        Rows are weighted by their actions alone. Weights that follow ω would depend on each row's own outcome.
        """
        problem, question = self._problem, self._problem.question
        row_weights = mix(np.ones_like(problem.affinity), problem.affinity, 0.9)
        kept = list(self._design()) if len(row_weights) * len(prior) < _NUMBERS_WORTH_KEEPING else None
        parts = ((*part, u) for part, u in zip(kept or self._design(), chunks.split(row_weights), strict=True))
        weight, alpha = last_layer.solve(
            last_layer.Moments.sum(parts),
            self._mean_start(),
            prior,
            damping=0.03 / question.reach,
            penalty=0.1 / question.reach / max(1000, question.log.num_transitions),
        )
        ratios, residuals = np.hstack([[phi @ alpha, r - x @ weight] for phi, x, r in kept or self._design()])
        return weight, Solution(
            start_values=self._values(problem.starts, weight),
            final_values=self._values(problem.finals, weight),
            density_ratios=ratios * row_weights,
            residuals=residuals * question.scale,
        )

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
            last_layer.Moments.sum(parts), self._mean_start(), prior, 0.2 / reach, 3e-3 / reach
        )
        noise = np.sqrt(sum(u @ np.square(r - x @ weight) for _, x, r, u in parts) / len(rows))
        pairs = chunks.split(self._problem.transitions[:2])
        shape = np.concatenate([self._features(*pair) @ alpha.astype(np.float32) for pair in pairs])
        return weight, shape * row_weights, float(noise)

    def _design(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields φ, X and r."""
        transitions, discount = self._problem.transitions, self._problem.question.discount
        for part in chunks.split(transitions if rows is None else chunks.take(transitions, rows)):
            features = self._features(part.observation, part.action)
            following = self._expected(part.next_observation, part.extras["next_action"])
            yield features, features - discount * part.discount[:, None] * following, part.reward

    def _features(self, observations: Any, actions: np.ndarray) -> np.ndarray:
        """Runs a graph that is traced once for actions and once for probabilities, whatever the number of rows."""
        if actions.dtype not in self._graphs:
            specs = tree.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), (observations, actions))
            self._graphs[actions.dtype] = self._network.get_concrete_function(*specs)
        return self._graphs[actions.dtype](*tree.map_structure(tf.constant, (observations, actions))).numpy()

    def _mean_start(self) -> np.ndarray:
        sums = [self._expected(*part).sum(0, np.float64) for part in chunks.split(self._problem.starts)]
        return np.sum(sums, axis=0) / self._problem.question.log.num_episodes

    def _values(self, states: tuple[Any, np.ndarray], weight: np.ndarray) -> np.ndarray:
        scaled = np.concatenate([self._expected(*part) @ weight for part in chunks.split(states)])
        return self._problem.question.offset + self._problem.question.scale * scaled

    def _expected(self, observations: Any, choices: np.ndarray) -> np.ndarray:
        if choices.ndim == 2:
            return self._features(observations, choices)
        return np.mean([self._features(observations, sample) for sample in choices.swapaxes(0, 1)], axis=0)


def mix(base: np.ndarray, focus: np.ndarray, share: float) -> np.ndarray:
    """Returns weights of mean 1, of which `share` follows `focus`. `base` has mean 1, and keeps every row in play."""
    total = focus.mean()
    return (1 - share) * base + share * focus / total if total > 0 else base
