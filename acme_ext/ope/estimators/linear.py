"""Least-squares temporal difference learning (Bradtke and Barto 1996) on a fixed basis."""

from __future__ import annotations

import numpy as np

from acme_ext import ridge
from acme_ext.ope.cache import of_the_rows, per_log
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.nuisances.features.basis import Basis
from acme_ext.ope.nuisances.q import lstd
from acme_ext.ope.nuisances.q.lstd import LinearFit, LinearSystem
from acme_ext.ope.task import EvaluationTask

_FOCUS = 0.5


class Linear(DirectMethod[LinearFit]):
    """Each group of features has its own ridge, chosen by the evidence of regressing the backups on the basis."""

    name, title = "linear", "LSTD on a fixed basis"
    values_logger = True

    def unsuited(self, task: EvaluationTask) -> str | None:
        return lstd.unsuited(task)

    def fit(self, task: EvaluationTask) -> LinearFit:
        basis = _basis(task)
        system = LinearSystem(task, basis, _FOCUS)
        (matrix, reward), penalties = system.steady, 1e3 * ridge.weakest(system.gram, basis.groups)
        for _ in range(3):
            weight = _inverse(matrix, penalties) @ reward
            variance = system.noise(weight) / system.effective_rows
            penalties = ridge.by_evidence(
                system.gram, system.gram @ weight + penalties * weight, variance, basis.groups, penalties
            )
        if task.horizon is None:
            return LinearFit(system, system.fixed_point(_inverse(matrix, penalties)))
        return LinearFit(system, system.count_down(_inverse(system.gram, penalties)))


@of_the_rows
@per_log
def _basis(task: EvaluationTask) -> Basis:
    return Basis(task.log)


def _inverse(matrix: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    return np.linalg.inv(matrix + np.diag(penalties + 1e-12))
