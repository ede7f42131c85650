"""The last layer of a method that minimises a squared residual, where the others solve for a fixed point."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
from acme import types

from acme_ext.networks import StateActionFeatures
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.neural.system import BellmanSystem, Solver
from acme_ext.ope.nuisances.q.on_log import QOnLog

Draws = Callable[[types.Transition], list[types.Transition]]
"""Returns some rows M times, each with another draw of what follows."""


class LeastSquaresSolver(Solver):
    """Minimises the mean of δᵢ·δⱼ over pairs of draws, or of δ² if there is one."""

    def __init__(self, system: BellmanSystem, features: StateActionFeatures, draws: Draws) -> None:
        super().__init__(system, features)
        self._draws = draws

    def exact(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, QOnLog]:
        """The estimate's weights on the rewards are no density ratio, so ω, for the diagnostics, is still LSTD's."""
        system = self._system
        (damping, penalty) = self._regularisation
        count = len(self._system.row_weights)
        parts = list(chunks.split((system.transitions, system.row_weights)))
        curvature, gram, slope = (
            sum(each) / count for each in zip(*(self._sums(part, u, prior) for part, u in parts), strict=True)
        )
        values, vectors = np.linalg.eigh(curvature)  # Products of pairs can be negative by chance.
        normal = (vectors * abs(values)) @ vectors.T + damping**2 * gram + penalty * np.eye(len(prior))
        step, gain = np.linalg.solve(normal, np.column_stack([slope, self._mean_start()])).T
        weight = prior + step
        design = self._replayable(len(prior))
        alpha = self._solve(design(), weight)[1]
        found = self._on_log(system, weight, alpha, design())
        shares = np.concatenate([u * (self._regressors(part, u)[1].mean(0) @ gain) for part, u in parts])
        errors = system.rows.scale * system.rows.fold(
            shares * np.concatenate([r - x @ weight for _, x, r, _ in design()])
        )
        return weight, alpha, dataclasses.replace(found, errors=errors)

    def _regressors(self, part: types.Transition, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns φ `[n, F]`, and each draw's X `[M, n, F]` and r `[M, n]`."""
        phi, x, r, _ = zip(*(next(self._design(draw, weights)) for draw in self._draws(part)), strict=True)
        return phi[0], np.array(x, float), np.array(r, float)

    def _sums(self, part: types.Transition, weights: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the loss's curvature, φᵀφ, and the direction in which the loss falls from `prior`."""
        phi, x, r = self._regressors(part, weights)
        others = x if len(x) == 1 else (x.sum(0) - x) / (len(x) - 1)
        others = (weights[:, None] * others).reshape(-1, len(prior)).T / len(x)
        return others @ x.reshape(-1, len(prior)), (weights * phi.T) @ phi, others @ (r - x @ prior).ravel()
