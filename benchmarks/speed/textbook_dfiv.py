"""DFIV as its paper states it (Xu et al. 2021, Algorithm 1), with one whole step in one `tf.function`."""

from __future__ import annotations

from collections.abc import Callable

import sonnet as snt
import tensorflow as tf

from benchmarks.speed import models
from benchmarks.speed import work as shared


def ridge(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Returns the weights of a ridge regression."""
    rows, columns = inputs.shape
    gram = tf.matmul(inputs, inputs, transpose_a=True) + shared.RIDGE * rows * tf.eye(columns)
    return tf.linalg.solve(gram, tf.matmul(inputs, targets, transpose_a=True))


def build(work: shared.Work) -> Callable[[int], None]:
    """Returns a function that makes so many more steps, each one update of ψ and then one of φ on the same batch."""
    data = [tf.constant(field) for field in shared.transitions(work)]
    phi, psi, policy = models.Features(work, 0), models.Features(work, 1), models.target_policy(work)
    phi_optimizer, psi_optimizer = (snt.optimizers.Adam(shared.LEARNING_RATE, 0.5, 0.9) for _ in range(2))

    @tf.function
    def step() -> tf.Tensor:
        rows = tf.random.uniform([work.batch_size], 0, len(data[0]), tf.int32)
        observation, action, reward, discount, following = (tf.gather(field, rows) for field in data)
        next_action = policy(following)

        def differences() -> tf.Tensor:
            return phi(observation, action) - shared.DISCOUNT * discount[:, None] * phi(following, next_action)

        targets = differences()
        with tf.GradientTape() as tape:
            instruments = psi(observation, action)
            stage1 = tf.reduce_mean(tf.reduce_sum(tf.square(targets - instruments @ ridge(instruments, targets)), 1))
        psi_optimizer.apply(tape.gradient(stage1, psi.trainable_variables), psi.trainable_variables)

        instruments = psi(observation, action)
        with tf.GradientTape() as tape:
            predicted = instruments @ ridge(instruments, differences())
            stage2 = tf.reduce_mean(tf.square(reward[:, None] - predicted @ ridge(predicted, reward[:, None])))
        phi_optimizer.apply(tape.gradient(stage2, phi.trainable_variables), phi.trainable_variables)
        return stage1 + stage2

    def run(steps: int) -> None:
        for _ in range(steps):
            loss = step()
        tf.debugging.assert_all_finite(loss, "The textbook step diverged")

    return run
