"""Edge offloading (Tang and Wong 2022): each device runs a task itself, or sends it to one of a few shared edge nodes.

Time passes in slots. A device has a queue for its processor, one for its uplink and one at each edge. A queue serves
only its oldest task in a slot, and an edge splits its capacity equally among its non-empty queues. A task that has been
sent joins the edge's queue in the next slot. One that is unfinished after `DEADLINE` slots is dropped.

Other users' queues may share the edges too. They come in waves, so an edge that is idle when a task is sent may be
swamped when it arrives.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

DEADLINE = 10
DROP_REWARD = -20.0

_SLOT_SECONDS, _GIGACYCLES_PER_MBIT = 0.1, 0.297
LOCAL_RATE = 2.5 * _SLOT_SECONDS / _GIGACYCLES_PER_MBIT  # All rates are in Mbit a slot.
UPLINK_RATE = 14 * _SLOT_SECONDS
EDGE_RATE = 41.8 * _SLOT_SECONDS / _GIGACYCLES_PER_MBIT

_NOWHERE, _LOCAL, _UPLINK, _FIRST_EDGE = -1, 0, 1, 2
_ROUNDING = 1e-9


def draw_tasks(rng: np.random.Generator, devices: int = 50, slots: int = 100) -> np.ndarray:
    """Returns the Mbit that arrive `[slots, devices]`, with 0 for no task."""
    return rng.uniform(2, 5, (slots, devices)) * (rng.random((slots, devices)) < 0.3)


def draw_crowds(rng: np.random.Generator, edges: int = 5, slots: int = 100, peak: float = 80) -> np.ndarray:
    """Returns how many queues of other users each edge serves `[slots + DEADLINE, edges]`.

    Each edge is busy for half of a cycle of 10 to 16 slots, whose length and phase are new in each episode.
    """
    turns = rng.random(edges) + np.arange(slots + DEADLINE)[:, None] / rng.uniform(10, 16, edges)
    return rng.poisson(peak * np.maximum(0, np.sin(2 * np.pi * turns)))


class Offloading:
    """One episode: the slots of `tasks`, and then `DEADLINE` more without arrivals.

    Attributes:
      time: The current slot.
      load: How many queues each edge served in the last slot, those of other users included.
      sizes: The Mbit of each task. Like the arrays below, it is indexed by `[slot of arrival, device]`.
      actions: 0 for a task that runs locally, and e + 1 for one that goes to edge e.
      delays: How many slots a task took, `DEADLINE` if it was dropped, and 0 until it ends.
      dropped: Whether it was dropped.
    """

    def __init__(self, tasks: np.ndarray, edges: int = 5, crowds: np.ndarray | None = None) -> None:
        self.sizes = np.pad(np.asarray(tasks, float), [(0, DEADLINE), (0, 0)])
        self.slots, self.devices = self.sizes.shape
        self.edges, self.time, self.load = edges, 0, np.zeros(edges)
        self._crowds = np.zeros((self.slots, edges)) if crowds is None else crowds
        self.actions, self.delays = np.zeros((2, *self.sizes.shape), int)
        self.dropped = np.zeros(self.sizes.shape, bool)
        self._queue = np.full(self.sizes.shape, _NOWHERE)
        self._left = self.sizes.copy()
        self._free_at = np.zeros((self.devices, 2))  # The slots in which the processor and the uplink fall idle.

    @property
    def done(self) -> bool:
        return self.time == self.slots

    @property
    def rewards(self) -> np.ndarray:
        """Minus the delay of each task, or `DROP_REWARD`."""
        return np.where(self.dropped, DROP_REWARD, -self.delays)

    def observe(self) -> np.ndarray:
        """Returns a row a device: the new task's size, the waits for processor and uplink, the Mbit at each edge."""
        size = np.zeros(self.devices) if self.done else self.sizes[self.time]
        backlog = (self._members() * self._left[self._live, :, None]).sum(axis=0)[:, _FIRST_EDGE:]
        return np.column_stack([size, np.maximum(self._free_at - self.time, 0), backlog])

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Takes an action for each device, and runs one slot. Returns the (slot, device) of each task that ended."""
        if self.done:
            raise ValueError("The episode is over. Make a new Offloading.")
        if np.shape(actions) != (self.devices,) or not np.isin(actions, range(self.edges + 1)).all():
            raise ValueError(f"Give {self.devices} actions from 0 to {self.edges}, not {actions}.")
        self._admit(np.asarray(actions, int))

        live, members = self._live, self._members()
        self.load = members.any(axis=0).sum(axis=0)[_FIRST_EDGE:].astype(float) + self._crowds[self.time]
        rates = np.array([LOCAL_RATE, UPLINK_RATE, *(EDGE_RATE / np.maximum(self.load, 1))])
        queue, left = self._queue[live], self._left[live]
        left -= (members & (members.cumsum(axis=0) == 1)) @ rates

        through = (queue != _NOWHERE) & (left <= _ROUNDING)
        sent = through & (queue == _UPLINK)
        queue[sent], left[sent] = _FIRST_EDGE + self.actions[live][sent] - 1, self.sizes[live][sent]
        finished = through & ~sent
        ages = self.time + 1 - np.arange(live.start, live.stop)[:, None]
        dropped = (queue != _NOWHERE) & ~finished & (ages == DEADLINE)
        ended = finished | dropped
        queue[ended] = _NOWHERE
        self.dropped[live] |= dropped
        self.delays[live] += ended * ages
        self.time += 1
        return np.argwhere(ended) + np.array([live.start, 0])

    @property
    def _live(self) -> slice:
        """The slots whose tasks may still be queued."""
        return slice(max(0, self.time + 1 - DEADLINE), self.time + 1)

    def _members(self) -> np.ndarray:
        """Returns whether each live task is in each of its device's queues, as `[slot, device, queue]`."""
        return self._queue[self._live, :, None] == np.arange(_FIRST_EDGE + self.edges)

    def _admit(self, actions: np.ndarray) -> None:
        (devices,) = self.sizes[self.time].nonzero()
        queues = np.where(actions[devices] == 0, _LOCAL, _UPLINK)
        self.actions[self.time, devices], self._queue[self.time, devices] = actions[devices], queues
        needed = np.ceil((self.sizes[self.time, devices] - _ROUNDING) / np.array([LOCAL_RATE, UPLINK_RATE])[queues])
        start = np.maximum(self._free_at[devices, queues], self.time)
        self._free_at[devices, queues] = np.minimum(start + needed, self.time + DEADLINE)


