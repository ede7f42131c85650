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
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.neural import last_layer
from acme_ext.ope.nuisances.neural.rows import Rows, rows_of
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.target import expected
from acme_ext.ope.task import EvaluationTask

_ROWS_FOR_A_ROUGH_SOLVE = 16_384
_NUMBERS_WORTH_KEEPING = 25_000_000  # Fewer features than this are not computed again for a second pass.


class BellmanSystem:
    """A task as the arrays that a learner and a solver take.

    Attributes:
      task: What is asked.
      rows: The log as networks see it.
      transitions: Those rows with scaled rewards, and the target's next choices as extras.
      kernel_weights: See `Propensities.kernel_weights`. There is one for each of those rows.
      sample_weights: The log's own, for each of those rows.
      row_weights: The u of an exact solve. Weights that followed ω would depend on each row's own outcome.
    """

    def __init__(self, task: EvaluationTask, like: BellmanSystem | None = None) -> None:
        """A system on another part of a stream is scaled and weighted `like` the one that was solved."""
        self.task = task
        self.rows: Rows = rows_of(task) if like is None else Rows.of(task, like.rows)
        data = self.rows.data
        target = task.target
        first = task.log.first_rows
        last = task.log.last_rows
        self.transitions = types.Transition(
            data.observations,
            data.actions,
            self.rows.rewards.astype(np.float32),
            data.discounts,
            data.next_observations,
            {"next_action": self.rows.repeat(target.next_choices)},
        )
        self.kernel_weights = self.rows.repeat(kernel_weights(task))
        self._mean_kernel_weight: float = self.kernel_weights.mean() if like is None else like._mean_kernel_weight
        self.sample_weights = self.rows.repeat(task.units.weights)
        self.row_weights = self.sample_weights * mix(
            np.ones_like(self.kernel_weights), self.kernel_weights, 0.9, self._mean_kernel_weight
        )
        self.starts = chunks.take(data.observations, first), target.choices[first]
        self.finals = chunks.take(data.next_observations, last), target.next_choices[last]

    def on_log(self, starts: np.ndarray, finals: np.ndarray, ratios: np.ndarray, residuals: np.ndarray) -> QOnLog:
        """Takes a solution from the networks' rows and units to the log's."""
        rows = self.rows
        log = self.task.log
        residuals = residuals * self.rows.scale
        return QOnLog(
            start_values=rows.offset + rows.scale * starts,
            final_values=rows.offset + rows.scale * finals,
            residuals=residuals[: log.num_transitions],
            density_ratios=rows.fold(ratios),
            errors=rows.fold(ratios * residuals),
            start_weights=self.task.units.start_weights,
            outflow=float(np.mean(ratios * (1 - rows.discount * rows.data.discounts))),
        )


