"""Off-policy evaluation: an `Estimator` turns an `EvaluationTask` into a `Measurement`.

Each built-in estimator is imported when it is first used, so this loads no TensorFlow.
"""

from typing import TYPE_CHECKING

from acme_ext._utils import lazy
from acme_ext.ope import nuisances
from acme_ext.ope.cache import per_log, per_policy
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.estimators.registry import find, names, register
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.task import EvaluationTask
from acme_ext.ope.tuning import tune

__all__ = [
    "AGMM",
    "ASEM",
    "BRM",
    "DFIV",
    "DICE",
    "DR",
    "DRL",
    "FQE",
    "KIV",
    "MIS",
    "PDIS",
    "WIS",
    "DeepGMM",
    "DeepIV",
    "Estimator",
    "EvaluationTask",
    "Linear",
    "Measurement",
    "Model",
    "NetworkEstimator",
    "RandomFeatures",
    "Tabular",
    "find",
    "names",
    "nuisances",
    "per_log",
    "per_policy",
    "register",
    "tune",
]

if TYPE_CHECKING:
    from acme_ext.ope.estimators.agmm import AGMM
    from acme_ext.ope.estimators.asem import ASEM
    from acme_ext.ope.estimators.brm import BRM
    from acme_ext.ope.estimators.deep_gmm import DeepGMM
    from acme_ext.ope.estimators.deep_iv import DeepIV
    from acme_ext.ope.estimators.dfiv import DFIV
    from acme_ext.ope.estimators.dice import DICE
    from acme_ext.ope.estimators.dr import DR
    from acme_ext.ope.estimators.drl import DRL
    from acme_ext.ope.estimators.fqe import FQE
    from acme_ext.ope.estimators.kiv import KIV
    from acme_ext.ope.estimators.linear import Linear
    from acme_ext.ope.estimators.mis import MIS
    from acme_ext.ope.estimators.model import Model
    from acme_ext.ope.estimators.network import NetworkEstimator
    from acme_ext.ope.estimators.pdis import PDIS
    from acme_ext.ope.estimators.random_features import RandomFeatures
    from acme_ext.ope.estimators.tabular import Tabular
    from acme_ext.ope.estimators.wis import WIS
else:  # Hidden from type checkers, which would otherwise accept any misspelt name.
    _MODULES = {x: f"estimators.{name}" for name, x in (registry.CLASSES | {"network": "NetworkEstimator"}).items()}
    __getattr__, __dir__ = lazy.exports(__name__, _MODULES)
