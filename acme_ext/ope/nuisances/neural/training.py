"""Runs a learner in cycles that save and resume, and solves the last layer at the end of each."""

from __future__ import annotations

import abc
import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import acme
import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, InputWarning
from acme_ext.learners import Learner
from acme_ext.learners.optimizers import LearningRate, annealed
from acme_ext.networks import Scaling, StateActionFeatures, ValueFunction
from acme_ext.networks.normalization import BatchNorm
from acme_ext.networks.randomness import Dropout
from acme_ext.networks.value import solvable_width
from acme_ext.ope.diagnostics.convergence import not_converged
from acme_ext.ope.nuisances.logger.propensities import mix
from acme_ext.ope.nuisances.neural import checkpoints
from acme_ext.ope.nuisances.neural.ensemble import LinearQ, QEnsemble
from acme_ext.ope.nuisances.neural.rows import level_counts
from acme_ext.ope.nuisances.neural.system import BellmanSystem, Solver
from acme_ext.ope.task import FOLDS, EvaluationTask
from acme_ext.replay import InMemoryBatches
from acme_ext.saving.guarded import GuardedCheckpointer

_RECIPE = 2  # Fits are a cache. Raising this discards those that an earlier recipe left in a run folder.
_MOST_CYCLES = 7
_STEPS_AT_ONCE = 100  # A fit can save, and stop, only between calls.


