"""Runs a policy in the model from the log's start states.

An episode carries a weight: its discount times its chance of having lasted. Light episodes are dropped at random and
the rest made heavier to match, so that the work goes where the value is.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.ensemble import MEMBERS
from acme_ext.ope.nuisances.model.simulator import ALL
from acme_ext.ope.task import EvaluationTask

GROUPS = 12
"""The mean of the members runs this many consecutive groups of episodes, each of which gives a value of its own."""

REPLAYED = 4
"""Each member alone then runs the first few again with the same luck, so that their gaps show the model's error."""

_ALL_GROUPS = GROUPS + MEMBERS * REPLAYED
_VISITS, _NUMBERS = 300_000, 2**23  # Their luck is then small beside the log's own.
_RECORDED_VISITS = 100_000
_MOST_EPISODES = 48_000
_MOST_STEPS = 5000
_NEGLIGIBLE_WEIGHT = 2e-3


@dataclasses.dataclass(frozen=True, eq=False)
class Rollouts:
    """The V visits of the episodes, step by step.

    Attributes:
      states: `[V, D]`.
      actions: `[V]` or `[V, K]`.
      rewards: Their means `[V]`.
      carry: What the future after each is worth `[V]`.
      weights: They sum to the discounted number of steps that an episode lasts `[V]`.
      episodes: The number of each one's episode `[V]`.
      edges: Where each step's visits begin, and where the last end `[T + 1]`.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    carry: np.ndarray
    weights: np.ndarray
    episodes: np.ndarray
    edges: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        """The step of each visit `[V]`."""
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    @property
    def outflow(self) -> float:
        """The share of the weight that ended or was discounted away."""
        return float(self.weights @ (1 - self.carry))

    def returns(self, values: np.ndarray | None = None, trace: float = 1.0) -> np.ndarray:
        """Returns each visit's λ-return `[V]`, given a guess of its value. By default that is the mean at its step."""
        found, later = np.zeros(len(self.rewards)), np.zeros(self.edges[1])
        later_guess = self.weights @ self.rewards / max(self.outflow, 1e-3)
        goes_on = np.zeros(len(later), bool)
        for stop, start in itertools.pairwise(self.edges[::-1]):
            rows = slice(start, stop)
            episodes = self.episodes[start:stop]
            # A dropped episode is taken to go on as its last state promised.
            following = np.where(goes_on[episodes], later[episodes], later_guess if values is None else values[rows])
            found[rows] = self.rewards[rows] + self.carry[rows] * following
            later[episodes] = found[rows] if values is None else trace * found[rows] + (1 - trace) * values[rows]
            goes_on[episodes] = True
            later_guess = np.average(found[rows], weights=self.weights[rows])
        return found


class Result(NamedTuple):
    """What the rollouts gave.

    Attributes:
      values: Each group's value `[G]`. All weight flows out in the end, so the rest is taken to earn as that did.
      starts: The logged episodes from whose first states each group started `[G, _]`.
      gaps: By how much each member exceeds their mean in each replayed group `[M, R]`.
      sample: The visits of the first episodes.
    """

    values: np.ndarray
    starts: np.ndarray
    gaps: np.ndarray
    sample: Rollouts


def roll_out(task: EvaluationTask, dynamics: Dynamics, effort: float = 1.0) -> Result:
    """Makes about a fixed number of visits, times `effort`.

    It counts on episodes as long as the logged ones. If the policy far outlives those, it starts again with fewer.
    """
    log = task.log
    wanted = effort * min(_VISITS, 2 * log.num_transitions + 50_000, _NUMBERS / dynamics.outcomes.inputs.shape[1])
    logged = log.num_transitions / max(1, log.terminated.sum())
    longest = min(task.horizon or _MOST_STEPS, 2 * task.effective_horizon)
    if 2 * logged < longest and (found := _run(task, dynamics, wanted, 2 * logged, patience=4)) is not None:
        return found
    found = _run(task, dynamics, wanted, longest, patience=np.inf)
    assert found is not None
    return found


