"""The random features from which every network of an estimator starts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acme_ext.networks import Scaling, StateActionFeatures
from acme_ext.networks.value import solvable_width
from acme_ext.ope.nuisances.neural.rows import level_counts
from acme_ext.ope.nuisances.neural.system import BellmanSystem

_FIRST_LAYER = 64


def new_features(
    system: BellmanSystem, sizes: Sequence[int] | None, *, role: int = 0, share: float = 1.0, ramps: bool = False
) -> StateActionFeatures:
    """Returns features of the system's rows. Those of each role are drawn apart.

    Without `sizes` or a described network, the last layer has this `share` of the width that is quick to solve for.
    """
    task = system.task
    data = system.rows.data
    seed = np.random.default_rng([task.options.seed, role] if role else task.options.seed)
    hidden = sizes or task.options.network or (_FIRST_LAYER, max(1, int(share * solvable_width(data))))
    scaling = Scaling.fit(data.observations, expect_blanks=True, level_counts=level_counts(task))
    return StateActionFeatures(data, hidden, seed=seed, scaling=scaling, ramps=ramps)


def narrow_share(system: BellmanSystem) -> float:
    """Returns the `share` for a method that solves in every update: at most 32 features for each discrete action."""
    data = system.rows.data
    return min(1.0, 32 / solvable_width(data)) if data.num_actions else 1.0
