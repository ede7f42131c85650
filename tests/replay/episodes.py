"""Specs and episodes that the replay tests share."""

import dm_env
import numpy as np
from acme import specs, types

TABLE = "priority_table"
SCALAR = specs.Array((), np.float32)
SPEC = specs.EnvironmentSpec(SCALAR, specs.DiscreteArray(2), SCALAR, SCALAR)
NESTED = SPEC._replace(
    observations={"pixels": specs.Array((2, 2), np.uint8), "body": (specs.Array((3,), np.float64), SCALAR)},
    discounts=specs.Array((), np.float64),
)


def numbered(number):
    return types.Transition(number, number % 2, -number, 1.0, number + 1)


def nested_observation(number):
    return {"pixels": np.full((2, 2), number), "body": (np.full(3, number / 3), number)}


def play(adder, rewards, terminal=True, observe=float):
    """Adds one episode, in which the observation counts the steps."""
    adder.add_first(dm_env.restart(observe(0)))
    end = dm_env.termination if terminal else dm_env.truncation
    for step, reward in enumerate(rewards, 1):
        adder.add(step % 2, (end if step == len(rewards) else dm_env.transition)(reward, observe(step)))


def rows(sample):
    """Returns the different transitions of a batch, ordered by their first and last observation."""
    table = np.unique(np.stack(sample.data[:5], axis=1), axis=0)
    return table[np.lexsort((table[:, 4], table[:, 0]))]