class Training(acme.Saveable):
    """Trains Q = φ·w in cycles, each with an annealed learning rate, until the estimate stops drifting.

    The first cycle sees every row and is only a start. Each later one leaves out a fold, and ends in a member.
    A method is a subclass that supplies the learner. Every setting follows from the task alone.

    Attributes:
      batch_size: The rows in an update.
      widest: The most features that Q has for each discrete action.
      pace: The length of a cycle, as a multiple of FQE's.
      ramps: Whether the first layer sees ramps between quantiles. They let a Q that is trained on its own residual
        fit the noise.
      jumps: Whether the last layer moves to its fixed point between rounds.
      uses_modes: Whether the learner runs dropout and batch norm as in training.
      helpers: The other networks to snapshot.
    """

    batch_size: ClassVar[int] = 256
    widest: ClassVar[int] = 64
    pace: ClassVar[float] = 1.0
    ramps: ClassVar[bool] = False
    jumps: ClassVar[bool] = True
    uses_modes: ClassVar[bool] = False

    def __init__(self, name: str, task: EvaluationTask, start: LinearQ | None = None) -> None:
        """Takes the estimator's name, and a Q function to go on from in place of random weights."""
        self.task, self.system, self._name, self._options = task, self.make_system(task), name, task.options
        self._fewest_cycles, steps = 1 if task.options.brief else 1 + FOLDS, task.options.steps
        usual = math.ceil(self.pace * _cycle_steps(self.system) / (2 if task.options.brief else 1))
        self.cycle = math.ceil(steps / self._fewest_cycles) if steps else usual
        self._origin = "" if start is None else f"-warm-{start.on_log.value:.6g}"
        self.value_func = ValueFunction(self.new_features() if start is None else copy.deepcopy(start.features))
        if start is not None:
            self.value_func.weight.assign(start.weight[:, None].astype(np.float32))
        self.helpers: dict[str, snt.Module] = {}
        self._solver = self.make_solver()
        self._batches = InMemoryBatches(self.system.transitions, self.batch_size)
        self._action_weights = self.system.sample_weights * mix(
            np.ones_like(self.system.kernel_weights), self.system.kernel_weights, 0.7
        )
        self._row_weights = self._action_weights
        self._cycles = 0
        self._marks: list[int] = []  # The steps that bound the rounds of this cycle, from the current round's start.
        self._members: list[LinearQ] = []
        self._kept: list[list[np.ndarray]] = []  # The members' variables, from which a resumed run solves them again.
        # XLA would save a second a fit, and keep 17 MB for each until the process ends.
        self.learner = self.make_learner(
            dataset=self._batches, checkpoint=False, seed=task.options.seed, jit_compile=False
        )
        if self.has_modes and not self.uses_modes and start is None:
            message = f"Dropout and batch norm in network have no effect on {name}. Only fqe trains with them."
            warnings.warn(message, InputWarning, stacklevel=2)

    @abc.abstractmethod
    def make_learner(self, **options: Any) -> Learner:
        """Returns a learner that trains `value_func`. It takes the target's actions from its batches."""

    def make_system(self, task: EvaluationTask) -> BellmanSystem:
        """Returns the rows to train on."""
        return BellmanSystem(task)

    def make_solver(self) -> Solver:
        """Returns what solves the last layer."""
        return Solver(self.system, self.value_func.feature)

    def after_jump(self, noise: float) -> None:
        """Lets a method follow a move of the last layer, after which the residuals have the spread `noise`."""

    def rate(self, peak: float) -> LearningRate:
        """Returns a learning rate that is annealed within each cycle."""
        return annealed(peak, self.cycle)

    def new_features(self, role: int = 0, narrow: bool = False) -> StateActionFeatures:
        """Returns random features of the rows. Those of each role are drawn apart."""
        data, seed = (
            self.system.rows.data,
            np.random.default_rng([self._options.seed, role] if role else self._options.seed),
        )
        width = min(solvable_width(data), self.widest if data.num_actions else 64)
        sizes = self._options.network or (64, width // (2 if narrow else 1))
        scaling = Scaling.fit(data.observations, expect_blanks=True, level_counts=level_counts(self.task))
        return StateActionFeatures(data, sizes, seed=seed, scaling=scaling, ramps=self.ramps)

    @property
    def has_modes(self) -> bool:
        """Whether Q holds dropout or batch norm."""
        return any(isinstance(module, Dropout | BatchNorm) for module in self.value_func.submodules)

    def save(self) -> dict[str, Any]:
        return {"row_weights": self._row_weights, "cycles": self._cycles, "members": self._kept, "marks": self._marks}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._row_weights, self._cycles = state["row_weights"], state["cycles"]
        self._kept, self._marks = list(state["members"]), list(state["marks"])

    def finish(self) -> QEnsemble:
        """Trains, or resumes training, to the end."""
        options, learner, monitor = self._options, self.learner, self._options.monitor
        checkpointer = self._resume()
        if learner.num_steps > (options.steps or math.inf):
            raise InputError(
                f"{options.directory} holds a fit of {learner.num_steps} steps. "
                "Give --steps that many or more, leave it out, or choose another folder."
            )
        self._members = [self._member(kept) for kept in self._kept]
        monitor.start(self._name, learner.num_steps, self._is_done())
        while not self._is_done():
            start = learner.num_steps
            self._train(checkpointer, fold=self._cycles % FOLDS if self._cycles else -1)
            self._cycles += 1
            if self._cycles > 1 or options.brief:
                kept = [variable.numpy() for variable in self.value_func.variables]
                self._kept = [*self._kept, kept][-FOLDS:]
                self._members = [*self._members, self._member(kept)][-FOLDS:]
                if learner.num_steps > start:  # With fewer steps than cycles, some are empty.
                    monitor.record(self._name, {"steps": learner.num_steps, "value": self._members[-1].on_log.value})
            checkpointer.save(force=True)
            monitor.advance(self._name, 0.95 * min(1, self._cycles / self._fewest_cycles))
        monitor.advance(self._name, 1)
        self._batches.close()
        caveats = [] if self._settled() else [not_converged(self._name, learner.num_steps)]
        is_fixed_point = type(self._solver) is Solver  # The whole log's correction leads to LSTD's solution.
        return QEnsemble(self.system, self._members, learner.num_steps, caveats, self.helpers, is_fixed_point)

    def _resume(self) -> GuardedCheckpointer:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        version = f"v{_RECIPE}-{self.task.target.fingerprint(self.task.log)}{self._origin}"
        state = {"learner": self.learner, "training": self}
        return checkpoints.resume(self._options, self._options.subdirectory, self._name, version, state)

    def _train(self, checkpointer: GuardedCheckpointer, fold: int) -> None:
        """Trains to the end of the cycle, without the rows of `fold`."""
        learner, seen = self.learner, self.system.rows.repeat(self.task.folds()) != fold
        self._marks = self._marks or self._rounds()
        total = max(self._marks[-1], self._fewest_cycles * self.cycle)
        while len(self._marks) > 1:
            start, stop = self._marks[:2]
            if learner.num_steps == start > 0:
                self._steer(start)
            self._batches.reweight(self._row_weights * seen if seen.any() else self._row_weights)
            for done in range(learner.num_steps, stop, _STEPS_AT_ONCE):
                learner.run(min(_STEPS_AT_ONCE, stop - done))
                if learner.num_steps == stop:
                    self._options.monitor.record(self._name, {"steps": stop, **learner.metrics})
                    del self._marks[0]
                if len(self._marks) > 1:  # The end of a cycle is saved with its member.
                    checkpoints.pause(checkpointer, self._options.monitor, self._name, 0.95 * learner.num_steps / total)
        self._marks = []

    def _rounds(self) -> list[int]:
        """Returns the steps that bound the rounds of the next cycle."""
        start = self.learner.num_steps
        stop = max(start, min((start // self.cycle + 1) * self.cycle, self._options.steps or math.inf))
        return np.unique(np.linspace(start, stop, 1 + (2 if self._cycles else 4)).round()).astype(int).tolist()

    def _steer(self, step: int) -> None:
        """Solves the last layer, and turns the batches toward the states that the target visits."""
        rng = np.random.default_rng([self._options.seed, step])
        weight, density_ratios, noise = self._solver.rough(self._prior(), self._row_weights, rng)
        if self.jumps:
            self.value_func.weight.assign(weight[:, None].astype(np.float32))
            self.after_jump(noise)
        if step >= self.cycle / 2:  # Before that, the features are too raw to say where the target goes.
            self._row_weights = mix(self._action_weights, np.maximum(density_ratios, 0), 0.4)

    def _member(self, variables: list[np.ndarray]) -> LinearQ:
        """Solves for these values of the network's variables, and leaves the network as it was."""
        live, now = self.value_func.variables, [variable.numpy() for variable in self.value_func.variables]
        _assign(live, variables)
        member = LinearQ(copy.deepcopy(self.value_func.feature), *self._solver.exact(self._prior()))
        _assign(live, now)
        return member

    def _prior(self) -> np.ndarray:
        return self.value_func.weight.numpy()[:, 0].astype(np.float64)

    def _settled(self) -> bool:
        """Whether the oldest and the newest member give the same estimate, and fit about as well."""
        task, oldest, newest = self.task, self._members[0].on_log, self._members[-1].on_log
        noise, weights = np.linalg.norm(task.by_row(newest.errors)), self._action_weights[: len(newest.errors)]
        before, now = (np.average(each.residuals**2, weights=weights) for each in (oldest, newest))
        still_learning = before - now > max(0.1 * before, (0.05 * task.scale) ** 2)
        return bool(abs(newest.value - oldest.value) <= 3 * noise + task.tolerance and not still_learning)

    def _is_done(self) -> bool:
        if self._marks or self._cycles < self._fewest_cycles:
            return False
        if self._options.steps is not None:
            return self.learner.num_steps >= self._options.steps
        return self._settled() or self._cycles >= _MOST_CYCLES


def _cycle_steps(system: BellmanSystem) -> int:
    """Returns the length of a cycle. Solves carry values any distance at once, so it grows slowly with the horizon."""
    data = system.rows.data
    size = np.clip(math.sqrt(data.num_transitions / 50_000), 0.4, 1)
    horizon = min(system.task.effective_horizon, 3 * data.num_transitions / max(1, data.terminated.sum()))
    return 20 * round(size * (40 + 12 * math.log2(max(horizon, 5) / 5)))


def _assign(variables: Sequence[tf.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
