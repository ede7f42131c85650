"""The control for every method that ends in the shared solve: that solve alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from acme_ext.networks import create_variables
from acme_ext.ope.estimators.common.base import DirectMethod
from acme_ext.ope.estimators.common.neural import check_sizes
from acme_ext.ope.log_task import FOLDS
from acme_ext.ope.nuisances.neural.ensemble import LinearQ, QEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem, Solver
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class RandomFeatures(DirectMethod[QEnsemble]):
    """Solves the last layer of DFIV's network by LSTD, with no training. It takes the mean over three such networks.

    Attributes:
      hidden_sizes: The widths of the layers.
    """

    name: str = "random_features"
    hidden_sizes: Sequence[int] | None = None

    title = "the shared LSTD solve on untrained features"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.hidden_sizes = check_sizes("hidden_sizes", self.hidden_sizes)

    def fit(self, task: EvaluationTask) -> QEnsemble:
        system = BellmanSystem(task)
        members = []
        data = system.rows.data
        for role in range(FOLDS):
            features = new_features(system, self.hidden_sizes, role=role, share=narrow_share(system))
            create_variables(features, [data.observation_spec, data.action_spec])
            members.append(LinearQ(features, *Solver(system, features).exact(np.zeros(features.feature_dim()))))
        return QEnsemble(system, members, steps=0, caveats=(), helpers={}, extends=True)
