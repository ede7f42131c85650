"""The policies that are no plain function of an observation: `uniform`, `logged`, and those with a state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from dm_env import specs

from acme_ext.data.frozen import Nest
from acme_ext.errors import InputError
from acme_ext.policies import batches
from acme_ext.policies.outputs import PolicyOutput
from acme_ext.policies.policy import CONTINUOUS_DRAWS, Policy


class UniformPolicy(Policy):
    """Every action is as likely as any other: every discrete one, or every point of the box of continuous ones."""

    def __init__(self) -> None:
        super().__init__(_refuse("`uniform` depends on the actions on offer. Call its distribution()."), "uniform")

    def distribution(self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0) -> np.ndarray:
        """Returns equal probabilities `[N, A]`, or samples `[N, 8, K]`."""
        count = batches.size(observations)
        if isinstance(action_spec, specs.DiscreteArray):
            return np.full((count, action_spec.num_values), 1 / action_spec.num_values, np.float32)
        low, high = action_spec.minimum, action_spec.maximum
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise InputError("`uniform` needs bounded actions. Give a function that draws them instead.")
        shape = (count, CONTINUOUS_DRAWS, *action_spec.shape)
        return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)

    def step(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        output = self.distribution(observations, action_spec, seed=int(rng.integers(2**63)))
        return output if output.ndim == 2 else output[:, 0]


class LoggedPolicy(Policy):
    """Stands for the policy that wrote the log. Estimators take its actions from the log."""

    is_logged = True

    def __init__(self) -> None:
        super().__init__(_refuse("`logged` is known only through its log. It can be evaluated, but not run."), "logged")

    def distribution(self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0) -> np.ndarray:
        """Raises `InputError`: there is no function to run."""
        return self(observations)

    def start(self, batch_size: int) -> Policy:
        raise InputError("`logged` is known only through its log, and cannot be run. Give a function or a snapshot.")


class RecurrentPolicy(Policy):
    """A policy that remembers. It can play whole episodes, but has no answer for an observation alone.

    Args:
      begin: Given a batch size, returns a function of observations that carries a fresh state from call to call.
      name: What messages and reports call the policy.
      policy_output: As for `Policy`.
    """

    def __init__(
        self, begin: Callable[[int], Callable[..., Any]], name: str, *, policy_output: PolicyOutput | None = None
    ) -> None:
        super().__init__(self._refuse, name, policy_output=policy_output)
        self._begin = begin

    def distribution(self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0) -> np.ndarray:
        """Raises `InputError`: an observation alone does not decide the action."""
        return self._refuse(observations)

    def start(self, batch_size: int) -> Policy:
        return Policy(self._begin(batch_size), self.name, policy_output=self._policy_output)

    def _refuse(self, observations: Nest) -> NoReturn:
        raise InputError(
            f"Policy {self.name!r} is recurrent, and an estimate from a log needs actions that depend on the current "
            "observation alone. Measure it in an environment with `rollout`."
        )


def _refuse(message: str) -> Callable[..., Any]:
    def function(observations: Nest) -> Any:
        raise InputError(message)

    return function
