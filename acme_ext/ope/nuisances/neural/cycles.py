"""Runs a learner in cycles that save and resume. The last few each end in a member of an ensemble."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import acme
import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners import Learner
from acme_ext.learners.common.optimizers import LearningRate, annealed
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.diagnostics.convergence import not_converged
from acme_ext.ope.log_task import FOLDS
from acme_ext.ope.nuisances.neural import checkpoints
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.replay import InMemoryBatches
from acme_ext.saving.guarded import GuardedCheckpointer

_RECIPE = 2  # Fits are a cache. Raising this discards those that an earlier recipe left in a run folder.
_MOST_CYCLES = 7
_STEPS_AT_ONCE = 100  # A fit can save, and stop, only between calls.


class Member(Protocol):
    """What a network gives at the end of one cycle."""

    @property
    def on_log(self) -> QOnLog: ...


_Member = TypeVar("_Member", bound=Member)


class Plan(NamedTuple):
    """What an estimator asks of its training.

    Attributes:
      name: Under which its curves and checkpoints are kept.
      variant: Tells its checkpoints from those of other settings.
      batch_size: The rows in an update.
      pace: The length of a cycle, as a multiple of FQE's.
    """

    name: str
    variant: str
    batch_size: int
    pace: float


class Cycles(acme.Saveable, Generic[_Member]):
    """Trains in cycles, each with an annealed learning rate, until the estimate stops drifting.

    The first cycle sees every row and is only a start. Each later one leaves out a fold, and ends in a member.

    Attributes:
      network: The module whose variables make a member. A subclass sets it, and then calls `start`.
      row_weights: How often each row is drawn.
      leaves_out_folds: Whether the later cycles do so.
    """

    network: snt.Module
    leaves_out_folds: ClassVar[bool] = True

    def __init__(self, plan: Plan, system: BellmanSystem) -> None:
        self.plan = plan
        self.system = system
        self.task = system.task
        options = self.task.options
        self._fewest_cycles = 1 if options.brief else 1 + FOLDS
        usual = math.ceil(plan.pace * _cycle_steps(system) / (2 if options.brief else 1))
        self.cycle = math.ceil(options.steps / self._fewest_cycles) if options.steps else usual
        self.row_weights = self._first_weights = system.sample_weights
        self._cycles = 0
        self._marks: list[int] = []  # The steps that bound the rounds of this cycle, from the current round's start.
        self._members: list[_Member] = []
        self._kept: list[list[np.ndarray]] = []  # The members' variables, from which a resumed run makes them again.

    def start(self) -> None:
        """Makes the learner, once the networks and the rows are ready."""
        self._first_weights = self.row_weights
        self.batches = InMemoryBatches(self.system.transitions, self.plan.batch_size)
        seed = self.task.options.seed
        # XLA would save a second a fit, and keep 17 MB for each until the process ends.
        self.learner = self.make_learner(dataset=self.batches, checkpoint=False, seed=seed, jit_compile=False)

    @abc.abstractmethod
    def make_learner(self, **options: Any) -> Learner:
        """Returns a learner that trains `network`. It takes the target's actions from its batches."""

    @abc.abstractmethod
    def make_member(self) -> _Member:
        """Returns what `network` gives as it is now."""

    def before_round(self, step: int) -> None:
        """Runs a few times in each cycle, and may change the network or `row_weights`."""

    def after_cycle(self) -> None:
        """Runs before the network's variables are kept as a member."""

    def rate(self, peak: float) -> LearningRate:
        """Returns a learning rate that is annealed within each cycle."""
        return annealed(peak, self.cycle)

    def save(self) -> dict[str, Any]:
        return {"row_weights": self.row_weights, "cycles": self._cycles, "members": self._kept, "marks": self._marks}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.row_weights = state["row_weights"]
        self._cycles = state["cycles"]
        self._kept, self._marks = list(state["members"]), list(state["marks"])

    def run(self) -> tuple[list[_Member], list[Caveat]]:
        """Trains, or resumes training, to the end. Returns the members, oldest first, and what went amiss."""
        options = self.task.options
        learner = self.learner
        name = self.plan.name
        checkpointer = self._resume()
        monitor = options.monitor
        if learner.num_steps > (options.steps or math.inf):
            raise InputError(
                f"{options.directory} holds a fit of {learner.num_steps} steps. "
                "Give --steps that many or more, leave it out, or choose another folder."
            )
        self._members = [self._member(kept) for kept in self._kept]
        monitor.start(name, learner.num_steps, self._is_done())
        while not self._is_done():
            start = learner.num_steps
            self._train(checkpointer, fold=self._cycles % FOLDS if self._cycles and self.leaves_out_folds else -1)
            self._cycles += 1
            if self._cycles > 1 or options.brief:
                self.after_cycle()
                kept = [variable.numpy() for variable in self.network.variables]
                self._kept = [*self._kept, kept][-FOLDS:]
                self._members = [*self._members, self.make_member()][-FOLDS:]
                if learner.num_steps > start:  # With fewer steps than cycles, some are empty.
                    monitor.record(name, {"steps": learner.num_steps, "value": self._members[-1].on_log.value})
            checkpointer.save(force=True)
            monitor.advance(name, 0.95 * min(1, self._cycles / self._fewest_cycles))
        monitor.advance(name, 1)
        self.batches.close()
        return self._members, [] if self._settled() else [not_converged(name, learner.num_steps)]

    def _resume(self) -> GuardedCheckpointer:
        """The checkpoint is filed under what the policy does, so a policy that was edited is fitted anew."""
        options = self.task.options
        version = f"v{_RECIPE}-{self.task.target.fingerprint(self.task.log)}{self.plan.variant}"
        state = {"learner": self.learner, "training": self}
        return checkpoints.resume(options, options.subdirectory, self.plan.name, version, state)

    def _train(self, checkpointer: GuardedCheckpointer, fold: int) -> None:
        """Trains to the end of the cycle, without the rows of `fold`."""
        learner = self.learner
        monitor = self.task.options.monitor
        name = self.plan.name
        seen = self.system.rows.repeat(self.task.folds()) != fold
        self._marks = self._marks or self._rounds()
        total = max(self._marks[-1], self._fewest_cycles * self.cycle)
        while len(self._marks) > 1:
            start, stop = self._marks[:2]
            if learner.num_steps == start > 0:
                self.before_round(start)
            self.batches.reweight(self.row_weights * seen if seen.any() else self.row_weights)
            for done in range(learner.num_steps, stop, _STEPS_AT_ONCE):
                learner.run(min(_STEPS_AT_ONCE, stop - done))
                if learner.num_steps == stop:
                    monitor.record(name, {"steps": stop, **learner.metrics})
                    del self._marks[0]
                if len(self._marks) > 1:  # The end of a cycle is saved with its member.
                    checkpoints.pause(checkpointer, monitor, name, 0.95 * learner.num_steps / total)
        self._marks = []

    def _rounds(self) -> list[int]:
        """Returns the steps that bound the rounds of the next cycle."""
        start = self.learner.num_steps
        stop = max(start, min((start // self.cycle + 1) * self.cycle, self.task.options.steps or math.inf))
        return np.unique(np.linspace(start, stop, 1 + (2 if self._cycles else 4)).round()).astype(int).tolist()

    def _member(self, variables: list[np.ndarray]) -> _Member:
        """Makes one from these values of the network's variables, and leaves the network as it was."""
        live = self.network.variables
        now = [variable.numpy() for variable in self.network.variables]
        _assign(live, variables)
        member = self.make_member()
        _assign(live, now)
        return member

    def _settled(self) -> bool:
        """Whether the oldest and the newest member give the same estimate, and fit about as well."""
        task = self.task
        oldest = self._members[0].on_log
        newest = self._members[-1].on_log
        noise = np.linalg.norm(task.by_row(newest.errors))
        weights = self._first_weights[: len(newest.errors)]
        before, now = (np.average(each.residuals**2, weights=weights) for each in (oldest, newest))
        still_learning = before - now > max(0.1 * before, (0.05 * task.scale) ** 2)
        return bool(abs(newest.value - oldest.value) <= 3 * noise + task.tolerance and not still_learning)

    def _is_done(self) -> bool:
        if self._marks or self._cycles < self._fewest_cycles:
            return False
        if (steps := self.task.options.steps) is not None:
            return self.learner.num_steps >= steps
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
