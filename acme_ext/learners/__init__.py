"""Acme learners: each takes its networks and a dataset, and makes one update a step."""

from acme_ext.learners.base import Learner
from acme_ext.learners.bc import BCLearner
from acme_ext.learners.brm import BRMLearner
from acme_ext.learners.cql import CQLLearner
from acme_ext.learners.crr import CRRLearner
from acme_ext.learners.ddpg import DDPGLearner
from acme_ext.learners.deep_iv import DeepIVLearner
from acme_ext.learners.dfiv import DFIVLearner
from acme_ext.learners.dqn import DQNLearner
from acme_ext.learners.fqe import FQELearner
from acme_ext.learners.games import AGMMLearner, ASEMLearner, DeepGMMLearner
from acme_ext.learners.iql import IQLLearner
from acme_ext.learners.jackknife_dfiv import JackknifeDFIVLearner
from acme_ext.learners.optimizers import Adam
from acme_ext.learners.pg import PGLearner
from acme_ext.learners.td3_bc import TD3BCLearner

__all__ = [
    "AGMMLearner",
    "ASEMLearner",
    "Adam",
    "BCLearner",
    "BRMLearner",
    "CQLLearner",
    "CRRLearner",
    "DDPGLearner",
    "DFIVLearner",
    "DQNLearner",
    "DeepGMMLearner",
    "DeepIVLearner",
    "FQELearner",
    "IQLLearner",
    "JackknifeDFIVLearner",
    "Learner",
    "PGLearner",
    "TD3BCLearner",
]
