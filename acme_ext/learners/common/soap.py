"""SOAP (Vyas et al. 2024): Adam in the eigenbases of each matrix's gradient covariances.

A loss on the Bellman residual is ill-conditioned, by the square of the horizon, and plain Adam crawls along it.
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common.optimizers import LearningRate, constrain
from acme_ext.networks.variables import SavedNames

_WIDEST_AXIS = 512  # A wider one is left unrotated.


class Soap(tf.Module):
    """Updates a fixed list of variables. All state is created up front, so a checkpoint is whole from step 0."""

    saved_names = SavedNames(borrowed=["targets"])

    def __init__(
        self,
        variables: Sequence[tf.Variable],
        learning_rate: LearningRate,
        *,
        beta1: float = 0.95,
        beta2: float = 0.99,
        period: int = 20,
        weight_decay: float = 0.0,
        optimism: float = 0.0,
        stacked: bool = False,
    ) -> None:
        """Finds the eigenbases anew every `period` updates.

        `weight_decay` is decoupled, and only on matrices. `optimism` is the share of each step's difference from the
        one before that is added to it. If `stacked`, each variable's first axis counts members that learn apart.
        """
        super().__init__(name="soap")
        self.targets = tuple(variables)
        self._rate = learning_rate if callable(learning_rate) else check_range("learning_rate", learning_rate, 0)
        self._beta1 = beta1
        self._beta2 = beta2
        self._period = period
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._weight_decay = weight_decay
        self.slots = [_Slots(variable, optimism, stacked) for variable in variables]

    def apply(self, gradients: Sequence[tf.Tensor | None]) -> None:
        """Takes one step down `gradients`, which match `self.targets`."""
        live = [each for each in zip(self.targets, self.slots, gradients, strict=True) if each[2] is not None]
        done = tf.cast(self.updates, tf.float32)
        rate = (self._rate(done) if callable(self._rate) else self._rate) * tf.minimum(1.0, (done + 1) / self._period)
        correction = tf.sqrt(1 - self._beta2 ** (done + 1)) / (1 - self._beta1 ** (done + 1))
        for variable, slots, gradient in live:
            direction = slots.direction(tf.cast(tf.convert_to_tensor(gradient), tf.float32), self._beta1, self._beta2)
            step = tf.cast(tf.reshape(rate * correction * direction, variable.shape), variable.dtype)
            if self._weight_decay and sum(size > 1 for size in variable.shape) > 1:
                step += tf.cast(rate * self._weight_decay, variable.dtype) * variable
            variable.assign_sub(step)
        tf.cond(self.updates % self._period == 0, lambda: tf.group([each[1].turn() for each in live]), tf.no_op)
        constrain(self.targets)
        self.updates.assign_add(1)


class _Slots(tf.Module):
    """The moments of one variable, seen as a matrix. The second moment is kept in the rotated coordinates."""

    def __init__(self, variable: tf.Variable, optimism: float, stacked: bool) -> None:
        super().__init__(name="slots")
        members, own = (list(variable.shape[:1]), variable.shape[1:]) if stacked else ([], variable.shape)
        columns = own[-1] if own.rank else 1
        matrix = (own.num_elements() // max(1, columns), columns)
        self._shape = (*members, *matrix)
        self._axes = [axis for axis, size in enumerate(matrix) if 1 < size <= _WIDEST_AXIS and matrix[0] > 1]
        self.mean, self.square = (tf.Variable(tf.zeros(self._shape), trainable=False) for _ in range(2))
        identities = [tf.eye(matrix[axis], batch_shape=members) for axis in self._axes]
        self.covariances = [tf.Variable(tf.zeros_like(each), trainable=False) for each in identities]
        self.bases = [tf.Variable(each, trainable=False) for each in identities]
        self._optimism = optimism
        self.previous = tf.Variable(tf.zeros(self._shape), trainable=False) if optimism else None

    def direction(self, gradient: tf.Tensor, beta1: float, beta2: float) -> tf.Tensor:
        gradient = tf.reshape(gradient, self._shape)
        for axis, covariance in zip(self._axes, self.covariances, strict=True):
            covariance.assign(beta2 * covariance + tf.matmul(gradient, gradient, axis == 1, axis == 0))
        mean = self.mean.assign(beta1 * self.mean + (1 - beta1) * gradient)
        square = self.square.assign(beta2 * self.square + (1 - beta2) * tf.square(self._rotate(gradient, self.bases)))
        direction = self._rotate(self._rotate(mean, self.bases) * tf.math.rsqrt(square + 1e-24), self.bases, back=True)
        if self.previous is None:
            return direction
        change = direction - self.previous
        self.previous.assign(direction)
        return direction + self._optimism * change

    def turn(self) -> list[tf.Tensor]:
        """Moves to the latest eigenbases, and takes the second moment along."""
        fresh = [_eigenbasis(covariance) for covariance in self.covariances]
        overlaps = [
            tf.square(tf.matmul(old, new, transpose_a=True)) for old, new in zip(self.bases, fresh, strict=True)
        ]
        square = self.square.assign(self._rotate(self.square, overlaps))
        return [square, *(old.assign(new) for old, new in zip(self.bases, fresh, strict=True))]

    def _rotate(self, matrix: tf.Tensor, bases: Sequence[tf.Tensor], back: bool = False) -> tf.Tensor:
        for axis, basis in zip(self._axes, bases, strict=True):
            matrix = tf.matmul(matrix, basis, transpose_b=back) if axis else tf.matmul(basis, matrix, not back)
        return matrix


def _eigenbasis(covariance: tf.Tensor) -> tf.Tensor:
    """A small slope along the diagonal breaks ties. NaN is left for the learner to report."""
    scaled = tf.cast(covariance / (tf.linalg.trace(covariance)[..., None, None] + 1e-30), tf.float64)
    scaled = tf.where(tf.math.is_finite(scaled), scaled, tf.zeros_like(scaled))
    slope = tf.linalg.diag(tf.cast(tf.linspace(1e-10, 2e-10, covariance.shape[-1]), tf.float64))
    return tf.cast(tf.linalg.eigh(scaled + slope)[1], tf.float32)
