"""Runs a learner in cycles that save and resume, and solves the last layer at the end of each."""

from __future__ import annotations

import copy
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import acme
import numpy as np
import tensorflow as tf

from acme_ext.errors import InputError, InputWarning
from acme_ext.learners import Learner
from acme_ext.networks import StateActionFeatures, ValueFunction
from acme_ext.ope.fit import Fit, Member, Plan
from acme_ext.ope.problem import Problem, Solver, mix
from acme_ext.ope.question import FOLDS, Question
from acme_ext.replay import InMemoryBatches
from acme_ext.saving.archive import DamagedError
from acme_ext.saving.guarded import GuardedCheckpointer

_MOST_CYCLES = 7
_STEPS_AT_ONCE = 100  # A fit can save, and stop, only between calls.


class Training(acme.Saveable):
    """Runs a learner in cycles, each with an annealed learning rate, until the estimate stops drifting.

    The first cycle sees every row and is only a start. Each later one leaves out a fold, and ends in a member.
    A subclass sets `_learner`, to train `_value_func` on `_batches`.
    """

    _learner: Learner
    _instruments: StateActionFeatures | None = None

    def __init__(self, problem: Problem, plan: Plan, features: StateActionFeatures, batch_size: int) -> None:
        self._problem, self._plan = problem, plan
        self._fewest_cycles = 1 if plan.brief else 1 + FOLDS
        usual = _cycle_steps(problem.question) // (2 if plan.brief else 1)
        self._cycle = math.ceil(plan.steps / self._fewest_cycles) if plan.steps else usual
        self._value_func = ValueFunction(features)
        self._solver = Solver(problem, features)
        self._batches = InMemoryBatches(problem.transitions, batch_size)
        self._action_weights = mix(np.ones_like(problem.affinity), problem.affinity, 0.7)
        self._row_weights = self._action_weights
        self._cycles = 0
        self._marks: list[int] = []  # The steps that bound the rounds of this cycle, from the current round's start.
        self._members: list[Member] = []
        self._kept: list[list[np.ndarray]] = []  # The members' variables, from which a resumed run solves them again.

    def save(self) -> dict[str, Any]:
        return {"row_weights": self._row_weights, "cycles": self._cycles, "members": self._kept, "marks": self._marks}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._row_weights, self._cycles, self._kept = state["row_weights"], state["cycles"], list(state["members"])
        self._marks = list(state.get("marks", ()))

    def finish(self) -> Fit:
        """Trains, or resumes training, to the end."""
        plan, learner = self._plan, self._learner
        checkpointer = self._resume()
        if learner.num_steps > (plan.steps or math.inf):
            raise InputError(
                f"{plan.directory} holds a fit of {learner.num_steps} steps. "
                "Give --steps that many or more, leave it out, or choose another folder."
            )
        self._members = [self._member(kept) for kept in self._kept]
        plan.watcher.start(learner.num_steps, self._is_done())
        while not self._is_done():
            start = learner.num_steps
            self._train(checkpointer, fold=self._cycles % FOLDS if self._cycles else -1)
            self._cycles += 1
            if self._cycles > 1 or plan.brief:
                kept = [variable.numpy() for variable in self._value_func.variables]
                self._kept = [*self._kept, kept][-FOLDS:]
                self._members = [*self._members, self._member(kept)][-FOLDS:]
                if learner.num_steps > start:  # With fewer steps than cycles, some are empty.
                    plan.watcher.record({"steps": learner.num_steps, "value": self._members[-1].solution.value})
            checkpointer.save(force=True)
            plan.watcher.advance(0.95 * min(1, self._cycles / self._fewest_cycles))
        plan.watcher.advance(1)
        self._batches.close()
        return Fit(tuple(self._members), self._row_weights, learner.num_steps, self._settled(), self._instruments)

    def _resume(self) -> GuardedCheckpointer:
        """A short fit has only one checkpoint to fall back on. It is soon done again."""
        plan = self._plan
        restore = functools.partial(
            GuardedCheckpointer,
            {"learner": self._learner, "training": self},
            directory=plan.directory,
            subdirectory=plan.name,
            time_delta_minutes=plan.checkpoint_interval_minutes,
            enable_checkpointing=plan.directory is not None,
        )
        try:
            return restore()
        except DamagedError:
            warnings.warn(f"No checkpoint of {plan.name} is whole, so it is fitted anew.", InputWarning, stacklevel=2)
            for path in Path(plan.directory or "", "checkpoints", plan.name).glob("*.npz"):
                path.replace(path.with_suffix(".damaged"))
            return restore()

    def _train(self, checkpointer: GuardedCheckpointer, fold: int) -> None:
        """Trains to the end of the cycle, without the rows of `fold`."""
        learner, seen = self._learner, self._problem.question.folds != fold
        self._marks = self._marks or self._rounds()
        total = max(self._marks[-1], self._fewest_cycles * self._cycle)
        while len(self._marks) > 1:
            start, stop = self._marks[:2]
            if learner.num_steps == start:
                self._before_round()
            self._batches.reweight(self._row_weights * seen if seen.any() else self._row_weights)
            for done in range(learner.num_steps, stop, _STEPS_AT_ONCE):
                learner.run(min(_STEPS_AT_ONCE, stop - done))
                if learner.num_steps == stop:
                    self._plan.watcher.record({"steps": stop, **learner.metrics})
                    del self._marks[0]
                if len(self._marks) > 1:  # The end of a cycle is saved with its member.
                    self._pause(checkpointer, 0.95 * learner.num_steps / total)
        self._marks = []

    def _rounds(self) -> list[int]:
        """Returns the steps that bound the rounds of the next cycle."""
        start = self._learner.num_steps
        stop = max(start, min((start // self._cycle + 1) * self._cycle, self._plan.steps or math.inf))
        return np.unique(np.linspace(start, stop, 1 + (2 if self._cycles else 4)).round()).astype(int).tolist()

    def _pause(self, checkpointer: GuardedCheckpointer, share: float) -> None:
        """Saves if that is due, or if the watcher ends the fit."""
        try:
            self._plan.watcher.advance(share)
        except BaseException:
            checkpointer.save(force=True)
            raise
        checkpointer.save()

    def _before_round(self) -> None:
        """Lets a method adjust itself between updates."""

    def _member(self, variables: list[np.ndarray]) -> Member:
        """Solves for these values of the network's variables, and leaves the network as it was."""
        live, now = self._value_func.variables, [variable.numpy() for variable in self._value_func.variables]
        _assign(live, variables)
        member = Member(copy.deepcopy(self._value_func.feature), *self._solver.exact(self._prior()))
        _assign(live, now)
        return member

    def _prior(self) -> np.ndarray:
        return self._value_func.weight.numpy()[:, 0].astype(np.float64)

    def _settled(self) -> bool:
        question, oldest, newest = self._problem.question, self._members[0].solution, self._members[-1].solution
        noise = np.linalg.norm(question.by_row(newest.density_ratios * newest.residuals))
        before, now = (np.average(each.residuals**2, weights=self._action_weights) for each in (oldest, newest))
        still_learning = before - now > max(0.1 * before, (0.05 * question.scale) ** 2)
        return bool(abs(newest.value - oldest.value) <= 3 * noise + question.tolerance and not still_learning)

    def _is_done(self) -> bool:
        if self._marks or self._cycles < self._fewest_cycles:
            return False
        if self._plan.steps is not None:
            return self._learner.num_steps >= self._plan.steps
        return self._settled() or self._cycles >= _MOST_CYCLES


def _cycle_steps(question: Question) -> int:
    """Returns the length of a cycle. Solves carry values any distance at once, so it grows slowly with the reach."""
    size = np.clip(math.sqrt(question.data.num_transitions / 50_000), 0.4, 1)
    reach = min(question.reach, 3 * question.data.num_transitions / max(1, question.data.terminated.sum()))
    return 20 * round(size * (40 + 12 * math.log2(max(reach, 5) / 5)))


def _assign(variables: Sequence[tf.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
