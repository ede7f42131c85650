"""The objectives of the methods that take the Bellman equation for a moment condition: E[δ | s, a] = 0.

All are pure functions. `delta` is the residual δ = r + γ·d·Q(s', a') - Q(s, a) `[B]`, with a gradient through both Qs,
and `f` is a test function of (s, a) `[B]`. In a game, Q minimises the objective and f maximises it.
"""

from __future__ import annotations

import tensorflow as tf


def agmm(delta: tf.Tensor, f: tf.Tensor) -> tf.Tensor:
    """E[f·δ] - E[f²] (Dikkala et al. 2020)."""
    return tf.reduce_mean(f * delta - f**2)


def asem(delta: tf.Tensor, f: tf.Tensor, q: tf.Tensor, alpha: float) -> tf.Tensor:
    """E[f·δ] - E[f²]/2 + α·E[Q²] (Liao et al. 2020)."""
    return tf.reduce_mean(f * delta - f**2 / 2 + alpha * q**2)


def deep_gmm(delta: tf.Tensor, f: tf.Tensor, frozen_square: tf.Tensor) -> tf.Tensor:
    """E[f·δ] - E[f²·δ̃²]/4, where `frozen_square` is δ̃², from a Q that is held fixed (Bennett et al. 2019)."""
    return tf.reduce_mean(f * delta - f**2 * tf.stop_gradient(frozen_square) / 4)


def residual_product(deltas: tf.Tensor) -> tf.Tensor:
    """The mean of δᵢ·δⱼ over distinct draws `[M, B]`, which estimates E[E[δ | what the draws share]²] without bias."""
    count = deltas.shape[0]
    return tf.reduce_mean(tf.reduce_sum(deltas, 0) ** 2 - tf.reduce_sum(deltas**2, 0)) / (count * (count - 1))


def jackknife(delta: tf.Tensor, basis: tf.Tensor) -> tf.Tensor:
    """Predicts each δ from the other rows' (Angrist et al. 1999), given whitened instruments `[B, K]`.

    A plain regression would give back a share K/B of the row's own noise, and so draw Q toward least squares.
    """
    leverage = tf.reduce_sum(basis**2, axis=1)
    return tf.linalg.matvec(basis, tf.linalg.matvec(basis, delta, transpose_a=True)) - leverage * delta
