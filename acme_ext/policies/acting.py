"""Draws actions from a policy, with exploration, and says how likely each was."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from dm_env import specs
from scipy import special

from acme_ext.data.frozen import Nest
from acme_ext.environments.spaces import half_range, legal_actions
from acme_ext.errors import check_range
from acme_ext.policies.io.outputs import draw
from acme_ext.policies.policy import Policy
from acme_ext.policies.special import UniformPolicy


class Choice(NamedTuple):
    """One step of B episodes.

    Attributes:
      actions: Integers `[B]`, or floats `[B, K]` within their bounds.
      probs: The probability or density of each `[B]`, or `None` where there is no density.
      proposed: The actions that the policy returned, if `probs` is right only when it did not draw them at random.
    """

    actions: np.ndarray
    probs: np.ndarray | None
    proposed: np.ndarray | None


class Chooser:
    """Chooses the actions of B episodes that begin together. Row i of every batch belongs to episode i.

    Args:
      policy: What to follow.
      action_spec: A `DiscreteArray`, or the box of continuous actions.
      batch_size: B.
      rng: The source of every draw.
      exploration: The chance of a uniform discrete action, or the standard deviation of Gaussian noise on continuous
        ones as a share of half their range.
    """

    def __init__(
        self,
        policy: Policy,
        action_spec: specs.BoundedArray,
        batch_size: int,
        rng: np.random.Generator,
        exploration: float = 0.0,
    ) -> None:
        self._policy = policy.start(batch_size)
        self._spec = action_spec
        self._rng = rng
        self._is_discrete = isinstance(action_spec, specs.DiscreteArray)
        self._exploration = check_range("exploration", exploration, 0, 1 if self._is_discrete else np.inf)

    def choose(self, observations: Nest) -> Choice:
        """Returns the next action of each episode."""
        output = self._policy.step(observations, self._spec, self._rng)
        return self._discrete(output, legal_actions(observations)) if self._is_discrete else self._continuous(output)

    def _discrete(self, output: np.ndarray, legal: np.ndarray | None) -> Choice:
        proposed = output if output.ndim == 1 else None
        chances = output if proposed is None else output[:, None] == np.arange(self._spec.num_values)
        allowed = np.ones(chances.shape) if legal is None else legal
        uniform = allowed / allowed.sum(axis=1, keepdims=True)
        if isinstance(self._policy, UniformPolicy):
            chances = uniform
        chances = (1 - self._exploration) * chances + self._exploration * uniform
        actions = draw(chances, self._rng)
        return Choice(actions, chances[np.arange(len(actions)), actions], proposed)

    def _continuous(self, output: np.ndarray) -> Choice:
        low, high = (np.broadcast_to(bound, self._spec.shape) for bound in (self._spec.minimum, self._spec.maximum))
        means = output.clip(low, high)
        free = low < high
        if not self._exploration:
            if isinstance(self._policy, UniformPolicy):
                return Choice(means, np.full(len(means), 1 / np.prod((high - low)[free], dtype=float)), None)
            return Choice(means, None, None)
        scale = self._exploration * np.where(free, half_range(self._spec, "exploration"), 1).astype(np.float64)
        actions = (means + scale * self._rng.standard_normal(means.shape)).astype(np.float32).clip(low, high)
        distance = np.abs(actions - means) / scale
        # Clipping gathers a whole tail at each bound, so there the factor is that tail's probability.
        inside = np.exp(-(distance**2) / 2) / (scale * np.sqrt(2 * np.pi))
        factors = np.where((actions == low) | (actions == high), special.ndtr(-distance), inside)
        return Choice(actions, factors[:, free].prod(axis=1), output)
