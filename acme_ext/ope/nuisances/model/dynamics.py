"""Fits a model of the log's rewards, ends and next states, as large as its held-out loss calls for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.networks import create_variables
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model import training
from acme_ext.ope.nuisances.model.ensemble import MEMBERS, Ensemble, Heads, held_out_loss
from acme_ext.ope.nuisances.model.noise import Covariance, Noise
from acme_ext.ope.nuisances.model.outcomes import Outcomes
from acme_ext.ope.nuisances.model.simulator import ALL, Simulator, Step, mixed
from acme_ext.ope.task import EvaluationTask
from acme_ext.replay import InMemoryBatches


class Size(NamedTuple):
    """How large the members are, and how long and how fast they learn."""

    width: int
    depth: int
    steps: int
    batch_size: int
    rate: float


# Each takes several times the arithmetic of the last. At equal cost, deep and narrow had the least held-out loss.
_SIZES = (
    Size(64, 2, 400, 256, 1e-2),
    Size(64, 3, 900, 256, 1e-2),
    Size(80, 4, 2000, 512, 1e-2),
    Size(96, 6, 10_000, 512, 8e-3),
)
_WORTHWHILE = np.log(2) / 2  # The nats that a row gains if the squared error of one quantity is halved.
_MOST_PASSES = 80  # Over the log.
_MOST_WATCHED = 12_000
_MOST_IN_POOL = 30_000
_ROWS_AT_ONCE = 1024  # oneDNN keeps buffers in proportion, for each op and thread.
_DRAWS = 6  # Their own luck then adds a sixth to the variance of a residual.


class Dynamics:
    """The model of one log, which serves every policy and horizon.

    Attributes:
      outcomes: What it takes and predicts.
      size: That of its members.
      simulator: Makes a step.
      following: The flat state after each row of the log, or 0 after an end `[N, D]`.
    """

    def __init__(self, task: EvaluationTask) -> None:
        self._task = task
        self.outcomes = Outcomes(task.log)
        following = self.outcomes.states.flat(task.log.next_observations)
        self.following = np.where(task.log.discounts[:, None] > 0, following, 0)
        self._folds = task.folds(MEMBERS)
        self._rng = np.random.default_rng(task.options.seed)
        self._watched = np.sort(self._rng.permutation(len(self._folds))[:_MOST_WATCHED])
        self.size, self._ensemble = self._grow()
        self._shrink()
        self.simulator = Simulator(self.outcomes, self._ensemble, self._fit_noise())
        create_variables(self.simulator, [task.log.observation_spec, task.log.action_spec])
        self.simulator.schema = task.log.schema
        self._step = _compiled(self.simulator.step)
        self._hidden = _compiled(lambda inputs: self._ensemble.network.hidden(inputs, members=1)[0])

    def step(self, states: np.ndarray, actions: np.ndarray, members: np.ndarray, uniforms: np.ndarray) -> Step:
        """Is `Simulator.step` for any number of rows."""
        return self._step(states, actions, members, uniforms)

    def draw(self, states: np.ndarray, actions: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> Step:
        """Likewise, with fresh luck."""
        return self.step(states, actions, members, rng.random((len(states), self.simulator.num_uniforms)))

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """Returns the last hidden layer of one member, and a constant."""
        return np.column_stack([self._hidden(inputs), np.ones(len(inputs), np.float32)])

    def drawn_by(self, member: int) -> Step:
        """Returns one member's draw of what follows each row of the log."""
        log = self._task.log
        rng = np.random.default_rng([self._task.options.seed, member])
        members = np.full(log.num_transitions, member)
        return self.draw(self.outcomes.states.flat(log.observations), log.actions, members, rng)

    @functools.cached_property
    def cross_fitted(self) -> Step:
        """What follows each row by the member that has not seen it, with several draws of the standardised state."""
        log = self._task.log
        rng = np.random.default_rng(self._task.options.seed)
        several_draws = _compiled(self.simulator.several_draws)

        def draw(rows: np.ndarray) -> Step:
            states = self.outcomes.states.flat(chunks.take(log.observations, rows))
            uniforms = rng.random((len(rows), _DRAWS, self.simulator.num_uniforms))
            found = several_draws(states, log.actions[rows], self._folds[rows], uniforms)
            return found._replace(states=[self.outcomes.columns(each) for each in found.states])

        return chunks.apply(draw, np.arange(log.num_transitions))

    def _grow(self) -> tuple[Size, Ensemble]:
        """Tries ever larger members, while the last beat those before and were still learning when they stopped."""
        seen = self._folds != np.arange(MEMBERS)[:, None]
        seen |= ~seen.any(1, keepdims=True)  # A log of one unit is fitted to itself.
        tried: list[tuple[float, Size, Ensemble]] = []
        for size in _affordable(len(self._folds)):
            ensemble = Ensemble(self.outcomes, [size.width] * size.depth, self._rng)
            losses = training.train(
                self._task,
                f"dynamics_{size.depth}x{size.width}",
                ensemble,
                training.MemberBatches(self.outcomes.transitions, seen * self.outcomes.repeats, size.batch_size),
                steps=size.steps,
                rate=size.rate,
                held_out_loss=functools.partial(self._held_out_loss, ensemble),
            )
            to_beat = min([*losses[: len(losses) // 2 + 1], *(loss for loss, *_ in tried)])
            tried.append((losses.min(), size, ensemble))
            if to_beat - losses.min() < _WORTHWHILE:
                break
        return min(tried, key=lambda each: each[0])[1:]

    def _held_out_loss(self, ensemble: Ensemble) -> float:
        rows = self._watched
        return held_out_loss(self._predict(ensemble, rows, self._folds[rows]), self.outcomes, rows)

    def _predict(self, ensemble: Ensemble, rows: np.ndarray, members: np.ndarray) -> Heads:
        def predict(part: tuple[np.ndarray, np.ndarray]) -> Heads:
            return tree.map_structure(np.asarray, mixed(ensemble(tf.constant(part[0])), part[1]))

        return chunks.apply(predict, (self.outcomes.inputs[rows], members), _ROWS_AT_ONCE)

    def _shrink(self) -> None:
        """Where the linear regression was enough, what the networks add is noise, as held-out rows show.

        Rows count by their precision. Otherwise a few wild ones would spoil the many that are predicted well.
        """
        outcomes = self.outcomes
        heads = self._predict(self._ensemble, np.arange(len(self._folds)), self._folds)
        weights = outcomes.weights / np.pad(heads.spreads, [(0, 0), (1, 0)], constant_values=1) ** 2
        products = np.sum(weights * heads.means * outcomes.targets, 0)
        squares = np.sum(weights * heads.means**2, 0)
        # The mean of the members is less noisy than one of them, and so needs less shrinking.
        self._ensemble.shrink(np.clip(1.2 * products / np.maximum(squares, 1e-30), 0, 1))

    def _fit_noise(self) -> Noise | None:
        """Fits it to what the mean of the members leaves."""
        outcomes = self.outcomes
        rng = self._rng
        if not (rows := np.flatnonzero(outcomes.weights[:, 1:].any(1))).size:
            return None
        rows = rng.permutation(rows)
        inputs = outcomes.inputs[rows]
        heads = self._predict(self._ensemble, rows, np.full(len(rows), ALL))
        residuals = (outcomes.targets[rows] - heads.means)[:, 1:] / heads.spreads
        for column, is_known in zip(residuals.T, outcomes.weights[rows, 1:].T > 0, strict=True):
            column[~is_known] = rng.choice(column[is_known] if is_known.any() else [0], np.sum(~is_known))
        covariance = Covariance(inputs, residuals, self.size.width, rng)
        held_out = min(_MOST_WATCHED, len(rows) // 10)
        if residuals.shape[1] > 1 and held_out:
            pairs = types.Transition(inputs, (), *np.zeros((2, len(rows)), np.float32), residuals)
            watched = tree.map_structure(tf.constant, chunks.take(pairs, slice(held_out)))
            training.train(
                self._task,
                "noise",
                covariance,
                InMemoryBatches(chunks.take(pairs, slice(held_out, None)), self.size.batch_size),
                steps=self.size.steps // 5,
                rate=self.size.rate,
                held_out_loss=lambda: float(covariance.loss(watched)),
            )
        return Noise(outcomes, covariance, inputs[:_MOST_IN_POOL], residuals[:_MOST_IN_POOL], rng)


def fitted(task: EvaluationTask) -> Dynamics:
    """Returns the model of the task's log."""
    owner = task.origin if task.origin and task.origin.log is task.log else task
    return owner.log_cache.get(Dynamics, lambda: Dynamics(task))


def _affordable(rows: int) -> Iterator[Size]:
    """Yields the sizes, cut short where the log is small, until one would see no more than twice what the last did."""
    yield (last := _SIZES[0])
    for size in _SIZES[1:]:
        steps = min(size.steps, _MOST_PASSES * rows // size.batch_size)
        if steps * size.batch_size <= 2 * last.steps * last.batch_size:
            return
        yield (last := size._replace(steps=steps))


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function of arrays, which is traced once for each kind of them, whatever their number of rows."""
    graph = tf.function(function, autograph=False)
    traces = {}

    def run(arrays: tuple[np.ndarray, ...]) -> Any:
        specs = tuple(tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in arrays)
        if specs not in traces:
            traces[specs] = graph.get_concrete_function(*specs)
        return tree.map_structure(np.asarray, traces[specs](*map(tf.constant, arrays)))

    return lambda *arrays: chunks.apply(functools.partial(chunks.padded, run), arrays, _ROWS_AT_ONCE)
