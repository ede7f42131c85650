"""Ridge penalties chosen from the data, one for each group of features (MacKay 1992)."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from acme_ext.ope import chunks

_ROUNDS = 8


def weakest(gram: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns penalties `[F]` that only keep collinear features solvable. Group 0 has none."""
    return 1e-6 * _sizes(gram, groups)[groups] * (groups > 0)


def by_evidence(
    gram: np.ndarray, cross: np.ndarray, variance: float, groups: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Moves `penalties` `[F]` toward those under which a regression's targets are likeliest.

    No group is shrunk as if its effects were far smaller than the log could detect: not having seen one is no proof.

    Args:
      gram: The mean of φᵀφ `[F, F]`.
      cross: The mean of φᵀy `[F]`.
      variance: That of the noise, over the number of rows.
      groups: The group of each feature `[F]`.
      penalties: Where to start.
    """
    least, most = weakest(gram, groups), _sizes(gram, groups)[groups] * (groups > 0)
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        determined = np.bincount(groups, 1 - penalties * np.diag(inverse))
        penalties = (variance * determined / (np.bincount(groups, (inverse @ cross) ** 2) + 1e-300))[groups].clip(
            least, most
        )
    return penalties


def regress(features: Callable[[], Iterable[np.ndarray]], targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns a regression's weights `[F]`. `features` yields those of `targets`, as `chunks.split` cuts them."""
    gram = cross = np.zeros(())
    for phi, some in zip(features(), chunks.split(targets), strict=True):
        gram, cross = gram + (phi.T @ phi).astype(float) / len(targets), cross + some @ phi / len(targets)
    penalties = 1e3 * weakest(gram, groups)
    for _ in range(2):
        weight = np.linalg.solve(gram + np.diag(penalties), cross)
        noise = max(1e-12, np.mean(targets**2) - 2 * weight @ cross + weight @ gram @ weight)
        penalties = by_evidence(gram, cross, noise / len(targets), groups, penalties)
    return np.linalg.solve(gram + np.diag(penalties), cross)


def _sizes(gram: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.maximum(np.bincount(groups, np.diag(gram)) / np.bincount(groups), 1e-6)
