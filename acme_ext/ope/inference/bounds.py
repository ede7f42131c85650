"""Bounds for what the log never shows (Manski 1990).

Once the policy takes an action with no support, all that is known is that the remaining return lies between the least
and the most that the logged rewards allow. Put either in place of Q there, and the score gives the value's bound.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances import stages
from acme_ext.ope.nuisances.logger import support
from acme_ext.ope.nuisances.q import cross_fitted, ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios import flow, trajectory
from acme_ext.ope.task import EvaluationTask


def with_bounds(task: EvaluationTask, found: Measurement, q: FittedQ | None) -> Measurement:
    """Returns any estimator's answer, with an interval that reaches both bounds. It rests on `q`, if on any."""
    reach = 1.0 if q is None else q.reach
    if not (exits := _exits(task, reach)).any():
        return found
    if (task.horizon or 0) > ridge.LONGEST_HORIZON:
        return dataclasses.replace(found, bounds=(np.inf, np.inf))
    rows = np.flatnonzero(exits.any(0))
    guessed = ridge.fitted(task).values(rows, _unsupported_choices(task, rows, reach))
    steps_left = stages.steps_left(task)[:, rows]
    if np.isinf(task.value_range).any():  # With neither a discount nor a horizon, the longest episode sets the limit.
        steps_left = np.minimum(steps_left, task.log.episode_lengths.max())
    least, most = task.return_range(steps_left)
    centre = score(task, cross_fitted.fitted(task).on_log)
    low, high = (centre.value + _total(task, exits[:, rows], edge - guessed) for edge in (least, most))
    return dataclasses.replace(found, bounds=(max(0.0, found.value - low), max(0.0, high - found.value)))


def unsupported_share(task: EvaluationTask) -> float:
    """Returns the discounted chance that an episode comes to an action with no support."""
    return min(1.0, float(_exits(task, 1.0).sum(0).mean()))


def _exits(task: EvaluationTask, reach: float) -> np.ndarray:
    """Returns the weight with which the policy first leaves the support in each row's state `[S + 1, N]`."""
    chances = support.unsupported(task, reach).sum(1)
    if not chances.any() or (task.horizon or 0) > ridge.LONGEST_HORIZON:
        return chances[None]
    states = np.maximum(flow.of_states(task).on_log.states, 0)
    if trajectory.is_preferred(task, lambda: flow.of_states(task).on_log.ratios.sum(0)):
        states[:-1], states[-1] = 0, trajectory.weights(task).state_ratios
    return states * chances * task.units.weights


def _unsupported_choices(task: EvaluationTask, rows: np.ndarray, reach: float) -> np.ndarray:
    if task.log.num_actions is None:
        return task.target.choices[rows]
    chances = support.unsupported(task, reach)[rows]
    return chances / chances.sum(1, keepdims=True)


def _total(task: EvaluationTask, exits: np.ndarray, changes: np.ndarray) -> float:
    return float(exits[exits > 0] @ changes[exits > 0]) / task.log.num_transitions
