"""The returns of random and of expert play, by which D4RL normalises its scores (Fu et al. 2020)."""

from __future__ import annotations

from typing import Any

_EPISODE_STEPS = 1000
_RETURNS = {
    "Ant": (-325.6, 3879.7),
    "HalfCheetah": (-280.178953, 12135.0),
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
}


def normalized_score(raw: Any, mean_return: float, steps: int | None) -> float | None:
    """Returns 0 for random play and 100 for an expert's, if this is one of D4RL's tasks and ran for its usual steps."""
    spec = getattr(raw, "spec", None)
    if getattr(spec, "name", None) not in _RETURNS or steps != _EPISODE_STEPS:
        return None
    assert spec is not None
    random, expert = _RETURNS[spec.name]
    return 100 * (mean_return - random) / (expert - random)
