"""The policy gradient (Williams 1992), with a learned baseline."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.networks import modes
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.networks.variables import create_variables, trainable_variables

_SLOWEST_FORGETTING = 0.05  # The share of the returns' statistics that each batch replaces, once there have been many.


class PGLearner(Learner):
    """Makes an action likelier when its return beats the baseline. It snapshots `network`.

    The batches must come from the current policy. A row's return is its reward plus the discounted baseline of its next
    observation, so rows that reach to the end of their episodes give REINFORCE. Returns are standardised by running
    statistics, so the rewards' units do not matter.
    """

    metric_names = ("policy_loss", "baseline_loss", "entropy")

    def __init__(
        self,
        network: snt.Module,
        baseline: snt.Module,
        discount: float,
        dataset: batches.Source,
        *,
        learning_rate: LearningRate = 3e-3,
        entropy_cost: float = 0.01,
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          network: Maps observations to logits for discrete actions, of which an OLT's illegal ones are left out. For
            continuous ones it returns the pair (mean, standard deviation) of a Gaussian.
          baseline: Maps observations to standardised values, `[B]` or `[B, 1]`.
          discount: Multiplies the batch's own discount, which for n-step transitions holds the other n - 1 factors.
          dataset: See `Learner`. If its batches vary in size, pass `jit_compile=False`: XLA compiles each size anew.
          learning_rate: Adam's.
          entropy_cost: The bonus for staying random, in standard deviations of the return.
          **options: Those of `Learner`.
        """
        super().__init__(dataset, **options)
        self._discount = check_range("discount", discount, 0, 1)
        self._entropy_cost = check_range("entropy_cost", entropy_cost, 0)
        self._network = network
        self._baseline = baseline
        self._build()
        self._moments = _Moments()
        weights = {id(each): each for module in (network, baseline) for each in trainable_variables(module)}
        self._optimizer = Adam(list(weights.values()), learning_rate)
        self._track({"network": network}, baseline=baseline, moments=self._moments, optimizer=self._optimizer)

    def _build(self) -> None:
        output, value = (create_variables(each, [self.spec.observation]) for each in (self._network, self._baseline))
        if self.spec.action.dtype.is_integer:
            if not isinstance(output, tf.TensorSpec) or output.shape.rank != 1:
                raise InputError(f"The policy returns {output} for each row. Make it return logits [B, actions].")
        elif not isinstance(output, tuple) or [part.shape for part in output] != [self.spec.action.shape] * 2:
            raise InputError(
                f"The policy returns {output} for each row, but the actions are continuous. "
                f"Make it return a mean and a standard deviation, each of shape {self.spec.action.shape}."
            )
        if not isinstance(value, tf.TensorSpec) or value.shape.num_elements() != 1:
            raise InputError(f"The baseline returns {value} for each row. Make it return [B] or [B, 1].")

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            v_tm1 = self._value(batch.observation, is_training=True)
            with tape.stop_recording():
                v_t = self._moments.mean + self._moments.scale() * self._value(batch.next_observation)
                returns = batch.reward + self._discount * batch.discount * v_t
                self._moments.update(returns, self._steps)
                standardised = (returns - self._moments.mean) / self._moments.scale()
            advantage = standardised - v_tm1
            surprise, entropy = self._surprise_and_entropy(batch.observation, batch.action)
            policy_loss = tf.reduce_mean(tf.stop_gradient(advantage) * surprise)
            baseline_loss = 0.5 * losses.mean_square(advantage)
            penalty = losses.regularization(self._network) + losses.regularization(self._baseline)
            objective = policy_loss + baseline_loss - self._entropy_cost * entropy + penalty
            objective *= tf.cast(tf.size(advantage), tf.float32)  # Or a step of a long episode would count for less.
        self._optimizer.apply(tape.gradient(objective, self._optimizer.targets))
        return {"policy_loss": policy_loss, "baseline_loss": baseline_loss, "entropy": entropy}

    def _value(self, observation: Any, is_training: bool = False) -> tf.Tensor:
        return tf.reshape(tf.cast(modes.call(self._baseline, observation, is_training=is_training), tf.float32), [-1])

    def _surprise_and_entropy(self, observation: Any, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns minus each action's log probability `[B]`, and the mean entropy, both up to a constant."""
        output = modes.call(self._network, observation, is_training=True)
        if action.dtype.is_integer:
            log_p = tf.nn.log_softmax(mask_illegal(tf.cast(output, tf.float32), observation))
            return -losses.at(log_p, action), -tf.reduce_mean(tf.reduce_sum(tf.exp(log_p) * log_p, axis=1))
        width = self.spec.action.shape.num_elements()
        mean, scale, action = (tf.reshape(tf.cast(each, tf.float32), [-1, width]) for each in (*output, action))
        return losses.gaussian_nll(mean, scale, action), tf.reduce_mean(tf.reduce_sum(tf.math.log(scale), axis=1))


class _Moments(tf.Module):
    """The mean and variance of recent batches, each of which counts alike."""

    def __init__(self) -> None:
        super().__init__(name="moments")
        self.mean, self.variance = tf.Variable(0.0, trainable=False), tf.Variable(0.0, trainable=False)

    def scale(self) -> tf.Tensor:
        """Returns the standard deviation, kept above the rounding error of the mean."""
        return tf.sqrt(self.variance) + 1e-5 * tf.abs(self.mean) + 1e-12

    def update(self, values: tf.Tensor, batches_before: tf.Tensor) -> None:
        share = tf.maximum(1 / tf.cast(batches_before + 1, tf.float32), _SLOWEST_FORGETTING)
        mean, variance = tf.nn.moments(values, axes=[0])
        shift = mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * tf.square(shift)) + share * variance)
        self.mean.assign_add(share * shift)
