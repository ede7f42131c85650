"""ω from the flow equation: the target's visits to any set of states are those that start there and those that arrive.

With discrete actions, ω is π/μ times a ratio of states, and only that ratio is fitted (Liu et al. 2018). A continuous
target may have no density, so there ω is fitted whole (Uehara et al. 2020).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.ope.cache import per_policy
from acme_ext.ope.nuisances import stages
from acme_ext.ope.nuisances.features.basis import basis_of
from acme_ext.ope.nuisances.linear.design import Design
from acme_ext.ope.nuisances.linear.equation import Equation
from acme_ext.ope.nuisances.logger import propensities, support
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.task import EvaluationTask

_MOST_RESCALING = 2.0  # A flow that is further out of balance in held-out rows is wrong in more than its scale.


class StagedRatios(NamedTuple):
    """ω on a log, each row's by the fit that has not seen it.

    Attributes:
      states: How often the target is in each row's state, over how often the log is, at each stage `[S + 1, N]`.
      ratios: ω at each stage `[S + 1, N]`.
      outflow: The share that ends, is discounted away or leaves the log's support. All must, so it should be 1.
    """

    states: np.ndarray
    ratios: np.ndarray
    outflow: float


class Flow:
    """ω = weight·φ·α, with an α for each fold and, under a horizon, for each step.

    Attributes:
      on_log: ω on the task's log.
    """

    def __init__(self, task: EvaluationTask, is_whole: bool) -> None:
        """`is_whole` is whether φ sees the action. Otherwise the weight is the ratio of the actions."""
        self._task = task
        self._is_whole = is_whole
        design = ridge.design_of(task) if is_whole else Design(task, basis_of(task, False), with_actions=False)
        weights, lost = self._row_weights(task)
        plain = Equation(design, weights + lost, weights * task.carry, rewards=None)
        for equation in dict.fromkeys([plain.with_level_effects(), plain]):  # Level effects can make the flow run away.
            self._design = equation.design
            self._alphas = _by_stage(equation)
            self.on_log = self._evaluate(self._design)
            if 1 / _MOST_RESCALING < self.on_log.outflow < _MOST_RESCALING:
                break
        self._design.release()

    def on(self, part: EvaluationTask) -> StagedRatios:
        """Returns ω on another part of the stream."""
        return self._evaluate(self._design.on(part))

    def _row_weights(self, task: EvaluationTask) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weight of each row `[N]`, and the chance that the target leaves the support in its state."""
        if self._is_whole:
            return ridge.row_weights(task), np.zeros(task.log.num_transitions)
        lost = support.unsupported(task, 1.0).sum(1, float)
        counts = task.units.weights
        if task.log.num_actions:
            return counts * propensities.importance_ratios(task), counts * lost
        return counts * propensities.kernel_weights(task) * (1 - lost), counts * lost

    def _evaluate(self, design: Design) -> StagedRatios:
        """Scales ω so that all that starts flows out. A constant error in Q then cancels exactly."""
        task = design.task
        found = np.zeros((self._alphas.shape[1], design.task.log.num_transitions))
        for fold, rows, now, _ in design.blocks():
            found[:, rows] = self._alphas[fold] @ now.T
        (weights, lost) = self._row_weights(task)
        states = found[:-1]
        last = found[-1]
        outflow = float(np.mean(states.sum(0) * (weights * (1 - task.carry) + lost) + last * weights * task.carry))
        if task is self._task:
            self._scale = 1 / np.clip(outflow, 1 / _MOST_RESCALING, _MOST_RESCALING)
        states *= self._scale
        return StagedRatios(states, states * weights, outflow)


@per_policy
def fitted(task: EvaluationTask) -> Flow:
    """Returns the policy's ω."""
    if task.log.num_actions or task.policy.is_logged:
        return of_states(task)
    return Flow(task, is_whole=True)


@per_policy
def of_states(task: EvaluationTask) -> Flow:
    """Returns the flow that ends wherever the target takes an action with no support."""
    return Flow(task, is_whole=False)


def _by_stage(equation: Equation) -> np.ndarray:
    """Returns α `[K, S + 2, F]`: for each stage, and then for the last step, whose flow the horizon ends."""
    task = equation.design.task
    nothing = np.zeros_like(equation.steady)
    if task.horizon is None:
        return np.stack([equation.steady, nothing], axis=1)
    first, onward = equation.system.recursion()
    steps = [first]
    for _ in range(task.horizon - 1):
        steps.append((onward @ steps[-1][..., None])[..., 0].clip(-1e15, 1e15))
    sums = [np.sum([steps[step] for step in stretch], axis=0) for stretch in stages.stretches(task)]
    return np.stack([*sums, nothing, steps[-1]], axis=1)
