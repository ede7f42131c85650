"""One linear system for each fold, and its ridge penalties.

With features φ, the matrix is A = Σ mass·φᵀφ - Σ transfer·φᵀφ'. A Q function solves A·w = b, which is LSTD (Bradtke and
Barto 1996). A density ratio solves Aᵀ·α = b, which says that what flows into each feature flows out again.

Q's penalties are chosen on the held-out folds. The ratio's are slight and fixed: a ratio that was shrunk as far as
predicts best would leave Q's own shrinkage uncorrected, and understate the variance too.
"""

from __future__ import annotations

import numpy as np

from acme_ext.ope.nuisances.linear.design import Design

_PENALTIES = np.logspace(-5, 2, 8)  # Over a feature's mean square: from well above float32's rounding to no effect.
_FOR_THE_CONSTANT = 1e-7  # It only keeps a policy that never ends finite.
_PRIOR_ROWS = 10  # From 0.3 to 30, coverage on the machine task of benchmarks/ was the same.
_SWEEPS = 2
_POWER_STEPS = 40


class System:
    """Holds sums over each fold's rows, of which those of a training set are the rest.

    Attributes:
      counts: The rows in each fold `[K]`.
      gram: Σ mass·φᵀφ `[K, F, F]`.
      onward: Σ transfer·φᵀφ' `[K, F, F]`, or its transpose for a density ratio.
      right: b `[K, F]`.
      penalties: The ridge on each feature, for each row `[F]`.
    """

    def __init__(self, design: Design, mass: np.ndarray, transfer: np.ndarray, rewards: np.ndarray | None) -> None:
        """Takes weights for the rows `[N]`. A density ratio has no `rewards`."""
        self._folds = design.folds
        groups = design.groups
        width = len(groups)
        self.counts = np.bincount(design.folds.of_rows, minlength=design.folds.count)
        self.gram, self.onward = np.zeros((2, len(self.counts), width, width))
        self.right = np.zeros((len(self.counts), width))
        for fold, rows, now, following in design.blocks():
            scaled = now * np.sqrt(mass[rows, None], dtype=np.float32)
            self.gram[fold] += scaled.T @ scaled
            if transfer[rows].any():
                self.onward[fold] += (now * transfer[rows, None].astype(np.float32)).T @ following
            if rewards is not None:
                self.right[fold] += (mass * rewards)[rows] @ now
        if rewards is None:
            self.onward = self.onward.swapaxes(1, 2)
            self._add_starts(design)
        self._staying = 1 - 1 / (design.task.horizon or np.inf)
        self._matrices = self.gram - self._staying * self.onward
        self._steady = self._training(self._matrices)
        sizes = np.bincount(groups, np.diag(self.gram.sum(0))) / np.bincount(groups) / self.counts.sum()
        sizes = np.maximum(sizes, 1e-12) * np.where(np.arange(len(sizes)), 1, _FOR_THE_CONSTANT)
        if rewards is None:
            effective_rows = mass.sum() ** 2 / max(mass @ mass, 1e-300)
            self.penalties = sizes[groups] * max(_PENALTIES[0], _PRIOR_ROWS / max(effective_rows, 1))
        else:
            self.penalties = self._choose_penalties(groups, sizes)
        for _ in _PENALTIES:
            if self._is_stable():
                break
            self.penalties = self.penalties * np.where(groups > 0, 10, 1)

    def fixed_point(self, penalties: np.ndarray | None = None) -> np.ndarray:
        """Returns each fold's solution `[K, F]`. Any horizon is taken for a chance of ending at each step."""
        ridge = np.diag(self.penalties if penalties is None else penalties)
        return np.linalg.solve(self._steady + ridge, self._training(self.right)[..., None])[..., 0]

    def recursion(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns x `[K, F]` and B `[K, F, F]` for one step at a time: the fixed point would be x + B·x + B²·x + ..."""
        regression = np.linalg.inv(self._training(self.gram) + np.diag(self.penalties))
        return (regression @ self._training(self.right)[..., None])[..., 0], regression @ self._training(self.onward)

    def _is_stable(self) -> bool:
        """Whether no fold's recursion grows, by power iteration. A true process never does, but a fit can."""
        onward = self._staying * self.recursion()[1]
        vectors = np.ones((*self.right.shape, 1))
        sizes = []
        for _ in range(_POWER_STEPS):
            vectors = onward @ vectors
            sizes.append(size := np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
            vectors /= size
        return bool(np.log(sizes[_POWER_STEPS // 2 :]).mean(0).max() < 1e-2)

    def _training(self, sums: np.ndarray) -> np.ndarray:
        return (self._folds.others(sums).T / np.maximum(1, self._folds.others(self.counts))).T

    def _add_starts(self, design: Design) -> None:
        """What flows in is the mean over the first states, in the units of a sum over the rows."""
        log = design.task.log
        for fold, own, features in design.start_blocks():
            self.right[fold] += design.task.units.start_weights[own] @ features
        rows_each = self.counts[:, None] if design.task.units.are_stretches else log.num_transitions
        self.right *= rows_each / log.num_episodes

    def _choose_penalties(self, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Tries one penalty for all groups but the constant, and then ten times more or less for each in turn.

        The loss is the part of a held-out fold's residuals that the features can predict. The squared residual itself
        would not do, since it holds the noise of the next state.
        """
        metric = np.linalg.inv(self.gram.sum(0) / self.counts.sum() + np.diag(1e-4 * sizes[groups]))
        losses: dict[tuple[int, ...], float] = {}

        def penalties(places: tuple[int, ...]) -> np.ndarray:
            return (sizes * _PENALTIES[[0, *places]])[groups]

        def loss(places: tuple[int, ...]) -> float:
            if places not in losses:
                residuals = self.right - (self._matrices @ self.fixed_point(penalties(places))[..., None])[..., 0]
                losses[places] = float(np.sum(residuals @ metric * residuals / np.maximum(1, self.counts[:, None])))
            return losses[places]

        best = min(((place,) * groups.max() for place in reversed(range(len(_PENALTIES)))), key=loss)
        for group in np.tile(np.arange(groups.max()), _SWEEPS):
            for step in (1, -1):
                while 0 <= best[group] + step < len(_PENALTIES):
                    if not loss(other := (*best[:group], best[group] + step, *best[group + 1 :])) < loss(best):
                        break
                    best = other
        return penalties(best)
