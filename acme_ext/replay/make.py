"""Replay by the name of its place."""

from __future__ import annotations

import re

from acme import specs

from acme_ext.errors import InputError
from acme_ext.replay.base import Replay
from acme_ext.replay.buffer import ReplayBuffer
from acme_ext.replay.reverb_replay import ReverbReplay

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})")


def make_replay(
    where: str, environment_spec: specs.EnvironmentSpec, *, capacity: int, priority_exponent: float = 0.0, seed: int = 0
) -> Replay:
    """Returns replay for an environment's transitions. Close it, or use it in a `with` statement.

    Args:
      where: "memory" for this process, "reverb" to start a Reverb server, or the "HOST:PORT" of one that runs.
      environment_spec: The shapes and dtypes to store.
      capacity: How many transitions to keep. A server that runs already keeps its own capacity.
      priority_exponent: From 0, which draws uniformly, to 1, which draws in proportion to the TD error. A server that
        runs already keeps its own exponent, and is sent priorities unless this is 0.
      seed: Decides the draws from memory. Reverb's cannot be seeded.
    """
    if where == "memory":
        return ReplayBuffer(environment_spec, capacity=capacity, priority_exponent=priority_exponent, seed=seed)
    if where != "reverb" and not ((match := _ADDRESS.fullmatch(str(where))) and 0 < int(match[1]) < 2**16):
        raise InputError(f"replay is {where!r}. Give memory, reverb, or the HOST:PORT of a Reverb server.")
    address = None if where == "reverb" else where
    return ReverbReplay(environment_spec, address=address, capacity=capacity, priority_exponent=priority_exponent)
