"""Ridge regression, in float64 whatever its arguments are."""

from __future__ import annotations

import tensorflow as tf


def mean_product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Returns the mean over rows of the outer products of `[B, I]` and `[B, J]`, as float64 `[I, J]`."""
    left.shape.assert_has_rank(2)
    right.shape.assert_has_rank(2)
    total = tf.matmul(tf.cast(left, tf.float64), tf.cast(right, tf.float64), transpose_a=True)
    return total / tf.cast(tf.shape(left)[0], tf.float64)


class Ridge:
    """Minimises mean |y - x·w|² + penalty·|w|² over w, for one x and any number of y.

    Attributes:
      whiten: The inverse of the Cholesky factor of the penalised Gram matrix.
    """

    def __init__(self, gram: tf.Tensor, penalty: float) -> None:
        """Factorises `gram`, which is `mean_product(x, x)`."""
        rounding = 1e-13 * tf.linalg.trace(gram)  # Keeps collinear features solvable when the penalty is 0.
        identity = tf.eye(gram.shape[0], dtype=gram.dtype)
        # With the factor inverted once, each solve and its gradient are two products.
        self.whiten = tf.linalg.triangular_solve(tf.linalg.cholesky(gram + (penalty + rounding) * identity), identity)

    def solve(self, cross: tf.Tensor) -> tf.Tensor:
        """Returns w, given `mean_product(x, y)`."""
        return tf.matmul(self.whiten, self.whiten @ cross, transpose_a=True)
