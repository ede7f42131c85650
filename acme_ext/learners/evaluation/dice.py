"""DualDICE (Nachum et al. 2019), with the constraints of BestDICE (Yang et al. 2020).

The density ratio ζ is the one function under which the visits that flow into any set of states and actions equal those
that flow out. With a multiplier ν(s, a) for each of those equations, ζ maximises and ν and λ minimise

    E₀[ν] / H + E[ζ·(γ·d·ν' - ν)] + λ·(1 - H·E[ζ·(1 - γ·d)]) - E[(ζ - 1)²] / 2.

H is the discounted number of steps that a logged episode lasts. λ says that all which starts must end, and ζ is
never negative. The last term only steadies the game, since the constraints determine ζ.

Given ν and λ, the best ζ is max(0, 1 + m), where m(s, a) is the mean of what multiplies it. So m is learned by
regression, with Newton steps for its last layer. It then stays near that best response, and the players do not circle.

The last term is centred on 1, so that ν is 0 for the logging policy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.errors import check_range
from acme_ext.learners.common import batches
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.common.soap import Soap
from acme_ext.learners.evaluation.ridge import Ridge, mean_product
from acme_ext.learners.evaluation.target_policy import TargetPolicy
from acme_ext.networks import ValueFunction
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import create_variables, trainable_variables

_DAMPING = 1e-2


class DensityRatio(snt.Module):
    """ζ = max(0, 1 + m).

    Attributes:
      mean: m.
    """

    def __init__(self, mean: ValueFunction) -> None:
        super().__init__(name="density_ratio")
        self.mean = mean

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(1 + self.mean(observation, action)[:, 0])


class DICELearner(Learner):
    """Moves both players at once. It needs no probabilities of the logger's."""

    def __init__(
        self,
        density_ratio: DensityRatio,
        multiplier: snt.Module,
        starts: tuple[Any, Any, Any],
        discount: float,
        lifetime: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate,
        multiplier_learning_rate: LearningRate,
        newton_share: Callable[[tf.Tensor], tf.Tensor],
        weight_decay: float,
        **options: Any,
    ) -> None:
        """Takes ζ, ν, and H as `lifetime`. `starts` holds the first observations, the target's choices and weights."""
        super().__init__(dataset, **options)
        self._discount = check_range("discount", discount, 0, 1)
        self._lifetime = lifetime
        self._policy = TargetPolicy(None, self.spec)
        self._starts = tree.map_structure(tf.constant, starts)
        for network in (density_ratio, multiplier):
            create_variables(network, [self.spec.observation, self.spec.action])
        self._ratio = density_ratio
        self._multiplier = multiplier
        self._lambda = tf.Variable([0.0], name="lambda")
        self._newton_share = newton_share
        features = trainable_variables(density_ratio.mean.feature)
        self._ratio_optimizer = Soap(features, learning_rate, weight_decay=weight_decay)
        multipliers = [*trainable_variables(multiplier), self._lambda]
        self._multiplier_optimizer = Soap(multipliers, multiplier_learning_rate, weight_decay=weight_decay)
        self._track(
            {"density_ratio": density_ratio},
            multiplier=multiplier,
            normaliser=self._lambda,
            ratio_optimizer=self._ratio_optimizer,
            multiplier_optimizer=self._multiplier_optimizer,
        )

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        carry = self._discount * batch.discount
        mean = self._ratio.mean
        with tf.GradientTape() as tape:
            following = self._nu(batch.next_observation, self._policy.choose(batch, seed))
            change = carry * following - self._nu(batch.observation, batch.action)
            gain = change - self._lambda[0] * self._lifetime * (1 - carry)
            features = mean.feature(batch.observation, batch.action)
            m = (features @ mean.weight)[:, 0]
            zeta = tf.stop_gradient(tf.nn.relu(1 + m))
            missed = tf.stop_gradient(gain) - m
            inflow = self._at_the_starts(batch, randomness.fold(seed, 1)) / self._lifetime + self._lambda[0]
            payoff = inflow + tf.reduce_mean(zeta * gain - (zeta - 1) ** 2 / 2)
            objective = payoff + tf.reduce_mean(missed**2) / 2  # Each term has a gradient for one player alone.
        optimizers = self._multiplier_optimizer, self._ratio_optimizer
        gradients = tape.gradient(objective, [each.targets for each in optimizers])
        for optimizer, own in zip(optimizers, gradients, strict=True):
            optimizer.apply(own)
        self._step_last_layer(features, missed)
        return {"loss": payoff}

    def _step_last_layer(self, features: tf.Tensor, missed: tf.Tensor) -> None:
        gram = tf.cast(tf.matmul(features, features, transpose_a=True), tf.float64) / features.shape[0]
        ridge = Ridge(gram, _DAMPING * tf.linalg.trace(gram) / gram.shape[0] + 1e-12)
        step = tf.cast(ridge.solve(mean_product(features, missed[:, None])), tf.float32)
        self._ratio.mean.weight.assign_add(self._newton_share(tf.cast(self._steps, tf.float32)) * step)

    def _nu(self, observation: Any, choice: tf.Tensor) -> tf.Tensor:
        """ν sums ζ's ups and downs over an episode, so it has about √H times their size."""
        return self._lifetime**0.5 * tf.reshape(self._policy.expect(self._multiplier, observation, choice), [-1])

    def _at_the_starts(self, batch: Batch, seed: tf.Tensor) -> tf.Tensor:
        rows = tf.random.stateless_uniform([batch.reward.shape[0] // 2], seed, 0, len(self._starts[2]), tf.int32)
        observations, choices, weights = tree.map_structure(lambda each: tf.gather(each, rows), self._starts)
        choice = self._policy.choose(batch._replace(extras={"next_action": choices}), seed)
        return tf.reduce_mean(weights * self._nu(observations, choice))
