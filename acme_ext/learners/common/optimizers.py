"""Optimisers, with their state created up front so that a checkpoint is whole from step 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_range
from acme_ext.networks.variables import SavedNames

LearningRate = float | Callable[[tf.Tensor], tf.Tensor]
"""A constant, or a function of the number of updates made so far."""


class Adam(tf.Module):
    """Adam (Kingma and Ba 2015) over a fixed list of variables, with decoupled weight decay on their matrices."""

    saved_names = SavedNames(borrowed=["targets"])

    def __init__(
        self,
        variables: Sequence[tf.Variable],
        learning_rate: LearningRate,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        super().__init__(name="adam")
        self.targets = tuple(variables)
        self._learning_rate = (
            learning_rate if callable(learning_rate) else check_range("learning_rate", learning_rate, 0)
        )
        self._max_norm = max_norm
        self._beta1 = beta1
        self._beta2 = beta2
        self._epsilon = epsilon
        self._weight_decay = weight_decay
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.means = [tf.Variable(tf.zeros_like(variable), trainable=False) for variable in variables]
        self.squares = [tf.Variable(tf.zeros_like(variable), trainable=False) for variable in variables]

    def apply(self, gradients: Sequence[tf.Tensor | None]) -> None:
        """Takes one step down `gradients`, which match `self.targets`."""
        gradients = _shortened(gradients, self._max_norm)
        done = tf.cast(self.updates, tf.float32)
        rate = self._learning_rate(done) if callable(self._learning_rate) else self._learning_rate
        numbers = {
            "beta1_power": self._beta1 ** (done + 1),
            "beta2_power": self._beta2 ** (done + 1),
            "lr": rate,
            "beta1": self._beta1,
            "beta2": self._beta2,
            "epsilon": self._epsilon,
        }
        for variable, gradient, mean, square in zip(self.targets, gradients, self.means, self.squares, strict=True):
            if gradient is None:
                continue
            cast = {name: tf.cast(number, variable.dtype) for name, number in numbers.items()}
            if self._weight_decay and variable.shape.rank > 1:
                variable.assign(variable * (1 - cast["lr"] * self._weight_decay))
            handles = {"var": variable.handle, "m": mean.handle, "v": square.handle}
            tf.raw_ops.ResourceApplyAdam(**handles, **cast, grad=gradient)  # One op, in place of a dozen.
        constrain(self.targets)
        self.updates.assign_add(1)


class SonnetOptimizer(tf.Module):
    """A Sonnet optimiser over a fixed list of variables."""

    saved_names = SavedNames(borrowed=["targets"], optimizer="_optimizer")

    def __init__(self, variables: Sequence[tf.Variable], optimizer: snt.Optimizer, max_norm: float | None) -> None:
        super().__init__(name="sonnet_optimizer")
        self.targets = tuple(variables)
        self._optimizer = optimizer
        self._max_norm = max_norm
        if hasattr(optimizer, "_initialize"):  # Sonnet would wait for the first update to create the slots.
            optimizer._initialize(self.targets)

    def apply(self, gradients: Sequence[tf.Tensor | None]) -> None:
        """Takes one step down `gradients`, which match `self.targets`."""
        self._optimizer.apply(_shortened(gradients, self._max_norm), self.targets)
        constrain(self.targets)


def make_optimizer(
    variables: Sequence[tf.Variable],
    learning_rate: LearningRate | None,
    optimizer: snt.Optimizer | None,
    max_norm: float | None,
    default_rate: float | None = None,
) -> Adam | SonnetOptimizer:
    """Returns the caller's `optimizer`, or else Adam. Either shortens the whole gradient to `max_norm` first."""
    if max_norm is not None:
        check_range("max_gradient_norm", max_norm, 0)
    if optimizer is not None and learning_rate is None:
        return SonnetOptimizer(variables, optimizer, max_norm)
    rate = default_rate if learning_rate is None else learning_rate
    if optimizer is not None or rate is None:
        raise InputError("Give a learning rate or an optimizer, which has its own, and None for the other.")
    return Adam(variables, rate, max_norm=max_norm)


def constrain(variables: Sequence[tf.Variable]) -> None:
    """Projects each variable that has a `constraint`. Every optimiser ends its update with this."""
    for variable in variables:
        if variable.constraint is not None:
            variable.assign(variable.constraint(tf.convert_to_tensor(variable)))


def _shortened(gradients: Sequence[tf.Tensor | None], max_norm: float | None) -> Sequence[tf.Tensor | None]:
    return gradients if max_norm is None else tf.clip_by_global_norm(list(gradients), max_norm)[0]


def annealed(peak: float, period: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """Returns a rate that holds `peak` for half of each period, and then falls in a straight line to 2% of it."""
    return lambda done: peak * (0.02 + 0.98 * tf.minimum(1.0, 2 * (1 - done % period / period)))
