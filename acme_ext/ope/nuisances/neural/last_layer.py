"""Solves the Bellman equation for the last layer of Q = φ·w, in closed form and in float64.

With X = φ(s, a) - γ·d·φ(s', a'), the equation is r = X·w + noise. It is solved by two-stage least squares whose
instruments are φ(s, a) times a row weight u, which is LSTD. The estimate is then a weighted sum of rewards, and its
weights ω are an implied ratio of the target's state-action density to the log's. They balance every feature exactly,
so the error is a product: what φ misses of Q, times what u·φ misses of the true ratio.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import numpy as np

Design = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Some rows' φ `[n, F]`, X `[n, F]`, r `[n]` and u `[n]`."""


@dataclasses.dataclass(frozen=True)
class Moments:
    """Means over the rows, weighted by u, that determine the solution.

    Attributes:
      gram: φᵀφ `[F, F]`.
      cross: φᵀX `[F, F]`.
      reward: φᵀr `[F]`.
    """

    gram: np.ndarray
    cross: np.ndarray
    reward: np.ndarray

    @classmethod
    def sum(cls, parts: Iterable[Design]) -> Moments:
        """Goes through the rows in constant memory."""
        gram = cross = reward = np.zeros(())
        count = 0
        for features, differences, rewards, weights in parts:
            root = np.sqrt(weights, dtype=np.float64)[:, None]
            scaled = root * features
            gram = gram + scaled.T @ scaled
            scaled *= root
            cross = cross + scaled.T @ differences.astype(np.float64)
            reward = reward + scaled.T @ rewards
            count += len(rewards)
        return cls(gram / count, cross / count, reward / count)


def solve(
    moments: Moments, start: np.ndarray, prior: np.ndarray, damping: float, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns w, and the α for which ω = u·φ·α.

    The solution is shrunk toward `prior`, so a direction that the log does not determine keeps the network's value.

    Args:
      moments: The sums over the log.
      start: The mean of φ over start states and the target's actions, so that the estimate is `start·w`.
      prior: The weights `[F]` before the solve.
      damping: Q moves by at most 1 / (2·damping) times its Bellman residual, however ill-posed the equation is.
      penalty: The ridge penalty on the change in w.
    """
    values, vectors = np.linalg.eigh(moments.gram)
    kept = values > 1e-10 * values[-1]
    whiten = (vectors[:, kept] / np.sqrt(values[kept])).T
    design = whiten @ moments.cross
    normal = design.T @ design + damping**2 * moments.gram + penalty * np.eye(len(prior))
    gain = np.linalg.solve(normal, design.T) @ whiten
    return prior + gain @ (moments.reward - moments.cross @ prior), start @ gain
