"""How much each action would add, in each logged state, to what a policy earns from there on.

Another policy's value is this one's plus the sum of its own advantages over its own visits (Kakade and Langford 2002).
This policy's visits stand in for those, which is exact for one step and right to first order for many.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.ope.auto import q_choice
from acme_ext.ope.cache import per_policy
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.ratios import flow
from acme_ext.ope.task import EvaluationTask


class Advantages(NamedTuple):
    """All come from fits that have not seen the row's unit.

    Attributes:
      robust: The doubly robust scores `[N, A]`.
      direct: Those of Q alone `[N, A]`.
      weights: What each row's advantage adds to the value `[N]`.
      value: The policy's own value.
    """

    robust: np.ndarray
    direct: np.ndarray
    weights: np.ndarray
    value: Measurement


@per_policy
def of_actions(task: EvaluationTask) -> Advantages:
    """Takes a task with discrete actions, whose features are taken for the whole state."""
    log = task.log
    fit = q_choice.for_table(task)
    rows = np.arange(log.num_transitions)
    visits = flow.fitted(task).on_log.states.clip(min=0)
    stages = (visits + 1e-9) / (visits + 1e-9).sum(0)  # Under a horizon, a row counts at each step that visits it.
    values = [fit.q.values(rows, np.full(len(rows), action)) for action in range(log.num_actions or 0)]
    direct = np.column_stack([np.sum(stages * each, axis=0) for each in values])
    direct -= np.sum(task.target.choices * direct, axis=1, keepdims=True)
    residuals = np.sum(stages * fit.q.on_log.residuals, axis=0)
    robust = direct - (propensities.importance_ratios(task) * residuals)[:, None]
    robust[rows, log.actions] += residuals / propensities.fitted(task).of_actions
    return Advantages(robust, direct, task.units.weights * visits.sum(0) / len(rows), score(task, fit.on_log))
