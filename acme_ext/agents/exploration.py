"""Ways to stray from a deterministic policy."""

from __future__ import annotations

import abc
import collections
import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import acme
import numpy as np
import sonnet as snt
import tensorflow as tf
import tree
from acme import specs

from acme_ext.environments.spaces import legal_actions
from acme_ext.errors import InputError, check_count, check_range
from acme_ext.networks.compiled import compile_flat
from acme_ext.networks.variables import all_variables, get_input_signature, trainable_variables

Rng = np.random.Generator


class Exploration(acme.Saveable):
    """Chooses the actions of training. All its randomness comes from the generator that it is handed."""

    def begin_episode(self, rng: Rng) -> None:
        """Is called before an episode's first action."""

    @abc.abstractmethod
    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        """Returns the action for one unbatched observation, which is the run's `step`th."""

    def save(self) -> dict[str, Any]:
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        pass


def uniform_action(spec: specs.BoundedArray, observation: Any, rng: Rng) -> np.ndarray:
    """Draws any action, or any legal one if the observation lists those."""
    if not isinstance(spec, specs.DiscreteArray):
        return rng.uniform(spec.minimum, spec.maximum, spec.shape).astype(spec.dtype)
    legal = legal_actions(observation._asdict() if hasattr(observation, "_asdict") else observation)
    return np.asarray(rng.integers(spec.num_values) if legal is None else rng.choice(np.flatnonzero(legal)), spec.dtype)


class EpsilonGreedy(Exploration):
    """Acts at random with a chance that falls from 1 to `epsilon` over `decay_steps`."""

    def __init__(self, policy: snt.Module, spec: specs.DiscreteArray, epsilon: float, decay_steps: float) -> None:
        self._greedy = unbatched(policy)
        self._spec = spec
        self._epsilon = epsilon
        self._decay_steps = decay_steps

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        if rng.random() < max(self._epsilon, 1 - step / self._decay_steps):
            return uniform_action(self._spec, observation, rng)
        return self._greedy(observation).astype(self._spec.dtype)


class OUProcess:
    """An Ornstein-Uhlenbeck process: noise that drifts, and is pulled back toward `mu`.

    Attributes:
      theta: The share of the distance to `mu` that each step covers. At 1, the draws are independent.
      mu: The mean.
      sigma: The standard deviation of each step's push.
      value: Where it is now `[n_actions]`.
    """

    def __init__(
        self, n_actions: int, theta: float = 0.15, mu: float = 0.0, sigma: float = 0.1, *, seed: int | Rng = 0
    ) -> None:
        self.theta = check_range("theta", theta, 0, 1)
        self.mu = mu
        self.sigma = check_range("sigma", sigma, 0)
        self.value = np.full(check_count("n_actions", n_actions), float(mu))
        self._rng = np.random.default_rng(seed)

    def reset(self, sigma: float | None = None) -> None:
        """Starts again from `mu`, with a new `sigma` if one is given."""
        self.value = np.full_like(self.value, self.mu)
        self.sigma = self.sigma if sigma is None else check_range("sigma", sigma, 0)

    def noise(self) -> np.ndarray:
        """Takes a step, and returns the new value `[n_actions]`."""
        push = self.sigma * self._rng.standard_normal(len(self.value))
        self.value = self.value + self.theta * (self.mu - self.value) + push
        return self.value


class ActionNoise(Exploration):
    """Adds Gaussian noise of `scale` times half the actions' range. With `theta` below 1 it is an `OUProcess`."""

    def __init__(self, policy: snt.Module, spec: specs.BoundedArray, scale: float, theta: float = 1.0) -> None:
        self._policy = unbatched(policy)
        self._spec = spec
        self._theta = theta
        self._sigma = scale * np.sqrt(theta * (2 - theta))

    def begin_episode(self, rng: Rng) -> None:
        self._process = OUProcess(self._spec.shape[0], self._theta, sigma=self._sigma, seed=rng)

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        low = self._spec.minimum
        high = self._spec.maximum
        action = self._policy(observation) + self._process.noise() * (high - low) / 2
        return action.clip(low, high).astype(self._spec.dtype)


class ParameterNoise(Exploration):
    """Acts by a copy of the policy whose weights are perturbed once an episode (Plappert et al. 2018).

    The perturbation adapts, so that it moves recent actions by about `scale` times half their range.
    """

    def __init__(self, policy: snt.Module, spec: specs.BoundedArray, scale: float) -> None:
        self._policy = policy
        self._noisy = copy.deepcopy(policy)
        self._spec = spec
        self._scale = scale
        self._act = unbatched(self._noisy)
        self._sigma = 0.1 * scale
        self._recent: collections.deque[Any] = collections.deque(maxlen=128)

    def begin_episode(self, rng: Rng) -> None:
        self._perturb(rng)
        if self._recent and self._scale:
            batch = tree.map_structure(lambda *rows: tf.constant(np.stack(rows)), *self._recent)
            shift = (self._noisy(batch) - self._policy(batch)) / ((self._spec.maximum - self._spec.minimum) / 2)
            self._sigma *= float(np.clip(self._scale / (np.sqrt(np.mean(np.square(shift))) + 1e-12), 0.25, 4)) ** 0.5

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        self._recent.append(observation)
        return self._act(observation).astype(self._spec.dtype)

    def save(self) -> dict[str, Any]:
        return {"sigma": self._sigma, "recent": list(self._recent)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._sigma, self._recent = state["sigma"], collections.deque(state["recent"], self._recent.maxlen)

    def _perturb(self, rng: Rng) -> None:
        for noisy, clean in zip(all_variables(self._noisy), all_variables(self._policy), strict=True):
            noisy.assign(clean)
        for weight in trainable_variables(self._noisy):
            weight.assign_add(rng.normal(0, self._sigma, weight.shape).astype(weight.dtype.as_numpy_dtype))


def unbatched(policy: snt.Module) -> Callable[[Any], np.ndarray]:
    """Compiles a built policy into a function of one NumPy observation."""
    if not (signatures := get_input_signature(policy)):
        raise InputError("The policy has not been built. Call create_variables(policy, [task.observations]) first.")
    signature = signatures[0]
    rows = [tf.TensorSpec(spec.shape[1:], spec.dtype) for spec in tree.flatten(signature)]

    def call(*leaves: tf.Tensor) -> tf.Tensor:
        return policy(tree.unflatten_as(signature, [leaf[None] for leaf in leaves]))[0]

    graph = functools.cache(lambda: compile_flat(call, rows))  # Training on a log never acts.
    return lambda observation: graph()(tree.flatten(observation))
