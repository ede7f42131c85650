"""Trains value features for one problem, by FQE or DFIV, with settings that follow from the problem alone."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import acme
import numpy as np

from acme_ext import files
from acme_ext.learners import DFIVLearner, FQELearner, Learner
from acme_ext.learners.optimizers import annealed
from acme_ext.learners.targets import update_target
from acme_ext.networks import StateActionFeatures, ValueFunction
from acme_ext.ope.problem import Problem, Solution, Solver, mix
from acme_ext.replay import InMemoryBatches
from acme_ext.saving import Checkpointer

_ROUNDS_IN_A_CYCLE = 4
_MAX_CYCLES = 4
_WARM_DFIV_STEPS = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """A trained Q function.

    Attributes:
      features: φ.
      solution: Its last layer, solved on the whole log.
      row_weights: How often each row was drawn at the end of training.
      steps: The number of updates.
      converged: Whether the last two cycles of training gave the same estimate.
      instruments: DFIV's ψ.
    """

    features: StateActionFeatures
    solution: Solution
    row_weights: np.ndarray
    steps: int
    converged: bool
    instruments: StateActionFeatures | None = None


class Watcher:
    """Is told how a fit goes. This one ignores it."""

    def start(self, steps: int) -> None:
        """Training starts, after this many steps that a checkpoint restored."""

    def record(self, row: Mapping[str, float]) -> None:
        """Here is a point of the learning curve."""

    def advance(self, share: float) -> None:
        """About this share of the work is done."""


@dataclasses.dataclass(frozen=True)
class Session:
    """How one fit is run and watched. None of it but `seed` and `steps` changes the result.

    Attributes:
      seed: Decides the initial weights and the batches.
      steps: How long to train, or None to go by the discount and by convergence.
      directory: The run folder, or None to save nothing.
      name: The fit's place under `checkpoints/`.
      watcher: Is told how the fit goes.
    """

    seed: int = 0
    steps: int | None = None
    directory: files.PathLike | None = None
    name: str = "default"
    watcher: Watcher = dataclasses.field(default_factory=Watcher)


def cycle_steps(reach: float) -> int:
    """Returns the length of a cycle. Solves carry values any distance at once, so it grows only as a logarithm."""
    return 500 * round(2 + math.log2(max(reach, 5) / 5) * 0.7)


def fit_fqe(problem: Problem, session: Session) -> Fit:
    """Trains by FQE, and every few hundred steps moves the last layer to the fixed point of its backups."""
    return _FQETraining(problem, session).finish()


def fit_dfiv(problem: Problem, session: Session, warm_start: Fit | None = None) -> Fit:
    """Trains by the two-stage objective, from random features or from those of another fit."""
    return _DFIVTraining(problem, session, warm_start).finish()


class _Training(acme.Saveable):
    """Runs a learner in cycles, each with an annealed learning rate, until two in a row give the same estimate."""

    _learner: Learner
    _instruments: StateActionFeatures | None = None

    def __init__(
        self, problem: Problem, session: Session, features: StateActionFeatures, batch_size: int, cycle: int
    ) -> None:
        self._problem, self._session = problem, session
        self._cycle = cycle if session.steps is None else min(cycle, math.ceil(session.steps / 2))
        self._value_func = ValueFunction(features)
        self._solver = Solver(problem, features)
        self._batches = InMemoryBatches(problem.transitions, batch_size)
        self._action_weights = mix(np.ones_like(problem.affinity), problem.affinity, 0.7)
        self._row_weights = self._action_weights
        self._readings: list[float] = []

    def save(self) -> dict[str, Any]:
        return {"row_weights": self._row_weights, "readings": self._readings}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._row_weights, self._readings = state["row_weights"], list(state["readings"])

    def finish(self) -> Fit:
        """Trains, or resumes training, to the end."""
        session, learner = self._session, self._learner
        checkpointer = Checkpointer(
            {"learner": learner, "training": self},
            directory=session.directory,
            subdirectory=session.name,
            enable_checkpointing=session.directory is not None,
        )
        session.watcher.start(learner.num_steps)
        solution = self._solve() if checkpointer.restored else None
        while solution is None or not self._is_done(solution):
            self._train()
            solution = self._solve()
            self._readings.append(solution.value)
            session.watcher.record({"steps": learner.num_steps, "value": solution.value})
            checkpointer.save(force=True)
        session.watcher.advance(1)
        features, steps = self._value_func.feature, learner.num_steps
        return Fit(features, solution, self._row_weights, steps, self._agree(solution), self._instruments)

    def _train(self) -> None:
        """Trains to the end of the cycle."""
        start = self._learner.num_steps
        stop = (start // self._cycle + 1) * self._cycle
        for mark in np.unique(np.linspace(start, stop, _ROUNDS_IN_A_CYCLE + 1).round())[1:]:
            self._before_round()
            self._batches.reweight(self._row_weights)
            self._learner.run(int(mark) - self._learner.num_steps)
            self._session.watcher.record({"steps": int(mark), **self._learner.metrics})
            self._session.watcher.advance(0.9 * mark / (self._session.steps or max(stop, 2 * self._cycle)))

    def _before_round(self) -> None:
        """Lets a method adjust itself between updates."""

    def _prior(self) -> np.ndarray:
        return self._value_func.weight.numpy()[:, 0].astype(np.float64)

    def _solve(self) -> Solution:
        return self._solver.exact(self._prior())

    def _agree(self, solution: Solution) -> bool:
        tolerance = max(2 * solution.standard_error, 0.02 * self._problem.question.scale)
        return len(self._readings) > 1 and abs(self._readings[-1] - self._readings[-2]) <= tolerance

    def _is_done(self, solution: Solution) -> bool:
        if self._session.steps is not None:
            return self._learner.num_steps >= self._session.steps
        return self._agree(solution) or len(self._readings) >= _MAX_CYCLES


class _FQETraining(_Training):
    def __init__(self, problem: Problem, session: Session) -> None:
        features = _new_features(problem, session.seed)
        super().__init__(problem, session, features, batch_size=256, cycle=cycle_steps(problem.question.reach))
        self._learner = FQELearner(
            self._value_func,
            None,
            problem.question.discount,
            self._batches,
            learning_rate=annealed(6e-3, self._cycle),
            checkpoint=False,
            seed=session.seed,
        )

    def _before_round(self) -> None:
        """Solves the last layer, and turns the batches toward the states that the target visits."""
        assert isinstance(self._learner, FQELearner)
        if not (step := self._learner.num_steps):
            return
        rng = np.random.default_rng([self._session.seed, step])
        weight, density_ratios, noise = self._solver.rough(self._prior(), self._row_weights, rng)
        self._value_func.weight.assign(weight[:, None].astype(np.float32))
        update_target(self._learner.target_value_func, self._learner.value_func)
        self._value_func.feature.input_layer.set_sparsity(self._problem.question.log.num_transitions, noise)
        if step >= self._cycle / 2:  # Before that, the features are too raw to say where the target goes.
            self._row_weights = mix(self._action_weights, np.maximum(density_ratios, 0), 0.4)


class _DFIVTraining(_Training):
    def __init__(self, problem: Problem, session: Session, warm_start: Fit | None) -> None:
        if warm_start is None:
            features, instruments = (_new_features(problem, [session.seed, role]) for role in range(2))
            cycle, rate = cycle_steps(problem.question.reach), 3e-3
        else:
            features, instruments = (copy.deepcopy(warm_start.features) for _ in range(2))
            name = f"{session.name}-after-{warm_start.steps}"  # A longer first fit is another start.
            session = dataclasses.replace(session, steps=_WARM_DFIV_STEPS, name=name)
            cycle, rate = _WARM_DFIV_STEPS, 1e-4
        super().__init__(problem, session, features, batch_size=1024, cycle=cycle)
        if warm_start is not None:
            self._row_weights = warm_start.row_weights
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
            seed=session.seed,
        )


def _new_features(problem: Problem, seed: Any) -> StateActionFeatures:
    data = problem.question.data
    width = int(np.clip(160 // (data.num_actions or 1), 8, 64))  # Each discrete action has its own copy.
    return StateActionFeatures(data, (64, width), seed=seed)
