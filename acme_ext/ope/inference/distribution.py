"""The distribution of one episode's return, as bootstrap samples, and its quantiles and CVaR with intervals."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from acme_ext.ope.inference.measurement import CONFIDENCE, Estimate


class Sample(NamedTuple):
    """Returns `[n]`, and their chances, which sum to 1."""

    returns: np.ndarray
    chances: np.ndarray

    @classmethod
    def of(cls, returns: np.ndarray, weights: np.ndarray | float = 1.0) -> Sample:
        """Takes weights at any scale."""
        weights = np.broadcast_to(weights, returns.shape)
        return cls(returns, weights / weights.sum())

    @property
    def mean(self) -> float:
        return float(self.chances @ self.returns)

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(self.chances @ (self.returns - self.mean) ** 2))

    def share_up_to(self, edge: float) -> float:
        return float(self.chances @ (self.returns <= edge))

    def shortfall(self, edge: float) -> float:
        """Returns the mean of how far a return lies below the edge, or 0."""
        return float(self.chances @ np.maximum(edge - self.returns, 0))


@dataclasses.dataclass(frozen=True, eq=False)
class Distribution:
    """What is known of the returns.

    Attributes:
      samples: One for each bootstrap draw of the log's episodes. Their mixture is the estimate.
      limits: The least and the most that a return can be.
      unknown_share: The chance of an episode whose return could be anything within those.
      shift_error: The standard error of a further bias that would move all returns alike.
      scale_error: That of one which would stretch them about their mean, as a share.
    """

    samples: Sequence[Sample]
    limits: tuple[float, float]
    unknown_share: float = 0.0
    shift_error: float = 0.0
    scale_error: float = 0.0

    @functools.cached_property
    def mixture(self) -> Sample:
        """All the samples as one, sorted."""
        returns, chances = map(np.concatenate, zip(*self.samples, strict=True))
        order = np.argsort(returns)
        return Sample.of(returns[order], chances[order])

    def quantile(self, share: float) -> Estimate:
        """Takes the interval of the share below it back to returns (Woodruff 1952), which suits whole numbers too."""
        value = self._inverse(share)
        edges = (value, np.nextafter(value, -np.inf))
        margin = max(self._margin([each.share_up_to(edge) for each in self.samples]) for edge in edges)
        margin += self.unknown_share
        return self._estimate(value, self._inverse(share - margin), self._inverse(share + margin))

    def cvar(self, share: float) -> Estimate:
        """Returns the mean of the lowest `share`: its quantile less the shortfall (Rockafellar and Uryasev 2000)."""
        value = self._lower_mean(0, share)
        edge = self._inverse(share)
        unknown = self.unknown_share
        margin = self._margin([each.shortfall(edge) for each in self.samples]) / share
        low = self._lower_mean(-unknown, share - unknown)
        high = self._lower_mean(unknown, share + unknown)
        return self._estimate(value, low - margin, high + margin)

    def _inverse(self, share: float) -> float:
        if not 0 < share < 1:
            return self.limits[share > 0]
        returns, chances = self.mixture
        return float(returns[np.searchsorted(np.cumsum(chances)[:-1], share)])

    def _lower_mean(self, start: float, stop: float) -> float:
        """Returns the mean of the quantiles between two shares. Those below 0 and above 1 are the limits."""
        returns, chances = self.mixture
        edges = np.concatenate([[-np.inf, 0], np.cumsum(chances), [np.inf]])
        widths = np.diff(edges.clip(start, stop))
        values = np.concatenate([self.limits[:1], returns, self.limits[1:]])
        counted = widths > 1e-9
        return float(np.average(values[counted], weights=widths[counted]))

    def _margin(self, draws: Sequence[float]) -> float:
        return float(special.stdtrit(len(draws) - 1, (1 + CONFIDENCE) / 2) * np.std(draws, ddof=1))

    def _estimate(self, value: float, low: float, high: float) -> Estimate:
        bias = np.hypot(self.shift_error, self.scale_error * (value - self.mixture.mean))
        below, above = np.hypot([value - low, high - value], special.ndtri((1 + CONFIDENCE) / 2) * bias)
        value, low, high = np.clip([value, value - below, value + above], *self.limits).tolist()
        return Estimate(value, (low, high))
