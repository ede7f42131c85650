"""Kernel instrumental variable regression (Singh et al. 2019), with random Fourier features."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy.spatial import distance

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.errors import check_count
from acme_ext.ope import chunks
from acme_ext.ope.estimators.common.base import DirectMethod
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.q import lstd
from acme_ext.ope.nuisances.q.lstd import LinearFit, LinearSystem
from acme_ext.ope.task import EvaluationTask

_FOCUS = 0.9


@dataclasses.dataclass(kw_only=True)
class KIV(DirectMethod[LinearFit]):
    """Both stages are ridge regressions. The features of a state and an action are also their instruments.

    Attributes:
      features: The number of random Fourier features.
    """

    name: str = "kiv"
    title = "kernel instrumental variables"
    features: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("features", self.features)

    def unsuited(self, task: EvaluationTask) -> str | None:
        return lstd.unsuited(task)

    def fit(self, task: EvaluationTask) -> LinearFit:
        system = LinearSystem(task, _FourierFeatures(task.log, self.features, task.options.seed), _FOCUS)
        # The features have unit norm, so these are the penalties of a prior under which Q is as large as returns are.
        stage1_reg = 0.1 / max(1000, system.effective_rows) * np.diag(np.arange(len(system.gram)) > 0)
        regression = np.linalg.inv(system.gram + stage1_reg)
        if task.horizon is not None:  # Q with k steps left is known, so stage 2 is a regression on φ itself.
            return LinearFit(system, system.count_down(regression))
        stage1 = regression @ system.steady[0]
        stage2_reg = stage1_reg / task.effective_horizon + 1e-14 * np.eye(len(stage1))
        return LinearFit(
            system, system.fixed_point(np.linalg.solve(stage1.T @ system.gram @ stage1 + stage2_reg, stage1.T))
        )


class _FourierFeatures:
    """Those of a Gaussian kernel whose bandwidth is the median distance. Each discrete action has its share of them."""

    def __init__(self, log: Dataset, features: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._num_actions = log.num_actions
        self._columns = Columns(log.observations, log.schema)
        self._controls = Columns(log.actions)
        sample = self._inputs(*chunks.take((log.observations, log.actions), rng.permutation(log.num_transitions)[:500]))
        distances = distance.pdist(sample)
        bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0
        count = max(8, features // (log.num_actions or 1))
        self._frequencies = rng.normal(0, 2**0.5 / bandwidth, (sample.shape[1], count)).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, count).astype(np.float32)
        self._centre = np.cos(sample @ self._frequencies + self._phases).mean(0)

    def __call__(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        waves = np.cos(self._inputs(observations, actions) @ self._frequencies + self._phases) - self._centre
        waves *= np.float32(np.sqrt(2 / len(self._phases)))
        if self._num_actions:
            shares = (actions if actions.ndim == 2 else actions[:, None] == np.arange(self._num_actions)).astype(
                np.float32
            )
            waves = np.hstack([shares, (shares[:, :, None] * waves[:, None]).reshape(len(waves), -1)])
        return np.hstack([np.ones_like(waves[:, :1]), waves])

    def _inputs(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        columns = self._columns(observations)
        return columns if self._num_actions else np.hstack([columns, self._controls(actions)])