class Solver:
    """Solves a system's last layer by LSTD, for whatever a feature network has become."""

    def __init__(self, system: BellmanSystem, features: StateActionFeatures) -> None:
        self._system = system
        self._network = tf.function(features, autograph=False)
        self._graphs: dict[np.dtype, Callable[..., tf.Tensor]] = {}

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, QOnLog]:
        """Solves on every row, with just enough regularisation to stay finite. Returns w, α and what follows."""
        design = self._replayable(len(prior))
        weight, alpha = self._solve(design(), prior)
        return weight, alpha, self._on_log(self._system, weight, alpha, design())

    def without_negative_ratios(self, prior: np.ndarray, alpha: np.ndarray, rounds: int) -> QOnLog:
        """Solves again and again, each time without the rows whose ω was negative."""
        design = self._replayable(len(prior))

        def positive(alpha: np.ndarray) -> Iterator[last_layer.Design]:
            return ((phi, x, r, u * (phi @ alpha > 0)) for phi, x, r, u in design())

        for _ in range(rounds):
            before = alpha
            (weight, alpha) = self._solve(positive(alpha), prior)
        return self._on_log(self._system, weight, alpha, positive(before))

    def apply(self, system: BellmanSystem, weight: np.ndarray, alpha: np.ndarray) -> QOnLog:
        """Returns what w and α give on another part of the stream."""
        return self._on_log(system, weight, alpha, self._design(system.transitions, system.row_weights))

    def rough(
        self, prior: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Solves on a sample, damped enough for training to go on from it. Returns w, ω and the residuals' spread."""
        transitions = self._system.transitions
        count = len(row_weights)
        horizon = self._system.task.effective_horizon
        if count > _ROWS_FOR_A_ROUGH_SOLVE:
            rows = rng.choice(count, _ROWS_FOR_A_ROUGH_SOLVE, p=row_weights / row_weights.sum())
            parts = list(self._design(chunks.take(transitions, rows), np.ones(len(rows))))
        else:
            parts = list(self._design(transitions, row_weights))
        moments = last_layer.Moments.sum(parts)
        weight, alpha = last_layer.solve(moments, self._mean_start(), prior, 0.2 / horizon, 3e-3 / horizon)
        squares = sum(u @ np.square(r - x @ weight) for _, x, r, u in parts)
        shape = [self._features(*pair) @ alpha.astype(np.float32) for pair in chunks.split(transitions[:2])]
        return weight, np.concatenate(shape) * row_weights, math.sqrt(squares / min(count, _ROWS_FOR_A_ROUGH_SOLVE))

    @property
    def _regularisation(self) -> tuple[float, float]:
        """The damping and the penalty of an exact solve."""
        task = self._system.task
        return 0.03 / task.effective_horizon, 0.1 / task.effective_horizon / max(1000, task.log.num_transitions)

    def _solve(self, design: Iterable[last_layer.Design], prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return last_layer.solve(last_layer.Moments.sum(design), self._mean_start(), prior, *self._regularisation)

    def _replayable(self, width: int) -> Callable[[], Iterable[last_layer.Design]]:
        design = functools.partial(self._design, self._system.transitions, self._system.row_weights)
        return list(design()).copy if len(self._system.row_weights) * width < _NUMBERS_WORTH_KEEPING else design

    def _design(self, transitions: types.Transition, row_weights: np.ndarray) -> Iterator[last_layer.Design]:
        for part, weights in chunks.split((transitions, row_weights)):
            features = self._features(part.observation, part.action)
            following = self._expected(part.next_observation, part.extras["next_action"])
            yield (
                features,
                features - self._system.task.discount * part.discount[:, None] * following,
                part.reward,
                weights,
            )

    def _on_log(
        self, system: BellmanSystem, weight: np.ndarray, alpha: np.ndarray, design: Iterable[last_layer.Design]
    ) -> QOnLog:
        ratios, residuals = np.hstack([[u * (phi @ alpha), r - x @ weight] for phi, x, r, u in design])
        return system.on_log(
            self._values(system.starts, weight), self._values(system.finals, weight), ratios, residuals
        )

    def _features(self, observations: Any, actions: np.ndarray) -> np.ndarray:
        """Runs a graph that is traced once for actions and once for probabilities, whatever the number of rows."""
        if actions.dtype not in self._graphs:
            specs = tree.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), (observations, actions))
            self._graphs[actions.dtype] = self._network.get_concrete_function(*specs)
        graph = self._graphs[actions.dtype]
        return chunks.apply(lambda pair: graph(*tree.map_structure(tf.constant, pair)).numpy(), (observations, actions))

    def _mean_start(self) -> np.ndarray:
        parts = chunks.split((self._system.starts, self._system.task.units.start_weights))
        sums = [weights @ self._expected(*part) for part, weights in parts]
        return np.sum(sums, axis=0) / self._system.task.log.num_episodes

    def _values(self, states: tuple[Any, np.ndarray], weight: np.ndarray) -> np.ndarray:
        return np.concatenate([self._expected(*part) @ weight for part in chunks.split(states)])

    def _expected(self, observations: Any, choices: np.ndarray) -> np.ndarray:
        return expected(self._features, observations, choices)


class OwnWeights(Solver):
    """Leaves w as its learner left it. LSTD's ω for the same features then shows how far that is from a solution."""

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, QOnLog]:
        design = self._replayable(len(prior))
        alpha = self._solve(design(), prior)[1]
        return prior, alpha, self._on_log(self._system, prior, alpha, design())
