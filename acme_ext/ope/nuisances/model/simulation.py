"""A policy's value in the model, and what the log says of that value's error.

The truth exceeds the value in the model by the sum, over the policy's visits, of how much better the real next step is
than the model's (the simulation lemma). Each logged row shows that difference once, as a residual δ. So the rows are
weighted to look like the visits, and their sum ω·δ corrects the value and measures its noise.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.model import rollouts
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.ensemble import MEMBERS
from acme_ext.ope.nuisances.model.rollouts import GROUPS, Rollouts
from acme_ext.ope.nuisances.model.simulator import ALL
from acme_ext.ope.nuisances.model.state_value import StateValue
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_VISITS_TO_MATCH = 30_000
_STAGES = 4  # With a horizon, ω and δ are found for this many stretches of the steps.
_FOCUS = 0.9
_RIDGE = 30
_BACKUPS = 3


class Simulation(FittedQ):
    """Q is the model's backup of a network that was fitted to the returns of the rollouts.

    Attributes:
      values: Those of the groups of rollouts `[G]`.
    """

    def __init__(self, task: EvaluationTask, dynamics: Dynamics) -> None:
        self._task, self._dynamics, log, states = task, dynamics, task.log, dynamics.outcomes.states
        visits, self._gaps = rollouts.roll_out(task, dynamics, effort=0.3 if task.options.brief else 1)
        self._value = StateValue(task, dynamics, visits)
        self._following = np.where(log.discounts[:, None] > 0, states.flat(log.next_observations), 0)
        starts = self._value(states.flat(chunks.take(log.observations, log.first_rows)), 0)
        luck = starts[visits.starts].reshape(GROUPS, -1).mean(1) - starts.mean()  # In which starts each group drew.
        self.values = visits.values(GROUPS) - luck

        self._value.offset += self.values.mean() - starts.mean()

        # The logger's actions in the model are those of a fit. That is no fault of the dynamics, but moves the value.
        misses = self._td_errors if task.policy.is_logged else self._residuals
        missed, (steps, stages) = misses(log.steps), self._stages(visits)
        ratios = np.sum(stages, axis=0)
        errors = sum(
            each * (misses(step) if task.horizon else missed) for step, each in zip(steps, stages, strict=True)
        )
        deconfounding = propensities.fitted(task).deconfounding_weights
        if log.num_actions and abs(task.units.z_score((deconfounding - 1) * errors)) > SURE_OF_SEVERAL:
            ratios, errors = deconfounding * ratios, deconfounding * errors  # The logger saw what the model cannot.
        q = QOnLog(
            start_values=starts + self.values.mean() - starts.mean(),
            final_values=self._value(self._following[log.last_rows], log.steps[log.last_rows] + 1),
            residuals=self._residuals(log.steps) if task.policy.is_logged else missed,
            density_ratios=ratios,
            errors=np.asarray(errors),
            outflow=visits.outflow,
        )
        super().__init__([q])

    @property
    def fit_variance(self) -> tuple[float, float]:
        """Holds the luck of the rollouts, and the model's own error.

        The truth counts as one more of the M members. It is then further from their mean than they are, by a factor of
        (M + 1) / (M - 1) in the square.
        """
        luck = self.values.var(ddof=1) / GROUPS
        squares = self._gaps.mean(1) ** 2 - self._gaps.var(1, ddof=1) / self._gaps.shape[1]
        return float(luck + max(0.0, squares.mean()) * (MEMBERS + 1) / (MEMBERS - 1)), np.inf

    def shared_networks(self) -> dict[str, Any]:
        return {"dynamics": self._dynamics.network}

    @functools.cached_property
    def consistent(self) -> QOnLog:
        """The network is only near the mean of its own backup, so that backup takes its place."""
        task, log, q = self._task, self._task.log, self.on_log
        if task.policy.is_logged:
            return q
        firsts = self._dynamics.outcomes.states.flat(chunks.take(log.observations, log.first_rows))
        starts = self._backup(firsts, task.target.choices[log.first_rows], np.zeros(len(firsts), int))
        following = self._backup(self._following, task.target.next_choices, log.steps + 1)
        residuals = q.residuals + task.carry * (following - self._value(self._following, log.steps + 1))
        return dataclasses.replace(q, start_values=starts, residuals=residuals)

    def _backup(self, states: np.ndarray, choices: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the mean of a few draws of r + γ·V(s'), under the policy's `choices`."""
        task, rng = self._task, np.random.default_rng([self._task.options.seed, MEMBERS])
        total = np.zeros(len(states))
        for number in range(_BACKUPS):
            if choices.ndim == 2:
                actions = rollouts.draw(choices, rng.random(len(states)))
            else:
                actions = choices[:, number % choices.shape[1]]
            found = self._dynamics.draw(states, actions, np.full(len(states), ALL), rng)
            total += found.rewards + task.discount * found.discounts * self._value(found.states, steps + 1)
        return total / _BACKUPS * (steps < (task.horizon or np.inf))

    def _residuals(self, steps: np.ndarray | int) -> np.ndarray:
        """Returns δ `[N]`, were the rows at these steps."""
        discount, draws = self._task.discount, self._dynamics.cross_fitted
        backups = [each.rewards + discount * each.discounts * self._value(each.states, steps + 1) for each in draws]
        return self._outcomes(steps) - np.mean(backups, axis=0)

    def _td_errors(self, steps: np.ndarray | int) -> np.ndarray:
        """Likewise, but against V, so that the choice of the action counts too."""
        return self._outcomes(steps) - self._value(
            self._dynamics.outcomes.states.flat(self._task.log.observations), steps
        )

    def _outcomes(self, steps: np.ndarray | int) -> np.ndarray:
        return self._task.log.rewards + self._task.carry * self._value(self._following, steps + 1)

    def _stages(self, visits: Rollouts) -> tuple[list[int], np.ndarray]:
        """Returns the middle step of each stretch, and its ω `[S, N]`, under which the model's features balance."""
        outcomes, features = self._dynamics.outcomes, self._dynamics.features
        count = self._task.log.num_transitions
        total = visits.weights.sum()
        rows = np.searchsorted(
            np.cumsum(visits.weights), (np.arange(_VISITS_TO_MATCH) + 0.5) * total / _VISITS_TO_MATCH
        )
        parts = np.array_split(rows, min(_STAGES, self._task.horizon or 1))
        inputs = (outcomes.encode(visits.states[part], visits.actions[part]).numpy() for part in parts)
        wanted = [
            sum(features(some).sum(0, float) for some in chunks.split(each)) * total / len(rows) for each in inputs
        ]
        weights = mix(np.ones(count), kernel_weights(self._task), _FOCUS)
        scaled = (features(part) * np.sqrt(u)[:, None] for part, u in chunks.split((outcomes.inputs, weights)))
        gram = np.sum([each.T @ each for each in scaled], axis=0) / count
        penalties = np.append(np.full(len(gram) - 1, _RIDGE * np.trace(gram) / len(gram) / count), 0)
        alphas = np.linalg.solve(gram + np.diag(penalties), np.transpose(wanted))
        steps = visits.steps
        return [int(np.median(steps[part])) for part in parts], weights * chunks.apply(
            lambda x: features(x) @ alphas, outcomes.inputs
        ).T
