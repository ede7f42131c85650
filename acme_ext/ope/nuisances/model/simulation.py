"""A policy's value in the model, and what the log says of that value's error.

The truth exceeds the value in the model by the sum, over the policy's visits, of how much better the real next step is
than the model's (the simulation lemma). Each logged row shows that difference once, as a residual δ. So the rows are
weighted to look like the visits, and their sum ω·δ corrects the value and measures its noise.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.model import rollouts
from acme_ext.ope.nuisances.model.dynamics import MEMBERS, Dynamics, draw
from acme_ext.ope.nuisances.model.rollouts import GROUPS, Rollouts
from acme_ext.ope.nuisances.perceptron import Perceptron, squared_error
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_VISITS_TO_FIT = 60_000
_VISITS_TO_MATCH = 30_000
_STAGES = 4  # With a horizon, ω and δ are found for this many stretches of the steps.
_FOCUS = 0.9
_RIDGE = 30
_STEPS = 130


class Simulation(FittedQ):
    """Q is the model's backup of a network that was fitted to the returns of the rollouts.

    Attributes:
      values: Those of the groups of rollouts, by member `[M, G]`.
    """

    def __init__(self, task: EvaluationTask, dynamics: Dynamics) -> None:
        self._task, self._dynamics, log, states = task, dynamics, task.log, dynamics.outcomes.states
        self.has_sound_ratios = not dynamics.is_intricate
        visits = rollouts.roll_out(task, dynamics, effort=0.3 if task.options.brief else 1)
        self._value = _StateValue(task, dynamics, visits)
        self._following = np.where(log.discounts[:, None] > 0, states.flat(log.next_observations), 0)
        starts = self._value(states.flat(chunks.take(log.observations, log.first_rows)), 0)
        luck = starts[visits.starts].reshape(GROUPS, -1).mean(1) - starts.mean()  # In which starts each group drew.
        self.values = (visits.values() - luck).reshape(MEMBERS, -1)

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
        """Holds the luck of the rollouts, the spread between the members, and that between the noise scales."""
        values = self.values
        by_noise_scale = (values.mean(0) - values.mean()) * self._dynamics.is_intricate
        luck = (values - by_noise_scale).var(1, ddof=1).mean() / values.shape[1]  # Of one member's rollouts.
        apart = max(0.0, values.mean(1).var(ddof=1) - luck)
        return float(apart + (luck + apart) / len(values) + by_noise_scale.var(ddof=1)), np.inf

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
        """Returns the mean over the members of one draw of r + γ·V(s') each, under the policy's `choices`."""
        task, dynamics, rng = self._task, self._dynamics, np.random.default_rng([self._task.options.seed, MEMBERS])

        def by(member: int, part: tuple[np.ndarray, ...]) -> np.ndarray:
            states, choices, steps = part
            actions = draw(choices, rng) if choices.ndim == 2 else choices[:, member % choices.shape[1]]
            found = dynamics.step(
                states, dynamics.outcomes.encode(states, actions), np.full(len(states), member), 1, rng
            )
            return found.rewards + task.discount * found.discounts * self._value(found.states, steps + 1)

        draws = [chunks.apply(functools.partial(by, member), (states, choices, steps)) for member in range(MEMBERS)]
        return np.mean(draws, axis=0) * (steps < (task.horizon or np.inf))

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
        outcomes, network, count = (
            self._dynamics.outcomes,
            self._dynamics.members[0].network,
            self._task.log.num_transitions,
        )

        def features(inputs: np.ndarray) -> np.ndarray:
            return np.column_stack([network.hidden(inputs), np.ones(len(inputs), np.float32)])

        total = visits.weights.sum()
        rows = np.searchsorted(
            np.cumsum(visits.weights), (np.arange(_VISITS_TO_MATCH) + 0.5) * total / _VISITS_TO_MATCH
        )
        parts = np.array_split(rows, min(_STAGES, self._task.horizon or 1))
        inputs = (outcomes.encode(visits.states[part], visits.actions[part]) for part in parts)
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


class _StateValue:
    """V in the model, by TD(λ) from a start at the plain returns."""

    def __init__(self, task: EvaluationTask, dynamics: Dynamics, visits: Rollouts) -> None:
        self._horizon, self._columns, rng = (
            task.horizon,
            dynamics.outcomes.columns,
            np.random.default_rng(task.options.seed),
        )
        growth = 2 if dynamics.is_intricate else 1
        visits = visits.thinned(growth * _VISITS_TO_FIT)
        inputs, targets = chunks.apply(self._inputs, (visits.states, visits.steps)), visits.returns()
        self.offset, self._scale = targets.mean(), max(targets.std(), task.rounding)
        self._network = Perceptron([inputs.shape[1], 64, 64], np.zeros(1), rng)
        for trace in (None, 0.8, 0.8):
            if trace is not None:
                targets = visits.returns(self.offset + self._scale * chunks.apply(self._network, inputs)[:, 0], trace)
            loss = squared_error((targets[:, None] - self.offset) / self._scale)
            self._network.fit(
                inputs,
                loss,
                rng,
                steps=growth * _STEPS,
                rate=5e-3,
                cache=task.options.cache,
            )

    def __call__(self, states: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        steps = np.broadcast_to(steps, len(states))
        outputs = chunks.apply(lambda pair: self._network(self._inputs(pair))[:, 0], (states, steps))
        return (self.offset + self._scale * outputs.astype(float)) * (steps < (self._horizon or np.inf))

    def _inputs(self, pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        columns, steps = self._columns(pair[0]), pair[1]
        if self._horizon is None:
            return columns
        left = np.maximum(1, self._horizon - steps) / self._horizon
        return np.column_stack([columns, 4 * left - 2, 1 + np.log(left)]).astype(np.float32)
