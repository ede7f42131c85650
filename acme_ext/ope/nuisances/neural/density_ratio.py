"""A density ratio that a network has learned."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks import create_variables
from acme_ext.ope import chunks
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.neural.ensemble import InLogUnits
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask


class Ratio(NamedTuple):
    """ω = factor·network, scaled so that all which starts also ends.

    Attributes:
      network: Maps the rows' observations and actions to ζ `[B]`.
      factor: Takes ζ to ω.
      on_log: Its value is the sum of the rewards under ω. It is that of the constant Q whose residuals ω cancels.
    """

    network: snt.Module
    factor: float
    on_log: QOnLog

    @classmethod
    def of(cls, network: snt.Module, system: BellmanSystem) -> Ratio:
        """Keeps a copy of the network as it is now."""
        leak = 1 - system.task.discount * system.rows.data.discounts.astype(float)
        zeta = _apply(network, system)
        factor = 1 / max(np.mean(zeta * leak), 1e-300)
        return cls(copy.deepcopy(network), factor, _on_log(system, factor * zeta))


class RatioEnsemble(FittedQ):
    """The mean of the ratios of the last cycles."""

    is_quick = False

    def __init__(self, system: BellmanSystem, ratios: Sequence[Ratio], caveats: Sequence[Caveat]) -> None:
        super().__init__([each.on_log for each in ratios], caveats)
        self._system = system
        self._mean = _Mean(ratios)

    def on(self, part: EvaluationTask) -> QOnLog:
        system = BellmanSystem(part, like=self._system)
        return _on_log(system, _apply(self._mean, system))

    def networks(self) -> dict[str, snt.Module]:
        task = self._system.task
        module = InLogUnits(task, self._mean)
        create_variables(module, [task.log.observation_spec, task.log.action_spec])
        module.schema = task.log.schema
        return {"density_ratio": module}


class _Mean(snt.Module):
    def __init__(self, ratios: Sequence[Ratio]) -> None:
        super().__init__(name="density_ratio")
        self._networks = [each.network for each in ratios]
        self._factors = np.array([each.factor / len(ratios) for each in ratios], np.float32)

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return tf.linalg.matvec(tf.stack([each(observation, action) for each in self._networks], 1), self._factors)


def _apply(network: snt.Module, system: BellmanSystem) -> np.ndarray:
    """Returns its output on the rows, times their sample weights."""
    found = chunks.apply(lambda pair: network(*tree.map_structure(tf.constant, pair)).numpy(), system.transitions[:2])
    return found * system.sample_weights


def _on_log(system: BellmanSystem, ratios: np.ndarray) -> QOnLog:
    rows = system.rows
    value = np.mean(ratios * rows.rewards)
    residuals = rows.rewards - value * (1 - rows.discount * rows.data.discounts)
    everywhere = np.full(system.task.log.num_episodes, value)
    return system.on_log(everywhere, everywhere, ratios, residuals)
