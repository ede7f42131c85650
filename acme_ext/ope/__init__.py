"""Off-policy evaluation: an `Estimator` turns an `EvaluationTask` into a `Measurement`. This loads no TensorFlow."""

from acme_ext.ope import nuisances
from acme_ext.ope.cache import per_log, per_policy
from acme_ext.ope.estimators import register
from acme_ext.ope.estimators.base import Estimator
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.task import EvaluationTask

__all__ = ["Estimator", "EvaluationTask", "Measurement", "nuisances", "per_log", "per_policy", "register"]
