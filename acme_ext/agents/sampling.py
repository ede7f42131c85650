"""Stochastic policies, which explore by drawing their own actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs

from acme_ext.agents.exploration import Exploration, Rng, unbatched
from acme_ext.networks import CategoricalPolicy, create_variables
from acme_ext.networks.control import GaussianPolicy


class CategoricalDraws(Exploration):
    """Draws a legal action by the policy's probabilities."""

    def __init__(self, policy: CategoricalPolicy, spec: specs.EnvironmentSpec) -> None:
        self._probabilities, self._dtype = _compiled(policy.probabilities, spec), spec.actions.dtype

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        rates = self._probabilities(observation)
        return np.asarray(np.argmax(rates / rng.exponential(size=len(rates))), self._dtype)  # The first clock to ring.


class GaussianDraws(Exploration):
    """Draws an action that may lie outside the bounds."""

    def __init__(self, network: GaussianPolicy, spec: specs.EnvironmentSpec) -> None:
        self._moments = _compiled(lambda observation: tf.stack(network(observation), axis=1), spec)
        self._dtype = spec.actions.dtype

    def act(self, observation: Any, step: int, rng: Rng) -> np.ndarray:
        mean, scale = self._moments(observation)
        return np.asarray(mean + scale * rng.standard_normal(mean.shape), self._dtype)


def _compiled(function: Callable[[Any], tf.Tensor], spec: specs.EnvironmentSpec) -> Callable[[Any], np.ndarray]:
    module = snt.Sequential([function])
    create_variables(module, [spec.observations])
    return unbatched(module)
