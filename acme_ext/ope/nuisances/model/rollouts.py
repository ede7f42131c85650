"""Runs a policy in the model from the log's start states.

An episode carries a weight: its discount times its chance of having lasted. Light episodes are dropped at random and
the rest made heavier to match, so that the work goes where the value is.
"""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.model.dynamics import MEMBERS, Dynamics, draw
from acme_ext.ope.task import EvaluationTask

GROUPS = 4 * MEMBERS
"""Each group of episodes gives a value of its own. Each member runs as many groups, which are consecutive, and each
has one of the dynamics' `noise_scales`."""

_VISITS, _NUMBERS = 250_000, 2**24  # Their luck is then small beside the log's own.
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

    def thinned(self, most: int) -> Rollouts:
        """Returns whole episodes, with about `most` visits. Their weights are as they were."""
        rows = np.flatnonzero(self.episodes % -(-len(self.episodes) // most) == 0)
        arrays = {
            name: getattr(self, name)[rows] for name in ("states", "actions", "rewards", "carry", "weights", "episodes")
        }
        return Rollouts(**arrays, edges=np.unique(np.searchsorted(rows, self.edges)), starts=self.starts)

    def values(self) -> np.ndarray:
        """Returns each group's value. All weight flows out in the end, so the rest is taken to earn as that did."""
        groups = self.episodes * GROUPS // len(self.starts)
        earned, ended = (np.bincount(groups, self.weights * each, GROUPS) for each in (self.rewards, 1 - self.carry))
        return earned / np.maximum(ended, 1e-3 / GROUPS)

    def returns(self, values: np.ndarray | None = None, trace: float = 1.0) -> np.ndarray:
        """Returns each visit's λ-return `[V]`, given a guess of its value. By default that is the mean at its step."""
        found, later, later_guess = np.zeros(len(self.rewards)), np.zeros(len(self.starts)), self.values().mean()
        goes_on = np.zeros(len(self.starts), bool)
        for stop, start in itertools.pairwise(self.edges[::-1]):
            rows, episodes = slice(start, stop), self.episodes[start:stop]
            # A dropped episode is taken to go on as its last state promised.
            following = np.where(goes_on[episodes], later[episodes], later_guess if values is None else values[rows])
            found[rows] = self.rewards[rows] + self.carry[rows] * following
            later[episodes] = found[rows] if values is None else trace * found[rows] + (1 - trace) * values[rows]
            goes_on[episodes], later_guess = True, np.average(found[rows], weights=self.weights[rows])
        return found


def roll_out(task: EvaluationTask, dynamics: Dynamics, effort: float = 1.0) -> Rollouts:
    """Makes about a fixed number of visits, times `effort`."""
    log, outcomes, rng = task.log, dynamics.outcomes, np.random.default_rng([task.options.seed, GROUPS])
    length = min(
        task.horizon or np.inf, 2 * task.effective_horizon, 2 * log.num_transitions / max(1, log.terminated.sum())
    )
    growth = 2 if dynamics.is_intricate else 1
    visits = effort * min(growth * min(_VISITS, 2 * log.num_transitions + 50_000), _NUMBERS / outcomes.inputs.shape[1])
    count = GROUPS * int(np.clip(visits / length, 240, _MOST_EPISODES) // GROUPS)
    starts = np.resize(rng.permutation(log.num_episodes), count)
    states = outcomes.states.flat(chunks.take(log.observations, log.first_rows[starts]))
    weights, episodes, found = np.ones(count), np.arange(count), []
    noise_scale = np.repeat(np.tile(dynamics.noise_scales, MEMBERS), count // GROUPS)[:, None]
    # One late reward of the largest size must not matter.
    negligible = min(_NEGLIGIBLE_WEIGHT, 0.25 * task.tolerance / (np.ptp(log.rewards) + 1e-300))
    for step in range(task.horizon or _MOST_STEPS):
        task.options.monitor.advance("model", 0.8)
        choices = task.act(outcomes.states.nest(states), step)
        actions = draw(choices, rng) if choices.ndim == 2 else choices[:, 0]
        inputs, members = outcomes.encode(states, actions), episodes * MEMBERS // count
        rewards, discounts, following = dynamics.step(states, inputs, members, noise_scale[episodes], rng)
        carry = task.discount * discounts * (step + 1 != task.horizon)
        found.append((states, actions, rewards, carry, weights / count, episodes))
        kept, weights = _thinned(weights * carry, 0.5 * task.discount ** (step / 2), rng)
        states, episodes = following[kept], episodes[kept]
        if (left := weights.sum() / count) < negligible:
            break
    edges = np.cumsum([0, *(len(each[0]) for each in found)])
    rollouts = Rollouts(*map(np.concatenate, zip(*found, strict=True)), edges=edges, starts=starts)  # type: ignore[misc]
    # The last third of the steps stands for all that would follow.
    late = slice(edges[2 * len(found) // 3], None)
    if (outflow := rollouts.weights[late] @ (1 - rollouts.carry[late])) > left:
        rollouts.weights[late] *= 1 + left / outflow
    return rollouts


def _thinned(weights: np.ndarray, least: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Raises light weights to `least`, and drops as many as keeps the total. Returns those kept, and their weights."""
    chances = np.minimum(1, weights / max(least, 1e-300))
    kept = np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0) > 0
    return kept, np.maximum(weights[kept], least)
