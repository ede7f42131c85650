"""A small network in NumPy. Importing TensorFlow takes longer than this takes to fit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes the outputs `[B, O]` for some rows `[B]`. Returns each row's loss `[B]`, and its gradient `[B, O]`."""

_LOOKS = 10
_MOST_HELD_OUT = 8192
_WIDEST_AXIS = 512  # A wider one is left unrotated.


class Perceptron:
    """Dense layers with a smooth ReLU between them. The last starts at zero, so the output starts as `bias`.

    Attributes:
      layers: Each `[I + 1, O]`, with the bias as its last row.
    """

    def __init__(self, sizes: Sequence[int], bias: np.ndarray, rng: np.random.Generator) -> None:
        """Takes the widths of the input and of the hidden layers."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        self.layers = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
        self.layers.append(np.vstack([np.zeros((sizes[-1], len(bias))), bias], dtype=np.float32))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return _dense(self.hidden(inputs), self.layers[-1])

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """Returns the last hidden layer."""
        for layer in self.layers[:-1]:
            inputs = _dense(inputs, layer)
            inputs *= _gate(inputs)
        return inputs

    def fit(
        self,
        inputs: np.ndarray,
        loss: Loss,
        rng: np.random.Generator,
        *,
        steps: int,
        rate: float,
        held_out: np.ndarray | None = None,
        batch_size: int = 256,
        weight_decay: float = 0.1,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        """Trains at a rate that falls to 0, and keeps the weights that did best on the rows `held_out` `[N]`."""
        held_out = np.zeros(len(inputs), bool) if held_out is None or held_out.all() else held_out
        training, watched = np.flatnonzero(~held_out), rng.permutation(np.flatnonzero(held_out))[:_MOST_HELD_OUT]
        optimizers, best, kept = [_Soap(layer.shape) for layer in self.layers], np.inf, self.layers
        looks = set(np.linspace(0, steps, _LOOKS + 1, dtype=int).tolist() if watched.size else ())
        for step in range(steps + 1):
            if step in looks and (now := loss(self(inputs[watched]), watched)[0].mean()) < best:
                best, kept = now, [layer.copy() for layer in self.layers]
            if step % 100 == 0:
                on_progress(step / steps)
            rows = training[rng.integers(len(training), size=batch_size)]
            size = rate * min(1, (step + 1) / 20, 1.5 * (1 - step / steps))
            for layer, optimizer, slope in zip(
                self.layers, optimizers, self._slopes(inputs[rows], loss, rows), strict=True
            ):
                layer[:-1] *= 1 - size * weight_decay
                layer -= size * optimizer.direction(slope, step)
        self.layers = kept

    def _slopes(self, inputs: np.ndarray, loss: Loss, rows: np.ndarray) -> list[np.ndarray]:
        activations, derivatives, slopes = [inputs], [], []
        for layer in self.layers[:-1]:
            gate = _gate(total := _dense(activations[-1], layer))
            activations.append(total * gate)
            derivatives.append(gate + activations[-1] * (2 - gate))
        error = loss(_dense(activations[-1], self.layers[-1]), rows)[1].astype(np.float32) / len(rows)
        for layer in self.layers[::-1]:
            slopes.append(np.vstack([activations.pop().T @ error, error.sum(0)]))
            if derivatives:
                error = error @ layer[:-1].T * derivatives.pop()
        return slopes[::-1]


def squared_error(targets: np.ndarray) -> Loss:
    """Returns the loss of a regression on `targets` `[N, O]`."""

    def loss(outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        misses = outputs - targets[rows]
        return np.sum(misses**2, 1) / 2, misses

    return loss


class _Soap:
    """Adam in the eigenbases of one matrix's gradient covariances (Vyas et al. 2024). It needs far fewer steps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean, self._square = np.zeros((2, *shape), np.float32)
        self._covariances = {
            axis: np.zeros((size, size)) for axis, size in enumerate(shape) if 1 < size <= _WIDEST_AXIS
        }
        self._bases = {axis: np.eye(len(each), dtype=np.float32) for axis, each in self._covariances.items()}

    def direction(self, slope: np.ndarray, step: int) -> np.ndarray:
        if step % 4 == 0:
            for axis, covariance in self._covariances.items():
                covariance += 0.03 * ((slope.T @ slope if axis else slope @ slope.T) - covariance)
        if step % (12 if step < 100 else 60) == 0:
            self._turn()
        slope = _rotate(slope, self._bases)
        self._mean += 0.1 * (slope - self._mean)
        self._square += 0.01 * (slope * slope - self._square)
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


def _dense(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    total = inputs @ layer[:-1]
    total += layer[-1]
    return total


def _gate(total: np.ndarray) -> np.ndarray:
    """Times its argument, this is SiLU in other units."""
    gate = np.tanh(total)
    gate += 1
    return gate
