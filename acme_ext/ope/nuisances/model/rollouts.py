"""Runs a policy in the model from the log's start states.

An episode carries a weight: its discount times its chance of having lasted. Light episodes are dropped at random and
the rest made heavier to match, so that the work goes where the value is.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools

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
      starts: The logged episode from whose first state each episode starts.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    carry: np.ndarray
    weights: np.ndarray
    episodes: np.ndarray
    edges: np.ndarray
    starts: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        """The step of each visit `[V]`."""
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    @property
    def outflow(self) -> float:
        """The share of the weight that ended or was discounted away."""
        return float(self.weights @ (1 - self.carry))

    def of_episodes(self, is_kept: np.ndarray) -> Rollouts:
        """Returns the visits of some episodes. Their weights are as they were."""
        rows = np.flatnonzero(is_kept[self.episodes])
        arrays = {
            name: getattr(self, name)[rows] for name in ("states", "actions", "rewards", "carry", "weights", "episodes")
        }
        return Rollouts(**arrays, edges=np.unique(np.searchsorted(rows, self.edges)), starts=self.starts)

    def thinned(self, most: int) -> Rollouts:
        """Returns whole episodes, with about `most` visits."""
        return self.of_episodes(np.arange(len(self.starts)) % -(-len(self.episodes) // most) == 0)

    def values(self, groups: int) -> np.ndarray:
        """Returns each group's value. All weight flows out in the end, so the rest is taken to earn as that did."""
        own = self.episodes * groups // len(self.starts)
        earned, ended = (np.bincount(own, self.weights * each, groups) for each in (self.rewards, 1 - self.carry))
        return earned / np.maximum(ended, 1e-3 / groups)

    def returns(self, values: np.ndarray | None = None, trace: float = 1.0) -> np.ndarray:
        """Returns each visit's λ-return `[V]`, given a guess of its value. By default that is the mean at its step."""
        found, later, later_guess = np.zeros(len(self.rewards)), np.zeros(len(self.starts)), self.values(1)[0]
        goes_on = np.zeros(len(self.starts), bool)
        for stop, start in itertools.pairwise(self.edges[::-1]):
            rows, episodes = slice(start, stop), self.episodes[start:stop]
            # A dropped episode is taken to go on as its last state promised.
            following = np.where(goes_on[episodes], later[episodes], later_guess if values is None else values[rows])
            found[rows] = self.rewards[rows] + self.carry[rows] * following
            later[episodes] = found[rows] if values is None else trace * found[rows] + (1 - trace) * values[rows]
            goes_on[episodes], later_guess = True, np.average(found[rows], weights=self.weights[rows])
        return found


def roll_out(task: EvaluationTask, dynamics: Dynamics, effort: float = 1.0) -> tuple[Rollouts, np.ndarray]:
    """Makes about a fixed number of visits, times `effort`.

    Returns:
      Those of the mean of the members, and by how much each member exceeds it in each replayed group `[M, R]`.
    """
    log, form, rng = task.log, dynamics.outcomes.states, np.random.default_rng([task.options.seed, GROUPS])
    count = _num_episodes(task, dynamics, effort)
    starts, replayed = np.resize(rng.permutation(log.num_episodes), count), count * REPLAYED // GROUPS
    originals = np.concatenate([np.arange(count), np.tile(np.arange(replayed), MEMBERS)])
    members = np.concatenate([np.full(count, ALL), np.repeat(np.arange(MEMBERS), replayed)])
    states = form.flat(chunks.take(log.observations, log.first_rows[starts[originals]]))
    weights, episodes, found = np.ones(len(originals)), np.arange(len(originals)), []
    # One late reward of the largest size must not matter.
    negligible = min(_NEGLIGIBLE_WEIGHT, 0.25 * task.tolerance / (np.ptp(log.rewards) + 1e-300))
    for step in range(task.horizon or _MOST_STEPS):
        task.options.monitor.advance("model", 0.8)
        uniforms = rng.random((count, 1 + dynamics.simulator.num_uniforms))[originals[episodes]]
        actions = act(task, dynamics, states, step, uniforms[:, 0])
        rewards, discounts, following = dynamics.step(states, actions, members[episodes], uniforms[:, 1:])
        carry = task.discount * discounts * (step + 1 != task.horizon)
        found.append((states, actions, rewards, carry, weights / count, episodes))
        kept, weights = _thinned(weights * carry, 0.5 * task.discount ** (step / 2), members[episodes], rng)
        states, episodes = following[kept], episodes[kept]
        if weights.sum() / len(originals) < negligible:
            break
    edges = np.cumsum([0, *(len(each[0]) for each in found)])
    visits = Rollouts(*map(np.concatenate, zip(*found, strict=True)), edges=edges, starts=starts[originals])  # type: ignore[misc]
    del found
    # The last third of the steps stands for all that would follow.
    late, left = slice(edges[2 * (len(edges) - 1) // 3], None), weights.sum() / count
    if (outflow := visits.weights[late] @ (1 - visits.carry[late])) > left:
        visits.weights[late] *= 1 + left / outflow
    values = visits.values(_ALL_GROUPS)
    gaps = values[GROUPS:].reshape(MEMBERS, REPLAYED) - values[:REPLAYED]
    return dataclasses.replace(visits.of_episodes(members == ALL), starts=starts), gaps


def act(task: EvaluationTask, dynamics: Dynamics, states: np.ndarray, seed: int, uniforms: np.ndarray) -> np.ndarray:
    """Returns the policy's action in each flat state."""
    choices = chunks.padded(functools.partial(task.act, seed=seed), dynamics.outcomes.states.nest(states))
    return draw(choices, uniforms) if choices.ndim == 2 else choices[:, 0]


def lifetime(task: EvaluationTask) -> float:
    """Returns roughly how many steps count."""
    return min(task.effective_horizon, task.log.num_transitions / max(1, task.log.terminated.sum()))


def draw(chances: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Returns one index for each row of probabilities."""
    sums = chances.cumsum(1)
    return np.sum(sums[:, :-1] <= uniforms[:, None] * sums[:, -1:], axis=1)


def _num_episodes(task: EvaluationTask, dynamics: Dynamics, effort: float) -> int:
    log = task.log
    length = min(task.horizon or np.inf, 2 * lifetime(task))
    visits = effort * min(_VISITS, 2 * log.num_transitions + 50_000, _NUMBERS / dynamics.outcomes.inputs.shape[1])
    return GROUPS * int(np.clip(visits / length, 240, _MOST_EPISODES) // GROUPS)


def _thinned(
    weights: np.ndarray, least: float, members: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Raises light weights to `least`, and drops as many as keeps the total. Returns those kept, and their weights.

    Each member's episodes are dropped with the same luck, so that a replay ends with its original.
    """
    chances, offset = np.minimum(1, weights / max(least, 1e-300)), rng.random()
    parts = np.split(chances, np.flatnonzero(np.diff(members)) + 1)
    kept = np.concatenate([np.diff(np.floor(np.cumsum(part) + offset), prepend=0) > 0 for part in parts])
    return kept, np.maximum(weights[kept], least)
