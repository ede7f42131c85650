"""Stochastic policies, which explore by drawing their own actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs

from acme_ext.agents.exploration import Exploration, Rng, unbatched
from acme_ext.networks import CategoricalPolicy, SquashedGaussianPolicy, create_variables


class CategoricalDraws(Exploration):
    """Draws a legal action by the policy's probabilities."""

    def __init__(self, policy: CategoricalPolicy, observations: Any, actions: specs.DiscreteArray) -> None:
        self._probabilities = _compiled(policy.probabilities, observations)
        self._dtype = actions.dtype

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        rates = self._probabilities(observation)
        return np.asarray(np.argmax(rates / rng.exponential(size=len(rates))), self._dtype)  # The first clock to ring.


class GaussianDraws(Exploration):
    """Draws from a network of a mean and a standard deviation. Without `clip`, an action may lie outside its bounds."""

    def __init__(
        self, network: Callable[[Any], Any], observations: Any, actions: specs.BoundedArray, clip: bool = False
    ) -> None:
        self._moments = _compiled(lambda observation: tf.stack(network(observation), axis=1), observations)
        self._spec = actions
        self._clip = clip

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        mean, scale = self._moments(observation)
        draw = np.asarray(mean + scale * rng.standard_normal(mean.shape), self._spec.dtype)
        return draw.clip(self._spec.minimum, self._spec.maximum) if self._clip else draw


class SquashedDraws(GaussianDraws):
    """Draws from a `SquashedGaussianPolicy`."""

    def __init__(self, policy: SquashedGaussianPolicy, observations: Any, actions: specs.BoundedArray) -> None:
        super().__init__(policy.moments, observations, actions)

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        share = (1 + np.tanh(super().act(observation, step, rng)).reshape(self._spec.shape)) / 2
        return (self._spec.minimum + share * (self._spec.maximum - self._spec.minimum)).astype(self._spec.dtype)


def _compiled(function: Callable[[Any], tf.Tensor], observations: Any) -> Callable[[Any], np.ndarray]:
    module = snt.Sequential([function])
    create_variables(module, [observations])
    return unbatched(module)
