"""Acme learners: each takes its networks and a dataset, and makes one update a step."""

from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.optimizers import Adam
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control.awac import AWACLearner
from acme_ext.learners.control.bc import BCLearner
from acme_ext.learners.control.continuous_cql import ContinuousCQLLearner
from acme_ext.learners.control.cql import CQLLearner
from acme_ext.learners.control.crr import CRRLearner
from acme_ext.learners.control.ddpg import DDPGLearner
from acme_ext.learners.control.dqn import DQNLearner
from acme_ext.learners.control.iql import IQLLearner
from acme_ext.learners.control.pg import PGLearner
from acme_ext.learners.control.rebrac import ReBRACLearner
from acme_ext.learners.control.sac import SACLearner
from acme_ext.learners.control.td3 import TD3Learner
from acme_ext.learners.control.td3_bc import TD3BCLearner
from acme_ext.learners.evaluation.brm import BRMLearner
from acme_ext.learners.evaluation.deep_iv import DeepIVLearner
from acme_ext.learners.evaluation.dfiv import DFIVLearner
from acme_ext.learners.evaluation.fqe import FQELearner
from acme_ext.learners.evaluation.games import AGMMLearner, ASEMLearner, DeepGMMLearner
from acme_ext.learners.evaluation.jackknife_dfiv import JackknifeDFIVLearner

__all__ = [
    "AGMMLearner",
    "ASEMLearner",
    "AWACLearner",
    "Adam",
    "BCLearner",
    "BRMLearner",
    "CQLLearner",
    "CRRLearner",
    "ContinuousCQLLearner",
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
    "ReBRACLearner",
    "SACLearner",
    "TD3BCLearner",
    "TD3Learner",
    "Targets",
]
