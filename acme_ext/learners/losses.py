"""Losses, as pure functions of tensors."""

from __future__ import annotations

import sonnet as snt
import tensorflow as tf

from acme_ext.networks.variables import trainable_variables


def td_error(q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, v_t: tf.Tensor) -> tf.Tensor:
    """Returns r + discount·v - q, with no gradient through the target. All are `[B]`."""
    for tensor in (q_tm1, r_t, discount_t, v_t):
        tensor.shape.assert_has_rank(1)
    return tf.stop_gradient(r_t + discount_t * v_t) - q_tm1


def mean_square(errors: tf.Tensor) -> tf.Tensor:
    """Returns the mean over rows of the squared norm of `errors`, which is `[B]` or `[B, F]`."""
    return tf.reduce_sum(tf.reduce_mean(tf.square(errors), axis=0))


def cross_entropy(logits: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Returns minus the log softmax of `logits` `[B, A]` at `action` `[B]`."""
    logits.shape.assert_has_rank(2)
    action.shape.assert_has_rank(1)
    return -tf.reduce_sum(tf.one_hot(action, logits.shape[1]) * tf.nn.log_softmax(logits), axis=1)


def gaussian_nll(mean: tf.Tensor, scale: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
    """Returns the negative log density `[B]` of a diagonal Gaussian, less its constant. All are `[B, K]`."""
    for tensor in (mean, scale, sample):
        tensor.shape.assert_has_rank(2)
    return tf.reduce_sum(0.5 * tf.square((sample - mean) / scale) + tf.math.log(scale), axis=1)


def l2(network: snt.Module) -> tf.Tensor:
    """Returns half the sum of squares of the network's trainable variables."""
    return sum((tf.nn.l2_loss(variable) for variable in trainable_variables(network)), tf.zeros([]))


def regularization(network: snt.Module) -> tf.Tensor:
    """Returns the sum of `regularization_loss()` over those of the network's modules that define it."""
    modules = [module for module in (network, *network.submodules) if hasattr(module, "regularization_loss")]
    return sum((module.regularization_loss() for module in modules), tf.zeros([]))