Policy = Callable[[Offloading, np.random.Generator], np.ndarray]


def local_only(world: Offloading, rng: np.random.Generator) -> np.ndarray:
    """Never offloads."""
    return np.zeros(world.devices, int)


def at_random(world: Offloading, rng: np.random.Generator) -> np.ndarray:
    """Takes each action with the same chance."""
    return np.asarray(rng.integers(world.edges + 1, size=world.devices))


def least_loaded(world: Offloading, rng: np.random.Generator) -> np.ndarray:
    """Sends every task to the edge that served the fewest queues in the last slot. Ties are broken at random."""
    return np.asarray(1 + rng.choice(np.flatnonzero(world.load == world.load.min()), size=world.devices))


def sooner_queue(world: Offloading, rng: np.random.Generator) -> np.ndarray:
    """Keeps a task unless a random edge would finish it sooner, supposing that the edge takes two slots."""
    size, local_wait, uplink_wait = world.observe()[:, :3].T
    keep = local_wait + np.ceil(size / LOCAL_RATE) <= uplink_wait + np.ceil(size / UPLINK_RATE) + 2
    return np.where(keep, 0, 1 + rng.integers(world.edges, size=world.devices))


def sooner_by_load(world: Offloading, rng: np.random.Generator) -> np.ndarray:
    """Likewise, but tries the less loaded of two random edges, and supposes that its load stays as it is."""
    size, local_wait, uplink_wait = world.observe()[:, :3].T
    one, other = rng.integers(world.edges, size=(2, world.devices))
    edge = np.where(world.load[one] <= world.load[other], one, other)
    sent = uplink_wait + np.ceil(size / UPLINK_RATE) + np.ceil(size * (1 + world.load[edge]) / EDGE_RATE)
    return np.where(local_wait + np.ceil(size / LOCAL_RATE) <= sent, 0, 1 + edge)


BASELINES: dict[str, Policy] = {
    "local only": local_only,
    "random": at_random,
    "least loaded": least_loaded,
    "sooner queue": sooner_queue,
    "sooner by load": sooner_by_load,
}
