"""DFIV (Xu et al. 2021) with the changes that let it train from random weights with no tuning.

- φ joins ψ among the instruments, and half of stage 1's loss is the error in predicting the residual itself.
- Stage 2 predicts each row from the others.
- w takes a damped Gauss-Newton step, where the paper solves for it anew on each noisy batch.
- The optimiser is SOAP.

Without the jackknife, K instruments in a batch of B give back K/B of each row's own noise.
"""

from __future__ import annotations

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

_STAGE1_RIDGE = 1e-4
_NEWTON_SHARE = 0.1
_ROUNDING = 3e-6  # Of a product in float32. It could otherwise make the Gram matrix of collinear features indefinite.


class JackknifeDFIVLearner(ResidualLearner):
    """Learns the Q function of a fixed policy by two-stage regression. It snapshots both of its networks.

    Attributes:
      value_feature: φ.
      instrumental_feature: ψ.
    """

    metric_names = ("stage1_loss", "stage2_loss")

    def __init__(
        self,
        value_func: snt.Module,
        instrumental_feature: snt.Module,
        policy_net: PolicyNet,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 3e-3,
        weight_decay: float = 0.3,
        damping: float | None = None,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          value_func: See `DFIVLearner`.
          instrumental_feature: See `DFIVLearner`. A batch needs several rows for each column of φ and ψ.
          policy_net: See `ResidualLearner`.
          discount: See `ResidualLearner`.
          dataset: See `Learner`.
          learning_rate: SOAP's, for both networks.
          weight_decay: On the matrices of both.
          damping: Of the steps of w: one over the number of steps for which rewards matter. By default 1 - discount.
          **options: Those of `Learner`. XLA is off by default, since it makes the solves no faster.
        """
        super().__init__(value_func, policy_net, discount, dataset, **{"jit_compile": False, **options})
        create_variables(instrumental_feature, [self.spec.observation, self.spec.action])
        self.instrumental_feature = instrumental_feature
        self.value_feature, self._weight = split_value_func(value_func)
        self._damping = max(1 - discount, 1e-3) if damping is None else check_range("damping", damping, 1e-9)
        variables = [*trainable_variables(self.value_feature), *trainable_variables(instrumental_feature)]
        self._optimizer = Soap(variables, learning_rate, weight_decay=check_range("weight_decay", weight_decay, 0))
        self._track({"value_func": value_func, "instrumental_feature": instrumental_feature}, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        next_action = self._policy.choose(batch, seed)
        weight = tf.reshape(self._weight, [-1])
        with tf.GradientTape() as tape:
            psi = self.instrumental_feature(batch.observation, batch.action)
            phi = self.value_feature(batch.observation, batch.action)
            next_phi = self._policy.expect(self.value_feature, batch.next_observation, next_action)
            regressors = phi - self.discount * batch.discount[:, None] * next_phi
            delta = batch.reward - tf.linalg.matvec(regressors, weight)
            with tape.stop_recording():  # A regression's solution needs no gradient in the loss that it minimises.
                targets = tf.stop_gradient(tf.concat([regressors, delta[:, None]], axis=1))
                instruments = tf.concat([psi, phi], axis=1)
                whiten = _whitening(instruments)
                basis = tf.matmul(instruments, whiten, transpose_b=True)
                explained = tf.matmul(basis, targets, transpose_a=True)
                missed = targets - basis @ explained
                psi_weight = tf.matmul(whiten[:, : psi.shape[1]], explained, transpose_a=True)
                predicted = moment_losses.jackknife(delta, basis)
                stage1_loss, stage1_slope = _stage1(targets, missed, psi_weight)
            # Each of these has the gradient of its stage's loss, with respect to that stage's network alone.
            stage2_loss = tf.reduce_mean(delta * predicted)
            objective = tf.reduce_sum(psi * stage1_slope) + stage2_loss
            objective += losses.regularization(self.value_feature) + losses.regularization(self.instrumental_feature)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        self._step_weight(phi, regressors, explained[:, :-1], predicted)
        return {"stage1_loss": stage1_loss, "stage2_loss": stage2_loss}

    def _step_weight(self, phi: tf.Tensor, regressors: tf.Tensor, explained: tf.Tensor, predicted: tf.Tensor) -> None:
        rows = tf.cast(tf.shape(phi)[0], tf.float32)
        curvature = tf.matmul(explained, explained, True) + 3 * self._damping * tf.matmul(phi, phi, True)
        slope = tf.matmul(regressors, predicted[:, None], True)
        curvature, slope = (tf.cast(each / rows, tf.float64) for each in (curvature, slope))
        step = Ridge(curvature, 0.1 * self._damping + _ROUNDING * tf.linalg.trace(curvature)).solve(slope)
        self._weight.assign_add(tf.reshape(tf.cast(_NEWTON_SHARE * step, self._weight.dtype), self._weight.shape))


def _whitening(instruments: tf.Tensor) -> tf.Tensor:
    """Returns W, such that Z·Wᵀ has nearly orthonormal columns."""
    gram = tf.cast(tf.matmul(instruments, instruments, transpose_a=True), tf.float64)
    penalty = _STAGE1_RIDGE * tf.cast(tf.shape(instruments)[0], tf.float64) + _ROUNDING * tf.linalg.trace(gram)
    return tf.cast(Ridge(gram, penalty).whiten, tf.float32)


def _stage1(targets: tf.Tensor, missed: tf.Tensor, psi_weight: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean of the unexplained shares of the regressors and of the residual, and its gradient in ψ."""
    squares = tf.reduce_sum(targets**2, axis=0)
    sizes = tf.concat([tf.fill([squares.shape[0] - 1], tf.reduce_sum(squares[:-1])), squares[-1:]], axis=0) + 1e-12
    return tf.reduce_sum(missed**2 / sizes) / 2, -tf.matmul(missed / sizes, psi_weight, transpose_b=True)
