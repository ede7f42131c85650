"""Several settings against each other, by turns of pgbench."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np
from scipy import stats

from acme_ext.errors import check_count
from tasks.postgres import Cluster, Settings


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Throughputs `[rounds]` by name, where the runs of a round were neighbours in time."""

    runs: Mapping[str, np.ndarray]

    def interval(self, name: str, other: str) -> tuple[float, float]:
        """Returns Student's 95% interval for the mean of one less the other."""
        gains = self.runs[name] - self.runs[other]
        margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
        return gains.mean() - margin, gains.mean() + margin

    def __str__(self) -> str:
        lines = [
            f"{name:8}{runs.mean():.0f} tps, standard deviation {runs.std(ddof=1):.0f}, "
            f"from {runs.min():.0f} to {runs.max():.0f} in {len(runs)} runs"
            for name, runs in self.runs.items()
        ]
        for other, name in itertools.combinations(self.runs, 2):
            gain, (low, high) = np.mean(self.runs[name] - self.runs[other]), self.interval(name, other)
            verdict = "faster" if low > 0 else "slower" if high < 0 else "within the noise"
            lines.append(
                f"{name} less {other}: {gain:+.0f} tps ({gain / self.runs[other].mean():+.1%}), "
                f"95% interval {low:+.0f} to {high:+.0f}. That is {verdict}."
            )
        return "\n".join(lines)


def compare(cluster: Cluster, settings: Mapping[str, Settings], *, rounds: int, seconds: int) -> Comparison:
    """Measures each of the settings `rounds` times. Every other round goes backward, so that a drift favours none."""
    runs = {name: np.empty(check_count("pairs", rounds, low=2)) for name in settings}
    for number in range(rounds):
        for name in reversed(runs) if number % 2 else runs:
            runs[name][number] = cluster.measure(settings[name], seconds).throughput
    return Comparison(runs)
