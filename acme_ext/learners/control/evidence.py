"""Ridge penalties chosen from the data, one for each group of features (MacKay 1992)."""

from __future__ import annotations

import numpy as np

_ROUNDS = 8


def weakest(gram: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns penalties `[F]` that only keep collinear features solvable. Group 0 has none."""
    return 1e-6 * _sizes(gram, groups)[groups] * (groups > 0)


def by_evidence(
    gram: np.ndarray,
    cross: np.ndarray,
    variance: float,
    groups: np.ndarray,
    penalties: np.ndarray,
    strongest: float = 1.0,
) -> np.ndarray:
    """Moves `penalties` `[F]` toward those under which a regression's targets are likeliest.

    Args:
      gram: The mean of φᵀφ `[F, F]`.
      cross: The mean of φᵀy `[F]`.
      variance: That of the noise, over the number of rows.
      groups: The group of each feature `[F]`.
      penalties: Where to start.
      strongest: The most that a penalty may be, over its group's mean square. By default no group is shrunk as if
        its effects were far smaller than the log could detect: not having seen one is no proof.
    """
    least = weakest(gram, groups)
    most = strongest * _sizes(gram, groups)[groups] * (groups > 0)
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        determined = np.bincount(groups, 1 - penalties * np.diag(inverse))
        penalties = (variance * determined / (np.bincount(groups, (inverse @ cross) ** 2) + 1e-300))[groups].clip(
            least, most
        )
    return penalties


def _sizes(gram: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.maximum(np.bincount(groups, np.diag(gram)) / np.bincount(groups), 1e-6)
