"""Fitted Q evaluation (Le et al. 2019): regress Q on its own backup under the target policy."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import update_target
from acme_ext.learners.evaluation.target_policy import TargetPolicy
from acme_ext.networks import modes
from acme_ext.networks.variables import create_variables, trainable_variables


class FQELearner(Learner):
    """Learns the Q function of a fixed policy. It snapshots `value_func`.

    The loss is squared. A robust loss such as Huber's would find something nearer the median return than the mean.

    Attributes:
      value_func: The network being trained.
      target_value_func: Its slow copy.
    """

    def __init__(
        self,
        value_func: snt.Module,
        policy_net: Callable[[Any], Any] | None,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 1e-3,
        target_update_rate: float = 0.1,
        is_training: Callable[[tf.Tensor], tf.Tensor] | None = None,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          value_func: Maps `(observation, action)` to Q, `[B]` or `[B, 1]`.
          policy_net: Maps observations to actions, probabilities or a TFP distribution. If None, each batch holds that
            for its next observations, in `extras["next_action"]`.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          dataset: See `Learner`.
          learning_rate: Adam's.
          target_update_rate: The share by which the target follows each step. Values reach at most steps × rate
            rewards ahead, so train for several times 1 / (rate × (1 - discount)) steps.
          is_training: Says from the step whether dropout and batch norm run as in training. By default they always do.
            Q then differs a little from Q at inference, which the targets use, and each backup adds that difference.
          **options: Those of `Learner`: `counter`, `logger`, `checkpoint`, `directory`, `seed` and so on.
        """
        super().__init__(dataset, **options)
        self._discount = check_range("discount", discount, 0, 1)
        self._target_update_rate = check_range("target_update_rate", target_update_rate, 0, 1)
        self._is_training = is_training
        self._policy = TargetPolicy(policy_net, self.spec)
        create_variables(value_func, [self.spec.observation, self.spec.action])
        self.value_func = value_func
        self.target_value_func = copy.deepcopy(value_func)
        self._optimizer = Adam(trainable_variables(value_func), learning_rate)
        self._track({"value_func": value_func}, target_value_func=self.target_value_func, optimizer=self._optimizer)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        next_action = self._policy.choose(batch, seed)
        v_t = tf.reshape(self._policy.expect(self.target_value_func, batch.next_observation, next_action), [-1])
        with tf.GradientTape() as tape:
            q_tm1 = tf.reshape(self._q(batch), [-1])
            loss = losses.mean_square(losses.td_error(q_tm1, batch.reward, self._discount * batch.discount, v_t))
            objective = loss + losses.regularization(self.value_func)
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        update_target(self.target_value_func, self.value_func, self._target_update_rate)
        return {"loss": loss}

    def _q(self, batch: Batch) -> tf.Tensor:
        q = functools.partial(modes.call, self.value_func, batch.observation, batch.action)
        if self._is_training is None:
            return q(is_training=True)
        return tf.cond(self._is_training(self._steps), lambda: q(is_training=True), lambda: q(is_training=False))
