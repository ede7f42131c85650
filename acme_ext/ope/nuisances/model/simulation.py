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
from acme_ext.ope.inference.score import shrunk_correction
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.model import rollouts
from acme_ext.ope.nuisances.model.balancing import Visits, balanced
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.ensemble import MEMBERS
from acme_ext.ope.nuisances.model.rollouts import GROUPS, Rollouts
from acme_ext.ope.nuisances.model.simulator import ALL
from acme_ext.ope.nuisances.model.state_value import StateValue
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_TRACE = 0.8
_BACKUPS = 3


class Simulation(FittedQ):
    """Q is the model's backup of a network V."""

    is_quick = False
    reach = 2.0  # The members differ where they extrapolate, and the interval holds that. Further out, all are linear.

    def __init__(
        self, task: EvaluationTask, dynamics: Dynamics, value: StateValue, visits: Visits, variance: float
    ) -> None:
        """Takes V, the rows' weights, and the variance that fitting gives to V's mean over the start states."""
        self._task = task
        self._dynamics = dynamics
        self._value = value
        self._visits = visits
        self._variance = variance
        log = task.log
        # The logger's actions in the model are those of a fit. That is no fault of the dynamics, but moves the value.
        misses = self._td_errors if task.policy.is_logged else self._residuals
        missed = misses(log.steps)
        ratios = visits.ratios.sum(0)
        errors = sum(
            each * (misses(step) if task.horizon else missed)
            for step, each in zip(visits.steps, visits.ratios, strict=True)
        )
        deconfounding = propensities.fitted(task).deconfounding_weights
        if log.num_actions and abs(task.units.z_score((deconfounding - 1) * errors)) > SURE_OF_SEVERAL:
            ratios, errors = deconfounding * ratios, deconfounding * errors  # The logger saw what the model cannot.
        q = QOnLog(
            start_values=value(_first_states(task, dynamics), 0),
            final_values=value(dynamics.following[log.last_rows], log.steps[log.last_rows] + 1),
            residuals=self._residuals(log.steps) if task.policy.is_logged else missed,
            density_ratios=ratios,
            errors=np.asarray(errors),
            outflow=visits.outflow,
        )
        super().__init__([q])

    @classmethod
    def by_rollouts(cls, task: EvaluationTask, dynamics: Dynamics) -> Simulation:
        """Runs whole episodes, and fits V to their returns.

        The truth counts as one more of the M members. It is then further from their mean than they are, by a factor of
        (M + 1) / (M - 1) in the square.
        """
        values, drawn, gaps, episodes = rollouts.roll_out(task, dynamics, effort=0.3 if task.options.brief else 1)
        value = _fit_to_returns(task, dynamics, episodes)
        starts = value(_first_states(task, dynamics), 0)
        values = values - (starts[drawn].mean(1) - starts.mean())  # That is the luck in which starts each group drew.
        value.finish(shift=values.mean() - starts.mean())
        apart = max(0.0, np.mean(gaps.mean(1) ** 2 - gaps.var(1, ddof=1) / gaps.shape[1]))
        variance = values.var(ddof=1) / GROUPS + apart * (MEMBERS + 1) / (MEMBERS - 1)
        return cls(task, dynamics, value, balanced(task, dynamics, episodes), float(variance))

    @property
    def fit_variance(self) -> tuple[float, float]:
        return self._variance, np.inf

    @functools.cached_property
    def correction(self) -> float:
        return shrunk_correction(self._task, self.on_log.errors, self._variance)

    def shared_networks(self) -> dict[str, Any]:
        return {"dynamics": self._dynamics.simulator}

    @functools.cached_property
    def consistent(self) -> QOnLog:
        """The network is only near the mean of its own backup, so that backup takes its place."""
        task = self._task
        log = self._task.log
        q = self.on_log
        following = self._dynamics.following
        if task.policy.is_logged:
            return q
        firsts = _first_states(task, self._dynamics)
        starts = self._backup(firsts, task.target.choices[log.first_rows], np.zeros(len(firsts), int))
        backups = self._backup(following, task.target.next_choices, log.steps + 1)
        residuals = q.residuals + task.carry * (backups - self._value(following, log.steps + 1))
        return dataclasses.replace(q, start_values=starts, residuals=residuals)

    def _backup(self, states: np.ndarray, choices: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the mean of a few draws of r + γ·V(s'), under the policy's `choices`."""
        task = self._task
        rng = np.random.default_rng([self._task.options.seed, _BACKUPS])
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
        rewards, discounts, draws = self._dynamics.cross_fitted
        later = sum(self._value.of_columns(each, steps + 1) for each in draws) / len(draws)
        return self._outcomes(steps) - rewards - self._task.discount * discounts * later

    def _td_errors(self, steps: np.ndarray | int) -> np.ndarray:
        """Likewise, but against V, so that the choice of the action counts too."""
        states = self._dynamics.outcomes.states.flat(self._task.log.observations)
        return self._outcomes(steps) - self._value(states, steps)

    def _outcomes(self, steps: np.ndarray | int) -> np.ndarray:
        return self._task.log.rewards + self._task.carry * self._value(self._dynamics.following, steps + 1)


def _fit_to_returns(task: EvaluationTask, dynamics: Dynamics, episodes: Rollouts) -> StateValue:
    """Starts from the plain returns, and then makes two rounds of TD(λ)."""
    states = episodes.states
    steps = episodes.steps
    returns = episodes.returns()
    updates = max(130, len(states) // 400)
    value = StateValue(task, dynamics, states, steps, like=returns, period=updates)
    value.fit(returns, updates)
    for _ in range(2):
        value.fit(episodes.returns(value(states, steps), _TRACE), updates)
    return value


def _first_states(task: EvaluationTask, dynamics: Dynamics) -> np.ndarray:
    return dynamics.outcomes.states.flat(chunks.take(task.log.observations, task.log.first_rows))
