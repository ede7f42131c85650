"""A learner that is made from networks and a loss, for evaluating a fixed policy."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners.common import batches
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.common.targets import update_target
from acme_ext.learners.evaluation.target_policy import TargetPolicy
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import create_variables, trainable_variables

Network = Callable[[Any, tf.Tensor], tf.Tensor]
Losses: TypeAlias = tf.Tensor | Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationBatch:
    """B logged transitions, and what the target policy does after each.

    Attributes:
      observation: A nest of tensors `[B, ...]`.
      action: Integers `[B]`, or continuous actions `[B, K]`.
      reward: `[B]`, scaled and centred so that Q is about 0 with a spread of 1.
      discount: What the future is worth `[B]`: γ, or 0 where an episode terminates.
      next_observation: Like `observation`.
      next_action: A draw from the target policy there.
      logged_next_action: What the logger did there.
      has_logged_next_action: Whether the log shows that `[B]`. It does not after an episode's last row.
      seed: An int32 pair for a stateless draw, which follows from the run's seed and the step.
    """

    observation: Any
    action: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    next_observation: Any
    next_action: tf.Tensor
    logged_next_action: tf.Tensor
    has_logged_next_action: tf.Tensor
    seed: tf.Tensor
    _next_mean: Callable[[Network], tf.Tensor]

    def value(self, network: Network) -> tf.Tensor:
        """Returns a network's one number for each observation and action `[B]`."""
        return tf.reshape(network(self.observation, self.action), tf.shape(self.reward))

    def next_value(self, network: Network) -> tf.Tensor:
        """Returns its mean over the target's next actions `[B]`, which is exact if they are discrete."""
        return tf.reshape(self._next_mean(network), tf.shape(self.reward))


class LossLearner(Learner):
    """Takes one step of Adam for each network, down its own loss or down one that all share."""

    def __init__(
        self,
        networks: Mapping[str, snt.Module],
        loss: Callable[[Mapping[str, snt.Module], EvaluationBatch], Losses],
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate,
        target_update_rate: float,
        **options: Any,
    ) -> None:
        """Takes a `value_func` among the networks, and batches whose extras hold both next actions."""
        super().__init__(dataset, **options)
        self._loss = loss
        self._discount = discount
        self._target_update_rate = target_update_rate
        self._policy = TargetPolicy(None, self.spec)
        create_variables(networks["value_func"], [self.spec.observation, self.spec.action])
        target = copy.deepcopy(networks["value_func"])
        self._all = {**networks, "target_value_func": target}
        key = self._key()
        first = Batch._make((*batches.as_float32(self._source.sample(self._source.arrays, key)), 1.0))
        losses = self._losses(first, tf.cast(key, tf.int32))  # This builds the other networks.
        self._optimizers = {name: Adam(trainable_variables(networks[name]), learning_rate) for name in losses}
        optimizers = {f"{name}_optimizer": each for name, each in self._optimizers.items()}
        self._track(networks, target_value_func=target, **optimizers)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape(persistent=True) as tape:
            losses = self._losses(batch, seed)
        gradients = {name: tape.gradient(losses[name], each.targets) for name, each in self._optimizers.items()}
        for name, optimizer in self._optimizers.items():
            if optimizer.targets and all(gradient is None for gradient in gradients[name]):
                raise InputError(f"The loss of {name} does not depend on it. Call it there, outside tf.stop_gradient.")
            optimizer.apply(gradients[name])
        update_target(self._all["target_value_func"], self._all["value_func"], self._target_update_rate)
        return {"loss": losses["value_func"]}

    def _losses(self, batch: Batch, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self._loss(self._all, self._for_the_loss(batch, seed))
        names = [name for name in self._all if name != "target_value_func"]
        losses = dict(found) if isinstance(found, Mapping) else dict.fromkeys(names, found)
        if "value_func" not in losses or not set(losses) <= set(names):
            raise InputError(f"The losses are for {list(losses)}. Give one for value_func, and any others for {names}.")
        if bad := [name for name, each in losses.items() if not tf.is_tensor(each) or each.shape.rank]:
            raise InputError(f"The loss of {bad[0]} is not a scalar tensor. End it with tf.reduce_mean.")
        return losses

    def _for_the_loss(self, batch: Batch, seed: tf.Tensor) -> EvaluationBatch:
        choice = drawn = self._policy.choose(batch, seed)
        if batch.action.dtype.is_integer:
            drawn = tf.random.stateless_categorical(tf.math.log(choice), 1, randomness.fold(seed, 1))[:, 0]
        return EvaluationBatch(
            observation=batch.observation,
            action=batch.action,
            reward=batch.reward,
            discount=self._discount * batch.discount,
            next_observation=batch.next_observation,
            next_action=tf.cast(drawn, batch.action.dtype),
            logged_next_action=batch.extras["logged_next_action"],
            has_logged_next_action=batch.extras["has_logged_next_action"],
            seed=seed,
            _next_mean=lambda network: self._policy.expect(network, batch.next_observation, choice),
        )
