"""An estimate with its errors, and the interval that follows from them."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special

CONFIDENCE = 0.95


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    interval: tuple[float, float]


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    """A value and what is known of its error.

    Attributes:
      value: The estimate.
      influence: Each episode's share of the sampling error `[U]`, which is their sum. See `EvaluationTask.units`.
      fit_variance: The expected square of any further error: a bias, or the luck of training.
      fit_freedom: The degrees of freedom with which that is known.
      bounds: How much lower, and how much higher, the value could be for what the log never shows.
    """

    value: float
    influence: np.ndarray
    fit_variance: float = 0.0
    fit_freedom: float = np.inf
    bounds: tuple[float, float] = (0.0, 0.0)

    @property
    def sampling_variance(self) -> float:
        return float(np.var(self.influence, ddof=1) * len(self.influence)) if len(self.influence) > 1 else 0.0

    @property
    def without_bounds(self) -> Measurement:
        return dataclasses.replace(self, bounds=(0.0, 0.0))

    def interval(self, confidence: float = CONFIDENCE) -> tuple[float, float]:
        """Returns Student's interval, moved toward the long tail of the influences and widened by the bounds.

        The degrees of freedom are Welch's, for the sum of the two variances. The move is the first term of the
        Cornish-Fisher expansion of the t statistic, which is what a studentised bootstrap finds (Hall 1992).
        """
        below, above = self.bounds
        sampling = self.sampling_variance
        if not (total := sampling + self.fit_variance):
            return self.value - below, self.value + above
        wobble = (sampling / total) ** 2 / self._freedom() + (self.fit_variance / total) ** 2 / self.fit_freedom
        quantile = special.stdtrit(1 / max(wobble, 1e-9), (1 + confidence) / 2)
        skewness = np.sum(((self.influence - self.influence.mean()) / np.sqrt(total)) ** 3)
        move = skewness * (2 * special.ndtri((1 + confidence) / 2) ** 2 + 1) / 6
        low, high = self.value + np.sqrt(total) * np.array([min(0, move - quantile), max(0, move + quantile)])
        return float(low) - below, float(high) + above

    def with_bias(self, square: float) -> Measurement:
        """Adds to `fit_variance` an error whose size is taken as known."""
        total = self.fit_variance + square
        freedom = self.fit_freedom * (total / self.fit_variance) ** 2 if self.fit_variance else np.inf
        return dataclasses.replace(self, fit_variance=total, fit_freedom=freedom)

    def __sub__(self, other: Measurement) -> Measurement:
        """Pairs the two by episode, so that the luck which they share cancels."""
        return Measurement(
            self.value - other.value,
            self.influence - other.influence,
            self.fit_variance + other.fit_variance,
            max(self, other, key=lambda part: part.fit_variance).fit_freedom,
            (self.bounds[0] + other.bounds[1], self.bounds[1] + other.bounds[0]),
        )

    def _freedom(self) -> float:
        """A variance that a few episodes dominate is known only as well as one from those few (Satterthwaite)."""
        squares = np.square(self.influence - self.influence.mean())
        wobble = np.var(squares / squares.sum()) * len(squares) if squares.any() else 0.0
        return max(1.0, min(len(squares) - 1, 2 / max(wobble, 1e-12)))
