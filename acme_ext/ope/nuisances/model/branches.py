"""A value network that learns on the logged states alone, from short runs of the model that branch off them.

In a whole rollout the model's errors pile up, and lead to states where it knows nothing. A branch is too short for that
(Janner et al. 2019). The network values its last state as it does the logged ones that are like it, so this errs toward
what the log shows, where whole rollouts err toward a fall.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.data.dataset import present_values
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.logger.propensities import mix
from acme_ext.ope.nuisances.model import rollouts
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.ensemble import MEMBERS
from acme_ext.ope.nuisances.model.simulator import ALL
from acme_ext.ope.nuisances.model.state_value import StateValue
from acme_ext.ope.task import EvaluationTask

_BRANCHES = 12_288
_PER_LIFETIME = 4  # Of 2, 8 and 24 steps in a lifetime of 100, only the last gave a steady value.
_LONGEST = 50
_ROUNDS, _UPDATES = 50, 40  # Each round carries values back by one branch, so these cover a dozen lifetimes.
_FOCUS = 0.7


class _Branches(NamedTuple):
    """What each earned, what its future is worth, and its last state and step."""

    earned: np.ndarray
    carry: np.ndarray
    states: np.ndarray
    steps: np.ndarray


def fitted_value(task: EvaluationTask, dynamics: Dynamics, like: np.ndarray) -> StateValue:
    """Runs fitted value iteration over the branches. `like` holds values of the right size."""
    log, rng = task.log, np.random.default_rng([task.options.seed, _BRANCHES])
    chances = mix(np.ones(log.num_transitions), present_values(log.steps, task.discount, None, None), _FOCUS)
    rows = rng.choice(log.num_transitions, _BRANCHES, p=chances / chances.sum())
    states, steps = dynamics.outcomes.states.flat(chunks.take(log.observations, rows)), log.steps[rows]
    if task.horizon:  # The policy may come to a state at another step than the logger did.
        steps = np.where(rng.random(len(rows)) < 0.5, steps % task.horizon, rng.integers(task.horizon, size=len(rows)))
    branches = _branch(task, dynamics, states, steps, rng)
    value = StateValue(task, dynamics, states, steps, like=like, members=MEMBERS, period=_ROUNDS * _UPDATES)
    low, high = like.min(), like.max()
    for _ in range(_ROUNDS):
        later = value.by_member(branches.states, branches.steps).clip(low, high)
        targets = branches.earned[:, None] + branches.carry[:, None] * later
        value.fit(targets, _UPDATES)
        low, high = targets.min(0), targets.max(0)  # Beyond the logged states, the network is a guess.
    value.finish()
    return value


def _branch(
    task: EvaluationTask, dynamics: Dynamics, states: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> _Branches:
    """Their lengths vary, so that they do not keep time with a gait."""
    usual = np.clip(rollouts.lifetime(task) / _PER_LIFETIME, 1, _LONGEST)
    lengths = np.ceil(usual * rng.uniform(0.5, 1.5, len(states)))
    found = _Branches(np.zeros(len(states)), np.ones(len(states)), states.copy(), steps.copy())
    for step in range(int(lengths.max())):
        task.options.monitor.advance("model", 0.9)
        if not (live := np.flatnonzero((lengths > step) & (found.carry > 0))).size:
            break
        actions = rollouts.act(task, dynamics, found.states[live], step, rng.random(len(live)))
        outcome = dynamics.draw(found.states[live], actions, np.full(len(live), ALL), rng)
        found.earned[live] += found.carry[live] * outcome.rewards
        found.states[live] = outcome.states
        found.steps[live] += 1
        found.carry[live] *= task.discount * outcome.discounts * (found.steps[live] != task.horizon)
    return found
