"""Losses, as pure functions of tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.networks.variables import trainable_variables


def td_error(q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, v_t: tf.Tensor) -> tf.Tensor:
    """Returns r + discount·v - q, with no gradient through the target. All are `[B]`."""
    for tensor in (q_tm1, r_t, discount_t, v_t):
        tensor.shape.assert_has_rank(1)
    return tf.stop_gradient(r_t + discount_t * v_t) - q_tm1


def at(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Returns each row of `values` `[B, A]` at its `action`, which is `[B]` or `[B, 1]`."""
    values.shape.assert_has_rank(2)
    chosen = tf.cast(tf.reshape(action, [-1, 1]), tf.int32) == tf.range(values.shape[1])
    return tf.reduce_sum(tf.where(chosen, values, tf.zeros_like(values)), axis=1)


def greedy_value(q_t: tf.Tensor, selector: tf.Tensor, legal: tf.Tensor | None = None) -> tf.Tensor:
    """Returns `q_t` at the legal action that `selector` rates highest, or 0 if none is legal. All are `[B, A]`."""
    if legal is None:
        return at(q_t, tf.argmax(selector, axis=1))
    return at(tf.where(legal, q_t, 0.0), tf.argmax(tf.where(legal, selector, selector.dtype.min), axis=1))


def huber(errors: tf.Tensor, boundary: float | None) -> tf.Tensor:
    """Returns half the square of each error, continued in a straight line beyond `boundary` if there is one."""
    if boundary is None:
        return 0.5 * tf.square(errors)
    inner = tf.clip_by_value(errors, -boundary, boundary)
    return inner * (errors - 0.5 * inner)


def check_huber(boundary: float | None) -> float | None:
    """Returns `boundary` if `huber` can learn with it."""
    if boundary is not None and check_range("huber_loss_parameter", boundary, 0) == 0:
        raise InputError("huber_loss_parameter is 0, which makes every loss 0. Give more, or None for a squared loss.")
    return boundary


def expectile(errors: tf.Tensor, level: float) -> tf.Tensor:
    """Returns each error's square, times `level` if it is positive and 1 - `level` if not."""
    return tf.where(errors > 0, level, 1 - level) * tf.square(errors)


def advantage_weights(advantages: tf.Tensor, temperature: float, heaviest: float) -> tf.Tensor:
    """Returns exp(advantage / temperature), up to `heaviest`, with no gradient."""
    return tf.stop_gradient(tf.minimum(tf.exp(advantages / max(temperature, 1e-9)), heaviest))


def policy_gradient(action: tf.Tensor, slope: tf.Tensor, max_slope: float | None = None) -> tf.Tensor:
    """Returns a scalar whose descent moves each `action` up its `slope` dQ/da, shortened to a norm of `max_slope`."""
    action, slope = (tf.reshape(tf.cast(x, tf.float32), [tf.shape(x)[0], -1]) for x in (action, slope))
    if max_slope is not None:
        slope = tf.clip_by_norm(slope, max_slope, axes=[1])
    return -tf.reduce_mean(tf.reduce_sum(tf.stop_gradient(slope) * action, axis=1))


def mean_square(errors: tf.Tensor) -> tf.Tensor:
    """Returns the mean over rows of the squared norm of `errors`, which is `[B]` or `[B, F]`."""
    return 2 * tf.nn.l2_loss(errors) / tf.cast(tf.shape(errors)[0], errors.dtype)


def cross_entropy(logits: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Returns minus the log softmax of `logits` `[B, A]` at `action` `[B]`."""
    return -at(tf.nn.log_softmax(logits), action)


def gaussian_nll(mean: tf.Tensor, scale: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
    """Returns the negative log density `[B]` of a diagonal Gaussian, less its constant. All are `[B, K]`."""
    for tensor in (mean, scale, sample):
        tensor.shape.assert_has_rank(2)
    return tf.reduce_sum(0.5 * tf.square((sample - mean) / scale) + tf.math.log(scale), axis=1)


def squashed_draw(moments: Sequence[tf.Tensor], seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the tanh of a Gaussian draw `[..., K]`, and its log density `[...]`. Both have gradients."""
    mean, scale = moments
    noise = tf.random.stateless_normal(tf.shape(mean), seed)
    draw = mean + scale * noise
    gaussian = -0.5 * tf.square(noise) - tf.math.log(scale) - 0.5 * math.log(2 * math.pi)
    log_slope = 2 * (math.log(2) - draw - tf.nn.softplus(-2 * draw))  # log(1 - tanh²), which stays finite.
    return tf.tanh(draw), tf.reduce_sum(gaussian - log_slope, axis=-1)


def relative_mean(values: tf.Tensor) -> tf.Tensor:
    """Returns the mean over the mean size, whose gradient does not depend on the units of the rewards."""
    return tf.reduce_mean(values) / (tf.stop_gradient(tf.reduce_mean(tf.abs(values))) + 1e-6)


def l2(network: snt.Module) -> tf.Tensor:
    """Returns half the sum of squares of the network's trainable variables."""
    return sum((tf.nn.l2_loss(variable) for variable in trainable_variables(network)), tf.zeros([]))


def regularization(network: snt.Module) -> tf.Tensor:
    """Returns the sum of `regularization_loss()` over those of the network's modules that define it."""
    modules = [module for module in (network, *network.submodules) if hasattr(module, "regularization_loss")]
    return sum((module.regularization_loss() for module in modules), tf.zeros([]))
