"""Trains Q = φ·w, and ends with the method's own w or with the LSTD solve that all methods can share.

The solve is on the whole log: on one batch it moves the estimate by tens of percent. A damped solve also runs during
training, since gradients carry values only one step at a time.
"""

from __future__ import annotations

import copy
import warnings
from typing import ClassVar, Literal

import numpy as np
import sonnet as snt

from acme_ext.errors import InputWarning
from acme_ext.networks import ValueFunction
from acme_ext.networks.layers.normalization import BatchNorm
from acme_ext.networks.layers.randomness import Dropout
from acme_ext.ope.nuisances.logger.propensities import mix
from acme_ext.ope.nuisances.neural.cycles import Cycles, Plan
from acme_ext.ope.nuisances.neural.ensemble import LinearQ, QEnsemble
from acme_ext.ope.nuisances.neural.system import BellmanSystem, OwnWeights, Solver

LastLayer = Literal["own", "lstd"]


class Training(Cycles[LinearQ]):
    """A method is a subclass that supplies the learner.

    With the shared solve, the batches also turn toward where the target goes. With its own last layer, a method gets
    no help from that solve: its batches are uniform, and only its learner moves w.

    Attributes:
      jumps: Whether the shared solve also moves the last layer between rounds.
      uses_modes: Whether the learner runs dropout and batch norm as in training.
      helpers: The other networks to snapshot.
    """

    jumps: ClassVar[bool] = True
    uses_modes: ClassVar[bool] = False

    def __init__(
        self, plan: Plan, system: BellmanSystem, value_func: ValueFunction, last_layer: LastLayer | None = "lstd"
    ) -> None:
        super().__init__(plan, system)
        self.network = self.value_func = value_func
        self.helpers: dict[str, snt.Module] = {}
        self._is_own = last_layer == "own"
        self._solver = OwnWeights(system, value_func.feature) if self._is_own else self.make_solver()
        if not self._is_own:
            self.row_weights = self._by_action = system.sample_weights * _toward_the_targets_actions(system)
        self.start()
        if self.has_modes and not self.uses_modes and not value_func.weight.numpy().any():
            message = f"Dropout and batch norm in network have no effect on {plan.name}. Only fqe trains with them."
            warnings.warn(message, InputWarning, stacklevel=2)

    def make_solver(self) -> Solver:
        """Returns what solves the last layer."""
        return Solver(self.system, self.value_func.feature)

    def after_jump(self, noise: float) -> None:
        """Lets a method follow a move of the last layer, after which the residuals have the spread `noise`."""

    @property
    def has_modes(self) -> bool:
        """Whether Q holds dropout or batch norm."""
        return any(isinstance(module, Dropout | BatchNorm) for module in self.value_func.submodules)

    def finish(self) -> QEnsemble:
        """Trains, or resumes training, to the end."""
        members, caveats = self.run()
        is_fixed_point = type(self._solver) is Solver  # The whole log's correction leads to LSTD's solution.
        return QEnsemble(self.system, members, self.learner.num_steps, caveats, self.helpers, is_fixed_point)

    def before_round(self, step: int) -> None:
        """Solves the last layer, and turns the batches toward the states that the target visits."""
        if self._is_own:
            return
        rng = np.random.default_rng([self.task.options.seed, step])
        weight, density_ratios, noise = self._solver.rough(self._weight(), self.row_weights, rng)
        if self.jumps:
            self.value_func.weight.assign(weight[:, None].astype(np.float32))
            self.after_jump(noise)
        if step >= self.cycle / 2:  # Before that, the features are too raw to say where the target goes.
            self.row_weights = mix(self._by_action, np.maximum(density_ratios, 0), 0.4)

    def make_member(self) -> LinearQ:
        return LinearQ(copy.deepcopy(self.value_func.feature), *self._solver.exact(self._weight()))

    def _weight(self) -> np.ndarray:
        return self.value_func.weight.numpy()[:, 0].astype(np.float64)


def _toward_the_targets_actions(system: BellmanSystem) -> np.ndarray:
    return mix(np.ones_like(system.kernel_weights), system.kernel_weights, 0.7)
