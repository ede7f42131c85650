"""The matrix products of one update and nothing else, in NumPy's BLAS: the floor under any implementation."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from benchmarks.speed import work as shared


def build(work: shared.Work) -> Callable[[int], None]:
    """Returns a function that multiplies the matrices of so many updates."""

    def layers(inputs: int, outputs: int) -> list[tuple[int, int, int]]:
        return [(work.batch_size, *sizes) for sizes in itertools.pairwise([inputs, *work.hidden, outputs])]

    def to_inputs(forward: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
        return [(rows, wide, narrow) for rows, narrow, wide in forward]

    def trained(forward: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
        """The network and its target forward, and the gradients of the weights and of the hidden layers."""
        return 2 * forward + [(narrow, rows, wide) for rows, narrow, wide in forward] + to_inputs(forward[1:])

    if work.algorithm == "ddpg":
        critic = layers(shared.FEATURES + shared.ACTION_SIZE, 1)
        shapes = trained(layers(shared.FEATURES, shared.ACTION_SIZE)) + trained(critic) + critic + to_inputs(critic)
    else:
        shapes = trained(layers(shared.FEATURES, shared.NUM_ACTIONS))
    triples = [[np.ones(shape, np.float32) for shape in ((i, j), (j, k), (i, k))] for i, j, k in shapes]

    def run(steps: int) -> None:
        for _, (left, right, product) in itertools.product(range(steps), triples):
            np.matmul(left, right, out=product)

    return run
