"""What each action would change in each row, and how a limit on spending becomes a price."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

_PRICE_RANGE = 1000.0  # Around the price at which a typical cost cancels a typical gain.
_ROUNDS_FOR_SEVERAL = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Outcomes:
    """Advantages over the present policy `[N, A, 1 + K]`: in the reward, and in each of K limited columns.

    Attributes:
      robust: The doubly robust scores, which are unbiased and noisy.
      direct: Those of the fitted Q functions alone.
      weights: What each row's advantage adds to the value `[N]`.
      room: How much more than the present policy a new one may spend `[K]`.
      is_watched: The rows `[N]` on which a regression is stopped. They are whole episodes.
    """

    robust: np.ndarray
    direct: np.ndarray
    weights: np.ndarray
    room: np.ndarray
    is_watched: np.ndarray

    def total(self, actions: np.ndarray) -> np.ndarray:
        """Returns, to first order, how these actions `[N]` would change the value and the spending `[1 + K]`."""
        return self.weights @ self.robust[np.arange(len(actions)), actions]

    def prices(self, act: Callable[[np.ndarray], np.ndarray], halvings: int) -> np.ndarray:
        """Finds the lowest Lagrange multipliers `[K]` that keep within the room, or else very high ones.

        Args:
          act: Takes prices to each row's action under the policy that is best for the reward less the priced costs.
          halvings: The steps of each bisection. With several limits, the prices take turns.
        """
        sizes = np.ptp(self.direct, axis=1).mean(0) + 1e-3 * np.ptp(self.robust, axis=1).mean(0) + 1e-30
        prices = np.zeros(len(self.room))

        def fits(limit: int, price: float) -> bool:
            prices[limit] = price
            return bool(self.total(act(prices))[1 + limit] <= self.room[limit])

        for limit in list(range(len(prices))) * (1 if len(prices) == 1 else _ROUNDS_FOR_SEVERAL):
            if fits(limit, 0.0):
                continue
            typical = sizes[0] / sizes[1 + limit]
            low, high = typical / _PRICE_RANGE, typical * _PRICE_RANGE
            for _ in range(halvings):
                middle = np.sqrt(low * high)
                low, high = (low, middle) if fits(limit, middle) else (middle, high)
            prices[limit] = high
        return prices
