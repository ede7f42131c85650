"""One policy's Bellman equation on the log, and its solution for given features."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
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
      row_weights: The u of an exact solve. Weights that followed ω would depend on each row's own outcome.
    """

    def __init__(self, question: Question, target: Target, affinity: np.ndarray, like: Problem | None = None) -> None:
        """A problem on another part of a stream is weighted `like` the one that was solved."""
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
        self._mean_affinity: float = self.affinity.mean() if like is None else like._mean_affinity
        self.row_weights = mix(np.ones_like(self.affinity), self.affinity, 0.9, self._mean_affinity)
        self.starts = chunks.take(data.observations, first), target.choices[first]
        self.finals = chunks.take(data.next_observations, last), target.next_choices[last]


class Solver:
    """Solves a problem's last layer for whatever a feature network has become."""

    def __init__(self, problem: Problem, features: StateActionFeatures) -> None:
        self._problem = problem
        self._network = tf.function(features, autograph=False)
        self._graphs: dict[np.dtype, Callable[..., tf.Tensor]] = {}

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, Solution]:
        """Solves on every row, with just enough regularisation to stay finite. Returns w, α and what follows."""
        problem, question = self._problem, self._problem.question
        design = functools.partial(self._design, problem.transitions, problem.row_weights)
        kept = list(design()) if len(problem.row_weights) * len(prior) < _NUMBERS_WORTH_KEEPING else None
        weight, alpha = last_layer.solve(
            last_layer.Moments.sum(kept or design()),
            self._mean_start(),
            prior,
            damping=0.03 / question.reach,
            penalty=0.1 / question.reach / max(1000, question.log.num_transitions),
        )
        return weight, alpha, self._solution(problem, weight, alpha, kept or design())

    def apply(self, problem: Problem, weight: np.ndarray, alpha: np.ndarray) -> Solution:
        """Returns what w and α give on another part of the stream."""
        return self._solution(problem, weight, alpha, self._design(problem.transitions, problem.row_weights))

    def rough(
        self, prior: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Solves on a sample, damped enough for training to go on from it. Returns w, ω and the residuals' spread."""
        transitions, count, reach = self._problem.transitions, len(row_weights), self._problem.question.reach
        if count > _ROWS_FOR_A_ROUGH_SOLVE:
            rows = rng.choice(count, _ROWS_FOR_A_ROUGH_SOLVE, p=row_weights / row_weights.sum())
            parts = list(self._design(chunks.take(transitions, rows), np.ones(len(rows))))
        else:
            parts = list(self._design(transitions, row_weights))
        weight, alpha = last_layer.solve(
            last_layer.Moments.sum(parts), self._mean_start(), prior, 0.2 / reach, 3e-3 / reach
        )
        squares = sum(u @ np.square(r - x @ weight) for _, x, r, u in parts)
        shape = [self._features(*pair) @ alpha.astype(np.float32) for pair in chunks.split(transitions[:2])]
        return weight, np.concatenate(shape) * row_weights, math.sqrt(squares / min(count, _ROWS_FOR_A_ROUGH_SOLVE))

    def _design(self, transitions: types.Transition, row_weights: np.ndarray) -> Iterator[last_layer.Design]:
        for part, weights in chunks.split((transitions, row_weights)):
            features = self._features(part.observation, part.action)
            following = self._expected(part.next_observation, part.extras["next_action"])
            carry = self._problem.question.discount * part.discount[:, None]
            yield features, features - carry * following, part.reward, weights

    def _solution(
        self, problem: Problem, weight: np.ndarray, alpha: np.ndarray, design: Iterable[last_layer.Design]
    ) -> Solution:
        ratios, residuals = np.hstack([[u * (phi @ alpha), r - x @ weight] for phi, x, r, u in design])
        return Solution(
            start_values=self._values(problem.starts, weight),
            final_values=self._values(problem.finals, weight),
            density_ratios=ratios,
            residuals=residuals * problem.question.scale,
        )

    def _features(self, observations: Any, actions: np.ndarray) -> np.ndarray:
        """Runs a graph that is traced once for actions and once for probabilities, whatever the number of rows."""
        if actions.dtype not in self._graphs:
            specs = tree.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), (observations, actions))
            self._graphs[actions.dtype] = self._network.get_concrete_function(*specs)
        graph = self._graphs[actions.dtype]
        return chunks.apply(lambda pair: graph(*tree.map_structure(tf.constant, pair)).numpy(), (observations, actions))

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


def mix(base: np.ndarray, focus: np.ndarray, share: float, mean: float | None = None) -> np.ndarray:
    """Returns weights of mean 1, of which `share` follows `focus`. `base` has mean 1, and keeps every row in play."""
    mean = focus.mean() if mean is None else mean
    return (1 - share) * base + share * focus / mean if mean > 0 else base
