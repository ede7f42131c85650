"""Tuned against default settings, by alternating runs of pgbench."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import stats

from acme_ext.errors import check_count
from tasks.postgres import Cluster, Settings


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Throughputs `[pairs]`, where the two runs of a pair were neighbours in time."""

    default: np.ndarray
    tuned: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% interval for the mean of tuned minus default."""
        gains = self.tuned - self.default
        margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
        return gains.mean() - margin, gains.mean() + margin

    def __str__(self) -> str:
        lines = [
            f"{name:8}{runs.mean():.0f} tps, standard deviation {runs.std(ddof=1):.0f}, "
            f"from {runs.min():.0f} to {runs.max():.0f} in {len(runs)} runs"
            for name, runs in (("default", self.default), ("tuned", self.tuned))
        ]
        gain, (low, high) = np.mean(self.tuned - self.default), self.interval
        lines.append(
            f"Tuned minus default: {gain:+.0f} tps ({gain / self.default.mean():+.1%}), "
            f"95% interval {low:+.0f} to {high:+.0f}."
        )
        if low <= 0 <= high:
            lines.append("The difference is within the noise: these runs do not show that either is faster.")
        else:
            lines.append(
                f"The difference exceeds the noise: the tuned settings are {'faster' if low > 0 else 'slower'}."
            )
        return "\n".join(lines)


def compare(cluster: Cluster, tuned: Settings, *, pairs: int, seconds: int) -> Comparison:
    """Measures both settings `pairs` times. They take turns to go first, so that a drift favours neither."""
    runs = np.empty((2, check_count("pairs", pairs, low=2)))
    for pair in range(pairs):
        for side in (1, 0) if pair % 2 else (0, 1):
            runs[side, pair] = cluster.measure(tuned if side else {}, seconds).throughput
    return Comparison(*runs)
