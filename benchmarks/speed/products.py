"""The matrix products of one update and nothing else, in NumPy's BLAS: the floor under any implementation."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from benchmarks.speed import work as shared


def build(work: shared.Work) -> Callable[[int], None]:
    """Returns a function that multiplies the matrices of so many updates."""

    def layers(inputs: int, *outputs: int, rows: int = work.batch_size) -> list[tuple[int, int, int]]:
        return [(rows, *sizes) for sizes in itertools.pairwise([inputs, *work.hidden, *outputs])]

    def to_inputs(forward: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
        return [(rows, wide, narrow) for rows, narrow, wide in forward]

    def trained(forward: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
        """A pass forward, and the gradients of the weights and of the hidden layers."""
        return forward + [(narrow, rows, wide) for rows, narrow, wide in forward] + to_inputs(forward[1:])

    if work.algorithm == "ddpg":
        actor, critic = layers(shared.FEATURES, shared.ACTION_SIZE), layers(shared.FEATURES + shared.ACTION_SIZE, 1)
        shapes = trained(actor) + actor + trained(critic) + 2 * critic + to_inputs(critic)
    elif work.is_continuous:  # Each critic is trained, has a target, and shows the policy its slope.
        actor = layers(shared.FEATURES, 2 * shared.ACTION_SIZE)
        critic = layers(shared.FEATURES + shared.ACTION_SIZE, 1)
        shapes = trained(actor) + actor + 2 * (trained(critic) + 2 * critic + to_inputs(critic))
        if work.algorithm == "cql":
            sampled = layers(shared.FEATURES + shared.ACTION_SIZE, 1, rows=3 * shared.ACTION_SAMPLES * work.batch_size)
            shapes += 2 * trained(sampled)
    elif work.algorithm == "dfiv":  # ψ once and φ twice. Stage 1 takes two moments, a prediction and its gradient.
        rows, width = work.batch_size, work.hidden[-1] + 1
        shapes = 3 * trained(layers(shared.FEATURES + shared.NUM_ACTIONS))
        shapes += 2 * [(width, rows, width), (rows, width, width)]
    else:
        shapes = trained(q := layers(shared.FEATURES, shared.NUM_ACTIONS)) + q
    triples = [[np.ones(shape, np.float32) for shape in ((i, j), (j, k), (i, k))] for i, j, k in shapes]

    def run(steps: int) -> None:
        for _, (left, right, product) in itertools.product(range(steps), triples):
            np.matmul(left, right, out=product)

    return run
