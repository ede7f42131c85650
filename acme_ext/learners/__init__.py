"""Acme learners: each takes its networks and a dataset, and makes one update a step."""

from acme_ext.learners.base import Learner
from acme_ext.learners.dfiv import DFIVLearner
from acme_ext.learners.fqe import FQELearner

__all__ = ["DFIVLearner", "FQELearner", "Learner"]
