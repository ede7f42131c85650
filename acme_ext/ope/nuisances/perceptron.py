"""A small network in NumPy. Importing TensorFlow takes longer than this takes to fit."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from acme_ext import files
from acme_ext.ope.nuisances.soap import Soap

Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes the outputs `[B, O]` for some rows `[B]`. Returns each row's loss `[B]`, and its gradient `[B, O]`."""

_RECIPE = 1  # Raise it when training changes, so that cached fits are made again.
_LOOKS = 8
_MOST_HELD_OUT = 6144
_ROWS_IN_CACHE = 1024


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
        parts = np.array_split(inputs, 1 + len(inputs) // _ROWS_IN_CACHE)
        return np.concatenate([_dense(self.hidden(part), self.layers[-1]) for part in parts])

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
        repeats: np.ndarray | None = None,
        batch_size: int = 256,
        weight_decay: float = 0.1,
        on_progress: Callable[[float], None] = lambda share: None,
        cache: Path | None = None,
    ) -> None:
        """Trains at a rate that falls to 0, and keeps the weights that did best on the rows `held_out` `[N]`.

        A row with more `repeats` `[N]` is drawn more often and counts for less each time, which only lessens the noise.
        With a `cache` folder, a fit that has been made before is read from there. The result is the same.
        """
        held_out = np.zeros(len(inputs), bool) if held_out is None or held_out.all() else held_out
        repeats = np.ones(len(inputs), int) if repeats is None else repeats
        rng, file = np.random.default_rng(seed := rng.integers(2**62)), None
        if cache is not None:
            problem = loss(np.zeros((len(inputs), self.layers[-1].shape[1]), np.float32), np.arange(len(inputs)))[1]
            settings = repr((_RECIPE, int(seed), steps, rate, batch_size, weight_decay))
            first = self.hidden(inputs[:8])  # It shows what the weights mean.
            file = cache / f"{_digest(settings, inputs, problem, held_out, repeats, first, *self.layers)}.npz"
            with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
                self.layers = list(stored.values())
                return
        training = np.repeat(np.flatnonzero(~held_out), repeats[~held_out])
        watched = rng.permutation(np.flatnonzero(held_out))[:_MOST_HELD_OUT]
        shares = (repeats.mean() / repeats / batch_size).astype(np.float32)
        optimizers, best, kept = [Soap(layer.shape) for layer in self.layers], np.inf, self.layers
        looks = set(np.linspace(0, steps, _LOOKS + 1, dtype=int).tolist() if watched.size else ())
        for step, rows in enumerate(training[rng.integers(len(training), size=(steps + 1, batch_size))]):
            if step in looks and (now := loss(self(inputs[watched]), watched)[0].mean()) < best:
                best, kept = now, [layer.copy() for layer in self.layers]
            if step % 100 == 0:
                on_progress(step / steps)
            size = rate * min(1, (step + 1) / 20, 1.5 * (1 - step / steps))
            gradients = self.gradients(inputs[rows], loss, rows, shares[rows])
            for layer, optimizer, gradient in zip(self.layers, optimizers, gradients, strict=True):
                layer[:-1] *= 1 - size * weight_decay
                layer -= size * optimizer.direction(gradient, step)
        self.layers = kept
        if file is not None:
            with files.atomic_file(file) as partial:
                np.savez(partial, *kept)

    def gradients(self, inputs: np.ndarray, loss: Loss, rows: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
        """Returns those of each layer, by backpropagation, for rows that count by their `shares`."""
        activations, derivatives, gradients, ones = [inputs], [], [], np.ones(len(rows), np.float32)
        for layer in self.layers[:-1]:
            gate = _gate(total := _dense(activations[-1], layer))
            activations.append(total * gate)
            derivatives.append(((3 - gate) * gate - 1) * gate)
        error = loss(_dense(activations[-1], self.layers[-1]), rows)[1].astype(np.float32) * shares[:, None]
        for layer in self.layers[::-1]:
            gradients.append(gradient := np.empty_like(layer))
            np.matmul(activations.pop().T, error, out=gradient[:-1])
            np.matmul(ones, error, out=gradient[-1])
            if derivatives:
                error = error @ layer[:-1].T * derivatives.pop()
        return gradients[::-1]


def squared_error(targets: np.ndarray) -> Loss:
    """Returns the loss of a regression on `targets` `[N, O]`."""

    def loss(outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        misses = outputs - targets[rows]
        return np.sum(misses**2, 1) / 2, misses

    return loss


def _digest(settings: str, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(settings.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:24]


def _dense(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    total = inputs @ layer[:-1]
    total += layer[-1]
    return total


def _gate(total: np.ndarray) -> np.ndarray:
    """Returns 1 + x / √(1 + x²). Times x, it is shaped like SiLU, and takes a fifth of the time."""
    gate = total * total
    gate += 1
    np.divide(total, np.sqrt(gate, out=gate), out=gate)
    gate += 1
    return gate
