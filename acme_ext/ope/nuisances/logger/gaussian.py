"""A model of a logger that took continuous actions."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import Columns, Ramps
from acme_ext.ope.nuisances.perceptron import Perceptron

if TYPE_CHECKING:
    from acme_ext.ope.task import EvaluationTask

_LEAST_NOISE = 0.03  # As a share of the actions' spread. A deterministic logger would have an infinite density.
_MOST_ROWS = 200_000
_MOST_RAMPS = 64


class Gaussian:
    """A diagonal Gaussian, fitted by maximum likelihood for as long as that helps held-out rows.

    Attributes:
      log: The log that it was fitted to.
      held_out: The rows of that log that it was not trained on.
    """

    def __init__(self, task: EvaluationTask) -> None:
        self.log = log = task.log
        rng = np.random.default_rng(task.options.seed)
        rows = np.sort(rng.permutation(log.num_transitions)[:_MOST_ROWS])
        self._columns = Columns(log.observations, log.schema)
        curved = self._columns.curved
        self._ramps = Ramps(self._columns.sample, curved, min(8, _MOST_RAMPS // max(1, len(curved))))
        inputs, actions = chunks.apply(self._inputs, log.observations)[rows], log.actions[rows]
        held_out = rng.permutation(len(rows)) % 5 == 4
        self.held_out = np.setdiff1d(np.arange(log.num_transitions), rows[~held_out])
        self._box = actions.min(0), actions.max(0)
        self._centre, self._spread = actions.mean(0), actions.std(0) + 1e-6
        size = int(np.clip(actions.shape[1], 1, 3))  # Several controls take more to learn.
        self._network = Perceptron([inputs.shape[1], 48 * size, 48 * size], np.zeros(2 * actions.shape[1]), rng)
        if len(rows) >= 10:
            loss = functools.partial(negative_log_likelihood, (actions - self._centre) / self._spread)
            steps = size * int(np.clip(len(rows) // 100, 10, 400))
            self._network.fit(
                inputs, loss, rng, steps=steps, rate=7e-3 / size, held_out=held_out, cache=task.options.cache
            )

    def gaussian(self, observations: Nest) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation, each `[B, K]`."""
        mean, noise = _mean_and_noise(chunks.apply(lambda part: self._network(self._inputs(part)), observations))
        return self._centre + self._spread * mean, self._spread * noise

    def choices(self, observations: Nest, rng: np.random.Generator) -> np.ndarray:
        """Returns one draw `[B, 1, K]`."""
        return rng.normal(*self.gaussian(observations)).clip(*self._box).astype(np.float32)[:, None]

    def _inputs(self, observations: Nest) -> np.ndarray:
        columns = self._columns(observations)
        return np.hstack([columns.clip(-8, 8), self._ramps(columns)])


def negative_log_likelihood(
    actions: np.ndarray, outputs: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Is a `perceptron.Loss`, given the standardised actions."""
    mean, noise = _mean_and_noise(outputs)
    errors = (mean - actions[rows]) / noise
    gradients = [errors / noise, (1 - errors**2) * (1 - _LEAST_NOISE / noise)]
    return np.sum(errors**2 / 2 + np.log(noise), axis=1), np.hstack(gradients)


def _mean_and_noise(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, log_noise = np.split(outputs, 2, axis=1)
    return mean, _LEAST_NOISE + np.exp(np.minimum(log_noise, 5))
