"""How estimates compare with true values, where those are known."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np


@dataclasses.dataclass(frozen=True)
class Scores:
    """The usual measures of an evaluation, over the policies whose true value was given.

    Attributes:
      true_values: Each policy's true value.
      absolute_errors: Each estimate's distance from it.
      rank_correlation: Spearman's, or None if either ranking is all ties.
      regret: At index k - 1, how much worse than the best policy is the best of the k that were ranked highest.
    """

    true_values: Mapping[str, float]
    absolute_errors: Mapping[str, float]
    rank_correlation: float | None
    regret: tuple[float, ...]

    @classmethod
    def compare(cls, estimates: Mapping[str, float], true_values: Mapping[str, float]) -> Scores:
        """Scores the estimates that `true_values` names."""
        from scipy import stats  # Slow to import.

        found, true = np.transpose([(estimates[name], value) for name, value in true_values.items()])
        ranked = np.ptp(found) > 0 and np.ptp(true) > 0
        return cls(
            dict(true_values),
            dict(zip(true_values, abs(found - true).tolist(), strict=True)),
            float(stats.spearmanr(found, true).statistic) if ranked else None,
            tuple((true.max() - np.maximum.accumulate(true[np.argsort(-found, kind="stable")])).tolist()),
        )
