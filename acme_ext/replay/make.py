"""Replay by the name of its place."""

from __future__ import annotations

from acme import specs

from acme_ext.errors import check_address
from acme_ext.replay.base import Replay
from acme_ext.replay.buffer import ReplayBuffer
from acme_ext.replay.reverb_replay import ReverbReplay


def make_replay(
    replay: str,
    environment_spec: specs.EnvironmentSpec,
    *,
    capacity: int,
    priority_exponent: float = 0.0,
    seed: int = 0,
) -> Replay:
    """Returns replay for an environment's transitions. Close it, or use it in a `with` statement.

    Args:
      replay: "memory" for this process, "reverb" to start a Reverb server, or the "HOST:PORT" of one that runs.
      environment_spec: The shapes and dtypes to store.
      capacity: How many transitions to keep. A server that runs already keeps its own capacity.
      priority_exponent: From 0, which draws uniformly, to 1, which draws in proportion to the TD error. A server that
        runs already keeps its own exponent, and is sent priorities unless this is 0.
      seed: Decides the draws from memory. Reverb's cannot be seeded.
    """
    if replay == "memory":
        return ReplayBuffer(environment_spec, capacity=capacity, priority_exponent=priority_exponent, seed=seed)
    if replay != "reverb":
        check_address("replay", replay, "Give memory, reverb, or the HOST:PORT of a Reverb server.")
    address = None if replay == "reverb" else replay
    return ReverbReplay(environment_spec, address=address, capacity=capacity, priority_exponent=priority_exponent)
