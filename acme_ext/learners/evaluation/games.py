"""Learners that play Q against a test function f(s, a), which looks for where the residuals do not average 0.

Q learns more slowly than f, so that f stays near its best response.
"""

from __future__ import annotations

import abc
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.common.soap import Soap
from acme_ext.learners.evaluation import moment_losses
from acme_ext.learners.evaluation.dfiv import split_value_func
from acme_ext.learners.evaluation.residual import PolicyNet, ResidualLearner
from acme_ext.learners.evaluation.ridge import Ridge
from acme_ext.networks.variables import create_variables, trainable_variables

_NEWTON_SHARE = 0.3
_DAMPING = 1e-2


class GameLearner(ResidualLearner):
    """Each update moves both players at once. It snapshots `value_func` and `test_function`.

    The payoff is quadratic in f, so f's last layer takes a Newton step. It then keeps close to its best response, and
    Q does not chase a test that is out of date.

    Attributes:
      test_function: f.
      optimism: The share of a step's change of direction that is taken again, which damps the game's rotation.
    """

    optimism = 0.0

    def __init__(
        self,
        value_func: snt.Module,
        test_function: snt.Module,
        policy_net: PolicyNet,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 1e-3,
        test_learning_rate: LearningRate = 3e-3,
        weight_decay: float = 0.1,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          value_func: See `ResidualLearner`.
          test_function: Maps `(observation, action)` to a number, as Q does. It holds its features as
            `feature`, and one more variable: their weights.
          policy_net: See `ResidualLearner`.
          discount: See `ResidualLearner`.
          dataset: See `Learner`.
          learning_rate: SOAP's, for Q.
          test_learning_rate: SOAP's, for f's features.
          weight_decay: On the matrices of both. It keeps f from finding the noise in the log.
          **options: Those of `Learner`. XLA is off by default, since it makes the solves slower.
        """
        super().__init__(value_func, policy_net, discount, dataset, **{"jit_compile": False, **options})
        create_variables(test_function, [self.spec.observation, self.spec.action])
        self.test_function = test_function
        self._test_feature, self._test_weight = split_value_func(test_function)
        settings: dict[str, Any] = {
            "weight_decay": check_range("weight_decay", weight_decay, 0),
            "optimism": self.optimism,
        }
        self._value_optimizer = Soap(trainable_variables(value_func), learning_rate, **settings)
        self._test_optimizer = Soap(trainable_variables(self._test_feature), test_learning_rate, **settings)
        networks = {"value_func": value_func, "test_function": test_function}
        self._track(networks, value_optimizer=self._value_optimizer, test_optimizer=self._test_optimizer)

    @abc.abstractmethod
    def _payoff(self, delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        """Returns what Q minimises and f maximises."""

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        next_action = self._policy.choose(batch, seed)
        with tf.GradientTape() as tape:
            q = self._q(batch)
            features = self._test_feature(batch.observation, batch.action)
            delta = self._backup(batch, next_action) - q
            f = tf.linalg.matvec(features, tf.reshape(self._test_weight, [-1]))
            payoff = self._payoff(delta, f, q)
            objective = payoff + losses.regularization(self.value_func) - losses.regularization(self.test_function)
        down, up = tape.gradient(objective, (self._value_optimizer.targets, self._test_optimizer.targets))
        self._value_optimizer.apply(down)
        self._test_optimizer.apply([None if slope is None else tf.negative(slope) for slope in up])
        self._step_test_weight(features, delta, f, q)
        return {"loss": payoff}

    def _step_test_weight(self, features: tf.Tensor, delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            tape.watch(both := [f, f + 1])
            payoffs = [self._payoff(delta, each, q) for each in both]
        slope, further = tape.gradient(payoffs, both)
        curvature = tf.cast(tf.matmul(features * (slope - further)[:, None], features, transpose_a=True), tf.float64)
        ridge = Ridge(curvature, _DAMPING * tf.linalg.trace(curvature) / curvature.shape[0] + 1e-12)
        step = ridge.solve(tf.cast(tf.matmul(features, slope[:, None], transpose_a=True), tf.float64))
        self._test_weight.assign_add(tf.reshape(tf.cast(_NEWTON_SHARE * step, tf.float32), self._test_weight.shape))


class AGMMLearner(GameLearner):
    """Adversarial GMM (Dikkala et al. 2020)."""

    def _payoff(self, delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        return moment_losses.agmm(delta, f)


class ASEMLearner(GameLearner):
    """Adversarial estimation of a structural equation model (Liao et al. 2020)."""

    def __init__(self, *arguments: Any, alpha: float = 1e-7, **options: Any) -> None:
        """`alpha` weighs E[Q²]. It shrinks a constant Q by about 2α / (1 - γ)², so it must be far below (1 - γ)²."""
        self.alpha = check_range("alpha", alpha, 0)
        super().__init__(*arguments, **options)

    def _payoff(self, delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        return moment_losses.asem(delta, f, q, self.alpha)


class DeepGMMLearner(GameLearner):
    """DeepGMM (Bennett et al. 2019), with optimistic updates (Daskalakis et al. 2018)."""

    optimism = 1.0

    def _payoff(self, delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        # Where the outcome is certain, δ̃² tends to 0 and the best f has no bound. A floor keeps it finite.
        return moment_losses.deep_gmm(delta, f, delta**2 + tf.reduce_mean(delta**2))