def _run(task: EvaluationTask, dynamics: Dynamics, wanted: float, length: float, patience: float) -> Result | None:
    """Gives up once the episodes have lasted `patience` times the `length` that was counted on."""
    log = task.log
    form = dynamics.outcomes.states
    rng = np.random.default_rng([task.options.seed, GROUPS])
    count = GROUPS * int(np.clip(wanted / length, 240, _MOST_EPISODES) // GROUPS)
    replayed = count * REPLAYED // GROUPS
    recorded = min(count, math.ceil(_RECORDED_VISITS / length))
    starts = np.resize(rng.permutation(log.num_episodes), count)
    originals = np.concatenate([np.arange(count), np.tile(np.arange(replayed), MEMBERS)])
    members = np.concatenate([np.full(count, ALL), np.repeat(np.arange(MEMBERS), replayed)])
    states = form.flat(chunks.take(log.observations, log.first_rows[starts[originals]]))
    weights, episodes = np.ones(len(originals)), np.arange(len(originals))
    visits = []
    totals = []
    made = 0
    draws_by_position = not log.num_actions and (task.policy.is_logged or task.target.choices.shape[1] > 1)
    # One late reward of the largest size must not matter.
    negligible = min(_NEGLIGIBLE_WEIGHT, 0.25 * task.tolerance / (np.ptp(log.rewards) + 1e-300))
    for step in range(task.horizon or _MOST_STEPS):
        task.options.monitor.advance("model", 0.8)
        if (made := made + len(episodes)) > patience * length * len(originals):
            return None
        uniforms = rng.random((count, 1 + dynamics.simulator.num_uniforms))[originals[episodes]]
        actions = _act(task, dynamics, states, step, uniforms[:, 0])
        if draws_by_position:
            _share_luck(task, dynamics, states, step, originals[episodes], members[episodes], replayed, actions)
        rewards, discounts, following = dynamics.step(states, actions, members[episodes], uniforms[:, 1:])
        carry = task.discount * discounts * (step + 1 != task.horizon)
        groups = episodes * GROUPS // count
        totals.append([np.bincount(groups, weights * each, _ALL_GROUPS) for each in (rewards, 1 - carry)])
        is_kept = episodes < recorded
        visits.append([each[is_kept] for each in (states, actions, rewards, carry, weights / recorded, episodes)])
        goes_on, weights = _thinned(weights * carry, 0.5 * task.discount ** (step / 2), members[episodes], rng)
        states = following[goes_on]
        episodes = episodes[goes_on]
        if (left := weights.sum() / len(originals)) < negligible:
            break

    # The last third of the steps stands for all that would follow.
    earned, ended = np.swapaxes(totals, 0, 1)
    outflows = ended.sum(1) / len(originals)
    stretch = np.ones(len(visits))
    if (outflow := outflows[2 * len(visits) // 3 :].sum()) > left:
        stretch[2 * len(visits) // 3 :] += left / outflow
    values = stretch @ earned / np.maximum(stretch @ ended, 1e-3 * count / GROUPS)
    sizes = [len(each[0]) for each in visits]
    sample = Rollouts(*map(np.concatenate, zip(*visits, strict=True)), edges=np.unique(np.cumsum([0, *sizes])))  # type: ignore[misc]
    sample.weights[:] *= np.repeat(stretch, sizes)
    gaps = values[GROUPS:].reshape(MEMBERS, REPLAYED) - values[:REPLAYED]
    return Result(values[:GROUPS], starts.reshape(GROUPS, -1), gaps, sample)


def _act(task: EvaluationTask, dynamics: Dynamics, states: np.ndarray, step: int, uniforms: np.ndarray) -> np.ndarray:
    """Returns the policy's action in each flat state."""
    choices = _choices(task, dynamics, states, step)
    return draw(choices, uniforms) if choices.ndim == 2 else choices[:, 0]


def _share_luck(
    task: EvaluationTask,
    dynamics: Dynamics,
    states: np.ndarray,
    step: int,
    originals: np.ndarray,
    members: np.ndarray,
    replayed: int,
    actions: np.ndarray,
) -> None:
    """Draws continuous `actions` again, so that each replay has its original's place in a batch with the same seed."""
    for member in np.unique(members[originals < replayed]):
        rows = np.flatnonzero((members == member) & (originals < replayed))
        aligned = np.repeat(states[rows[:1]], replayed, axis=0)
        aligned[originals[rows]] = states[rows]
        actions[rows] = _choices(task, dynamics, aligned, _MOST_STEPS + step)[originals[rows], 0]


def _choices(task: EvaluationTask, dynamics: Dynamics, states: np.ndarray, seed: int) -> np.ndarray:
    return chunks.padded(functools.partial(task.act, seed=seed), dynamics.outcomes.states.nest(states))


def draw(chances: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Returns one index for each row of probabilities."""
    sums = chances.cumsum(1)
    return np.sum(sums[:, :-1] <= uniforms[:, None] * sums[:, -1:], axis=1)


def _thinned(
    weights: np.ndarray, least: float, members: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Raises light weights to `least`, and drops as many as keeps the total. Returns those kept, and their weights.

    Each member's episodes are dropped with the same luck, so that a replay ends with its original.
    """
    chances = np.minimum(1, weights / max(least, 1e-300))
    offset = rng.random()
    parts = np.split(chances, np.flatnonzero(np.diff(members)) + 1)
    kept = np.concatenate([np.diff(np.floor(np.cumsum(part) + offset), prepend=0) > 0 for part in parts])
    raised = np.maximum(weights, least) * kept
    factors = np.bincount(members, weights) / np.maximum(np.bincount(members, raised), 1e-300)
    return kept, (raised * factors[members])[kept]
