"""A small network from scikit-learn. Importing TensorFlow takes longer than this takes to fit."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from acme_ext.ope import chunks

if TYPE_CHECKING:
    from sklearn.neural_network import MLPRegressor

_UPDATES = 32  # In a round. Scoring the held-out rows after each round then takes a small share of the time.
_MOST_WATCHED = 4096  # Rounds are compared on the same rows, so these resolve small gains.
_NEWEST_SHARE = 0.25  # Of the running average of the weights, which so spans about four rounds.
_PATIENCE = 4  # Rounds without a gain. By then the average has been renewed.
_LEAST_GAIN = 1e-3  # The loss is twice a negative log likelihood, so less than this moves a density by under 0.05%.


class MLP:
    """A regression that starts as a constant, and moves from it only as far as that helps held-out rows.

    It is trained in rounds by `partial_fit`, which never warns of convergence. That keeps Adam's rate fixed, so a
    running average of the weights (Polyak and Juditsky 1992) takes the place of a falling rate.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        held_out: np.ndarray,
        rng: np.random.Generator,
        *,
        sizes: Sequence[int],
        most_rounds: int,
        activation: Literal["relu", "tanh"] = "relu",
        rate: float = 0.01,
        of_variance: bool = False,
    ) -> None:
        """Fits the network.

        Args:
          inputs: Standardised numbers `[N, I]`.
          targets: What to predict `[N, O]`, with a mean of about 0 and a variance of about 1.
          held_out: Whether each row `[N]` only decides when to stop. Without rows of both kinds, the constant stays.
          rng: Draws the first weights and the batches.
          sizes: The widths of the hidden layers.
          most_rounds: The rounds after which it stops, even if it still gains.
          activation: ReLU fits thresholds and controllers better, and tanh learns a smooth function sooner.
          rate: The learning rate of Adam.
          of_variance: Whether the targets are instead positive squared errors with a mean of about 1. The network
            then has a log link, and is judged by the Gaussian likelihood of those errors.
        """
        from sklearn import neural_network  # It takes a second to import.

        inputs = inputs.astype(np.float32, copy=False)
        targets = targets.astype(np.float32, copy=False)
        trained = np.flatnonzero(~held_out)
        watched = rng.permutation(np.flatnonzero(held_out))[:_MOST_WATCHED]
        self._range = (targets.min(0), targets.max(0)) if of_variance else (-np.inf, np.inf)
        model = neural_network.MLPRegressor(
            loss="poisson" if of_variance else "squared_error",
            hidden_layer_sizes=sizes,
            activation=activation,
            learning_rate_init=rate,
            shuffle=False,
            random_state=np.random.RandomState(rng.integers(2**32)),
        )
        _train(model, inputs[:1], targets[:1])  # The first call makes the weights.
        model.coefs_[-1][:] = 0
        model.intercepts_[-1][:] = 0
        self._model = copy.deepcopy(model)
        if not trained.size or not watched.size:
            return

        def loss() -> float:
            found = self.predict(inputs[watched])
            if of_variance:
                return float(np.mean(targets[watched] / found + np.log(found)))
            return float(np.log(np.mean((targets[watched] - found) ** 2) + 1e-12))

        batch_size = 2 * math.isqrt(len(trained))  # More rows repay a less noisy gradient.
        model.set_params(batch_size=batch_size)
        best = copy.deepcopy(self._model)
        losses = [loss()]
        for done in range(most_rounds):
            rows = rng.choice(trained, _UPDATES * batch_size)
            _train(model, inputs[rows], targets[rows])
            _blend(self._model, model, max(_NEWEST_SHARE, 1 / (done + 1)))
            losses.append(loss())
            if losses[-1] < min(losses[:-1]):
                best = copy.deepcopy(self._model)
            if min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE], default=np.inf) - _LEAST_GAIN:
                break
        self._model = best

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Returns `[B, O]`. A variance keeps to the range of its targets."""
        with np.errstate(over="ignore"):
            found = chunks.apply(self._model.predict, inputs.astype(np.float32, copy=False))
        return found.reshape(len(inputs), -1).clip(*self._range)


def _train(model: MLPRegressor, inputs: np.ndarray, targets: np.ndarray) -> None:
    model.partial_fit(inputs, targets[:, 0] if targets.shape[1] == 1 else targets)
    if not model.n_iter_:  # scikit-learn swallows Ctrl-C, and leaves the pass unfinished.
        raise KeyboardInterrupt


def _blend(average: MLPRegressor, newest: MLPRegressor, share: float) -> None:
    for old, new in zip(average.coefs_ + average.intercepts_, newest.coefs_ + newest.intercepts_, strict=True):
        old += share * (new - old)
