"""Gradient-boosted trees from scikit-learn, which find the thresholds and interactions that a basis lacks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import threadpoolctl

MOST_ROWS = 100_000
"""Trees are fitted to no more, so that their cost does not grow with a large log."""

FEWEST_ROWS = 200
"""Fewer leave too little to stop on, and a basis does as well."""

_SETTINGS = {"learning_rate": 0.25, "max_iter": 100, "max_leaf_nodes": 16, "l2_regularization": 1.0}


class Trees:
    """They grow for as long as that helps on a fifth of their rows."""

    def __init__(
        self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, seed: int, *, classify: bool = False
    ) -> None:
        from sklearn import ensemble  # It takes a second to import.

        rows = np.random.default_rng(seed).permutation(len(inputs))[:MOST_ROWS]
        watched, trained = np.split(rows, [len(rows) // 5])
        if classify:
            watched = watched[np.isin(targets[watched], targets[trained])]
        kind = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
        self._model = kind(**_SETTINGS, early_stopping=True, n_iter_no_change=4, random_state=seed % 2**32)
        options = {"X_val": inputs[watched], "y_val": targets[watched]}
        if np.ptp(weights) > 0:  # Weights make binning several times slower.
            options |= {"sample_weight": weights[trained], "sample_weight_val": weights[watched]}
        with _one_thread():
            self._model.fit(inputs[trained], targets[trained], **options)

    @property
    def classes_(self) -> np.ndarray:
        return self._model.classes_

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        with _one_thread():
            return self._model.predict(inputs)

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        with _one_thread():
            return self._model.predict_proba(inputs)


def _one_thread() -> Any:
    """Policies already run side by side, and a result must not depend on the number of cores."""
    return _thread_pools().limit(limits=1)


@functools.cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")
