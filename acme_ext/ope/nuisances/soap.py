"""The optimiser of the networks in NumPy."""

from __future__ import annotations

import numpy as np

_WIDEST_AXIS = 512  # A wider one is left unrotated.


class Soap:
    """Adam in the eigenbases of one matrix's gradient covariances (Vyas et al. 2024). It needs far fewer steps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean, self._square = np.zeros((2, *shape), np.float32)
        self._covariances = {
            axis: np.zeros((size, size)) for axis, size in enumerate(shape) if 1 < size <= _WIDEST_AXIS
        }
        self._bases = {axis: np.eye(len(each), dtype=np.float32) for axis, each in self._covariances.items()}

    def direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        if step % 4 == 0:
            for axis, covariance in self._covariances.items():
                covariance += 0.03 * ((gradient.T @ gradient if axis else gradient @ gradient.T) - covariance)
        if step % (12 if step < 100 else 60) == 0:
            self._turn()
        gradient = _rotate(gradient, self._bases)
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        scaled = self._mean / np.sqrt(self._square / (1 - 0.99 ** (step + 1)) + 1e-16)
        return _rotate(scaled, {axis: basis.T for axis, basis in self._bases.items()})

    def _turn(self) -> None:
        """Moves to the latest eigenbases, and takes the moments along."""
        fresh = {axis: np.linalg.eigh(each)[1].astype(np.float32) for axis, each in self._covariances.items()}
        overlaps = {axis: basis.T @ fresh[axis] for axis, basis in self._bases.items()}
        self._mean, self._bases = _rotate(self._mean, overlaps), fresh
        self._square = _rotate(self._square, {axis: each**2 + 1e-12 for axis, each in overlaps.items()})


def _rotate(matrix: np.ndarray, bases: dict[int, np.ndarray]) -> np.ndarray:
    for axis, basis in bases.items():
        matrix = matrix @ basis if axis else basis.T @ matrix
    return matrix
