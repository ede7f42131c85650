"""A model of a logger that took continuous actions."""

from __future__ import annotations

import math

import numpy as np

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.log_task import LogTask
from acme_ext.ope.nuisances.features.columns import Columns, Ramps
from acme_ext.ope.nuisances.mlp import MLP

_LEAST_NOISE = 0.03  # As a share of the actions' spread. A deterministic logger would have an infinite density.
_MOST_ROWS = 200_000
_MOST_RAMPS = 64
_MOST_ROUNDS = 40  # The largest fit then takes about 6 s of one core. Held-out rows stop a simple logger sooner.


class Gaussian:
    """A diagonal Gaussian, whose mean and noise both depend on the state.

    One network is fitted to the actions, and a second to the squared errors of the first. The second also sees the
    mean, since the noise shrinks where actions are clipped to their bounds.

    Attributes:
      log: The log that it was fitted to.
      held_out: The rows of that log that it was not trained on.
    """

    def __init__(self, task: LogTask) -> None:
        self.log = log = task.log
        rng = np.random.default_rng(task.options.seed)
        rows = rng.permutation(log.num_transitions)[:_MOST_ROWS]
        held_out = np.arange(len(rows)) % 5 == 4
        self.held_out = np.setdiff1d(np.arange(log.num_transitions), rows[~held_out])
        self._columns = Columns(log.observations, log.schema)
        curved = self._columns.curved
        self._ramps = Ramps(self._columns.sample, curved, min(8, _MOST_RAMPS // max(1, len(curved))))
        inputs = chunks.apply(self._inputs, log.observations)[rows]
        actions = log.actions[rows]
        self._box = actions.min(0), actions.max(0)
        self._centre = actions.mean(0)
        self._spread = actions.std(0) + 1e-6
        actions = (actions - self._centre) / self._spread
        # Between the bounds, the hidden layers have about one weight for every 20 numbers among the actions.
        width = int(np.clip(math.sqrt(actions.size / 40), 32, 96))
        self._mean = MLP(inputs, actions, held_out, rng, sizes=[width] * 3, most_rounds=_MOST_ROUNDS)
        self._fit_variance(inputs, actions, held_out, rng)

    def gaussian(self, observations: Nest) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation, each `[B, K]`."""
        mean, variance = chunks.apply(self._mean_and_variance, observations)
        noise = np.maximum(np.sqrt(variance), _LEAST_NOISE)
        return self._centre + self._spread * mean, self._spread * noise

    def choices(self, observations: Nest, rng: np.random.Generator) -> np.ndarray:
        """Returns one draw `[B, 1, K]`."""
        return rng.normal(*self.gaussian(observations)).clip(*self._box).astype(np.float32)[:, None]

    def _fit_variance(
        self, inputs: np.ndarray, actions: np.ndarray, held_out: np.ndarray, rng: np.random.Generator
    ) -> None:
        mean = self._mean.predict(inputs)
        squares = np.maximum((actions - mean) ** 2, _LEAST_NOISE**2)
        # The mean fits its own rows better than new ones, so their errors are scaled up to the held-out rows' size.
        self._variance = squares[~held_out].mean(0)
        if held_out.any():
            optimism = np.maximum(squares[held_out].mean(0) / self._variance, 1)
            squares[~held_out] *= optimism
            self._variance *= optimism
        self._relative_variance = MLP(
            np.hstack([inputs, mean]),
            squares / self._variance,
            held_out,
            rng,
            sizes=(48, 48),
            most_rounds=_MOST_ROUNDS // 2,
            of_variance=True,
        )

    def _inputs(self, observations: Nest) -> np.ndarray:
        columns = self._columns(observations)
        return np.hstack([columns.clip(-8, 8), self._ramps(columns)])

    def _mean_and_variance(self, observations: Nest) -> tuple[np.ndarray, np.ndarray]:
        inputs = self._inputs(observations)
        mean = self._mean.predict(inputs)
        return mean, self._variance * self._relative_variance.predict(np.hstack([inputs, mean]))
