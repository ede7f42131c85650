"""Trains value features for one problem, by FQE or DFIV, with settings that follow from the problem alone."""

from __future__ import annotations

import copy
import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext.learners import DFIVLearner, FQELearner
from acme_ext.learners.optimizers import annealed
from acme_ext.learners.targets import update_target
from acme_ext.networks import Scaling, StateActionFeatures
from acme_ext.networks.normalization import BatchNorm
from acme_ext.networks.randomness import Dropout
from acme_ext.networks.value import solvable_width
from acme_ext.ope.cycles import Training
from acme_ext.ope.fit import Fit, Plan
from acme_ext.ope.problem import Problem, mix
from acme_ext.ope.question import Question

_WARM_DFIV_STEPS = 60


def fit_fqe(problem: Problem, plan: Plan) -> Fit:
    """Trains by FQE, and every few hundred steps moves the last layer to the fixed point of its backups."""
    return _FQETraining(problem, plan).finish()


def fit_dfiv(problem: Problem, plan: Plan, warm_start: Fit | None = None) -> Fit:
    """Trains by the two-stage objective, from random features or from the newest member of another fit."""
    return _DFIVTraining(problem, plan, warm_start).finish()


class _FQETraining(Training):
    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__(problem, plan, new_features(problem.question, plan.seed), batch_size=256)
        self._learner = FQELearner(
            self._value_func,
            None,
            problem.question.discount,
            self._batches,
            learning_rate=annealed(6e-3, self._cycle),
            is_training=self._is_training if has_modes(self._value_func) else None,
            checkpoint=False,
            seed=plan.seed,
            jit_compile=False,  # XLA would save a second a fit, and keep 17 MB for each until the process ends.
        )

    def _is_training(self, step: tf.Tensor) -> tf.Tensor:
        """Dropout and batch norm shape only the first cycle. The members must fit Q as it runs at inference."""
        return step < self._cycle

    def _before_round(self) -> None:
        """Solves the last layer, and turns the batches toward the states that the target visits."""
        assert isinstance(self._learner, FQELearner)
        if not (step := self._learner.num_steps):
            return
        rng = np.random.default_rng([self._plan.seed, step])
        weight, density_ratios, noise = self._solver.rough(self._prior(), self._row_weights, rng)
        self._value_func.weight.assign(weight[:, None].astype(np.float32))
        update_target(self._learner.target_value_func, self._learner.value_func)
        if (input_layer := self._value_func.feature.input_layer) is not None:
            input_layer.set_sparsity(self._problem.question.log.num_transitions, noise)
        if step >= self._cycle / 2:  # Before that, the features are too raw to say where the target goes.
            self._row_weights = mix(self._action_weights, np.maximum(density_ratios, 0), 0.4)


class _DFIVTraining(Training):
    def __init__(self, problem: Problem, plan: Plan, warm_start: Fit | None) -> None:
        if warm_start is None:
            features, instruments = (new_features(problem.question, [plan.seed, role]) for role in range(2))
        else:
            features, instruments = (copy.deepcopy(warm_start.members[-1].features) for _ in range(2))
            name = f"{plan.name}-after-{warm_start.steps}"  # A longer first fit is another start.
            steps = min(_WARM_DFIV_STEPS, math.ceil(warm_start.steps / 40))
            plan = dataclasses.replace(plan, steps=steps, brief=True, name=name)
        super().__init__(problem, plan, features, batch_size=1024)
        if warm_start is not None:
            self._row_weights = warm_start.row_weights
        rate = 3e-3 if warm_start is None else 1e-4
        self._instruments = instruments
        self._learner = DFIVLearner(
            self._value_func,
            instruments,
            None,
            problem.question.discount,
            value_learning_rate=annealed(rate, self._cycle),
            instrumental_learning_rate=annealed(rate, self._cycle),
            value_reg=0.0,
            instrumental_reg=0.0,
            stage1_reg=1e-5,
            stage2_reg=1e-4 / problem.question.reach,
            instrumental_iter=1,
            value_iter=1,
            dataset=self._batches,
            checkpoint=False,
            seed=plan.seed,
        )


def new_features(question: Question, seed: Any) -> StateActionFeatures:
    """Returns random features of the question's data."""
    data, scaling = question.data, Scaling.fit(question.data.observations, expect_blanks=True)
    return StateActionFeatures(data, question.network or (64, solvable_width(data)), seed=seed, scaling=scaling)


def has_modes(network: tf.Module) -> bool:
    """Whether the network holds dropout or batch norm."""
    return any(isinstance(module, Dropout | BatchNorm) for module in network.submodules)
