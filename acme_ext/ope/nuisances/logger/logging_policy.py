"""A model of the policy that wrote the log."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import Columns, Ramps
from acme_ext.ope.nuisances.perceptron import Perceptron

if TYPE_CHECKING:
    from acme_ext.ope.task import EvaluationTask

_LEAST_NOISE = 0.03  # As a share of the actions' spread. A deterministic logger would have an infinite density.
_MOST_ROWS = 200_000
_MOST_RAMPS = 64


class LoggingPolicy:
    """A classifier of discrete actions, or a diagonal Gaussian over continuous ones, fitted by maximum likelihood.

    It starts from the actions' overall distribution, and keeps only what predicts held-out rows better than that.

    Attributes:
      log: The log that it was fitted to.
      held_out: The rows of that log that it was not trained on.
    """

    def __init__(self, log: Dataset, seed: int = 0, cache: Path | None = None) -> None:
        self.log, rng = log, np.random.default_rng(seed)
        rows = np.sort(rng.permutation(log.num_transitions)[:_MOST_ROWS])
        self._columns, self._has_mask = Columns(log.observations, log.schema), bool(log.schema.legal_columns)
        curved = self._columns.curved
        self._ramps = Ramps(self._columns.sample, curved, min(8, _MOST_RAMPS // max(1, len(curved))))
        inputs, actions = chunks.apply(self._inputs, log.observations)[rows], log.actions[rows]
        held_out = rng.permutation(len(rows)) % 5 == 4
        self.held_out = np.setdiff1d(np.arange(log.num_transitions), rows[~held_out])
        self._box = None if log.num_actions else (actions.min(0), actions.max(0))
        if log.num_actions:
            bias = np.log(np.bincount(actions[~held_out], minlength=log.num_actions) + 0.01)
            legal = log.observations[LEGAL][rows] if self._has_mask else None
            loss = functools.partial(_cross_entropy, actions, legal)
        else:
            self._centre, self._spread = actions.mean(0), actions.std(0) + 1e-6
            bias = np.zeros(2 * actions.shape[1])
            loss = functools.partial(_gaussian_loss, (actions - self._centre) / self._spread)
        size = 1 if log.num_actions else int(np.clip(actions.shape[1], 1, 3))  # Several controls take more to learn.
        self._network = Perceptron([inputs.shape[1], 48 * size, 48 * size], bias - bias.mean(), rng)
        if len(rows) >= 10:
            steps = size * int(np.clip(len(rows) // 100, 10, 400))
            self._network.fit(inputs, loss, rng, steps=steps, rate=7e-3 / size, held_out=held_out, cache=cache)

    def probabilities(self, observations: Nest) -> np.ndarray:
        """Returns the chance of each discrete action `[N, A]`."""

        def run(part: Nest) -> np.ndarray:
            return _softmax(self._network(self._inputs(part)), part[LEGAL] if self._has_mask else None)

        return chunks.apply(run, observations)

    def gaussian(self, observations: Nest) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation of continuous actions, each `[N, K]`."""
        mean, noise = _mean_and_noise(chunks.apply(lambda part: self._network(self._inputs(part)), observations))
        return self._centre + self._spread * mean, self._spread * noise

    def choices(self, observations: Nest, rng: np.random.Generator) -> np.ndarray:
        """Returns probabilities `[N, A]`, or one draw `[N, 1, K]`."""
        if self._box is None:
            return self.probabilities(observations)
        return rng.normal(*self.gaussian(observations)).clip(*self._box).astype(np.float32)[:, None]

    def _inputs(self, observations: Nest) -> np.ndarray:
        columns = self._columns(observations)
        return np.hstack([columns.clip(-8, 8), self._ramps(columns)])


def fitted(task: EvaluationTask) -> LoggingPolicy:
    """Returns the model of the task's log, which is fitted once."""
    task = task.origin or task
    return task.log_cache.get(LoggingPolicy, lambda: LoggingPolicy(task.log, task.options.seed, task.options.cache))


def share(task: EvaluationTask, other: EvaluationTask) -> None:
    """Lets a task on another part of the same log use this one's model."""
    other.log_cache.get(LoggingPolicy, lambda: fitted(task))


def _softmax(logits: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    return special.softmax(logits if legal is None else np.where(legal > 0, logits, -1e9), axis=1)


def _cross_entropy(
    actions: np.ndarray, legal: np.ndarray | None, logits: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    chances, taken = _softmax(logits, None if legal is None else legal[rows]), (np.arange(len(rows)), actions[rows])
    losses = -np.log(chances[taken] + 1e-12)
    chances[taken] -= 1
    return losses, chances


def _mean_and_noise(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, log_noise = np.split(outputs, 2, axis=1)
    return mean, _LEAST_NOISE + np.exp(np.minimum(log_noise, 5))


def _gaussian_loss(actions: np.ndarray, outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, noise = _mean_and_noise(outputs)
    errors = (mean - actions[rows]) / noise
    slopes = [errors / noise, (1 - errors**2) * (1 - _LEAST_NOISE / noise)]
    return np.sum(errors**2 / 2 + np.log(noise), axis=1), np.hstack(slopes)
