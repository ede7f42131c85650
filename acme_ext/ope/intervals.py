"""An estimate with the two parts of its error: which episodes were logged, and how the features were fitted."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special

_CONFIDENCE = 0.95


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    """A value and what is known of its error.

    Attributes:
      value: The estimate.
      influence: Each episode's share of the sampling error `[U]`, which is their sum. See `Question.units`.
      fit_variance: The expected square of the error that the features add.
      fit_freedom: The degrees of freedom with which that is known.
    """

    value: float
    influence: np.ndarray
    fit_variance: float = 0.0
    fit_freedom: float = np.inf

    @property
    def sampling_variance(self) -> float:
        return float(np.var(self.influence, ddof=1) * len(self.influence)) if len(self.influence) > 1 else 0.0

    def interval(self) -> tuple[float, float]:
        """Returns Student's 95% interval, with Welch's degrees of freedom for the sum of the two variances."""
        sampling = self.sampling_variance
        if not (total := sampling + self.fit_variance):
            return self.value, self.value
        doubt = (sampling / total) ** 2 / self._freedom() + (self.fit_variance / total) ** 2 / self.fit_freedom
        margin = float(special.stdtrit(1 / max(doubt, 1e-9), (1 + _CONFIDENCE) / 2) * np.sqrt(total))
        return self.value - margin, self.value + margin

    def __sub__(self, other: Measurement) -> Measurement:
        """Pairs the two by episode, so that the luck which they share cancels."""
        return Measurement(
            self.value - other.value,
            self.influence - other.influence,
            self.fit_variance + other.fit_variance,
            max(self, other, key=lambda part: part.fit_variance).fit_freedom,
        )

    def _freedom(self) -> float:
        """A variance that a few episodes dominate is known only as well as one from those few."""
        squares = np.square(self.influence - self.influence.mean())
        wobble = np.var(squares / squares.sum()) * len(squares) if squares.any() else 0.0
        return max(1.0, min(len(squares) - 1, 2 / max(wobble, 1e-12)))
