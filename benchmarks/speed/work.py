"""What both sides of each comparison do. The peer's environment imports this too, so it needs only NumPy."""

from __future__ import annotations

import dataclasses

import numpy as np

EPISODES, LENGTH, FEATURES, NUM_ACTIONS, ACTION_SIZE = 500, 200, 8, 4, 2
DISCOUNT, LEARNING_RATE, TARGET_PERIOD, TARGET_RATE = 0.99, 1e-3, 100, 0.005
RIDGE = 1e-5
ACTION_SAMPLES = 10  # Of each of CQL's three kinds.

# Online, both sides take the defaults of Acme's agents.
N_STEP, OBSERVATIONS_PER_STEP, MIN_OBSERVATIONS, PRIORITY_EXPONENT = 5, 8, 1000, 0.6
ENVIRONMENTS = {"dqn": "gymnasium:CartPole-v1", "ddpg": "gymnasium:Pendulum-v1"}


@dataclasses.dataclass(frozen=True)
class Work:
    """One row of the table.

    Attributes:
      algorithm: The learner.
      hidden: The widths of each network's ReLU layers.
      batch_size: Transitions in an update.
      rival: The module that does the same work another way.
      goal: The least ratio of our steps a second to the rival's, if there is one.
    """

    algorithm: str
    hidden: tuple[int, ...]
    batch_size: int
    rival: str
    goal: float | None = None

    @property
    def is_continuous(self) -> bool:
        return self.algorithm in ("ddpg", "sac", "cql")

    @property
    def is_slow(self) -> bool:
        """Whether an update takes so long that a few are enough to time."""
        return self.rival == "products" or self.algorithm == "cql"

    @property
    def is_online(self) -> bool:
        return self.rival == "stock_acme"


WORK = {
    "fqe_small": Work("fqe", (50, 50), 256, "peer", 15),
    "dqn_small": Work("dqn", (50, 50), 256, "peer", 15),
    "fqe_large": Work("fqe", (256, 256), 256, "peer", 4),
    "dqn_large": Work("dqn", (256, 256), 256, "peer", 4),
    "ddpg_large": Work("ddpg", (256, 256), 256, "peer", 4),
    "sac_large": Work("sac", (256, 256), 256, "peer", 2.5),
    "cql_large": Work("cql", (256, 256), 256, "peer", 2.5),
    "dfiv": Work("dfiv", (50, 50), 1024, "textbook_dfiv", 2.5),
    "fqe_paper": Work("fqe", (512, 512, 256), 1024, "products"),
    "dfiv_paper": Work("dfiv", (512, 512, 256), 1024, "products"),
    "dqn_online": Work("dqn", (64, 64), 256, "stock_acme", 3),
    "ddpg_online": Work("ddpg", (64, 64), 256, "stock_acme", 3),
}


def episodes(work: Work) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns observations `[E, T + 1, D]`, actions `[E, T, ...]` and rewards `[E, T]`. Each episode terminates."""
    rng = np.random.default_rng(0)
    observations = rng.standard_normal((EPISODES, LENGTH + 1, FEATURES), np.float32)
    actions: np.ndarray
    if work.is_continuous:
        actions = rng.uniform(-1, 1, (EPISODES, LENGTH, ACTION_SIZE)).astype(np.float32)
    else:
        actions = rng.integers(NUM_ACTIONS, size=(EPISODES, LENGTH), dtype=np.int32)
    return observations, actions, observations[:, :-1, 0] * 0.1


def transitions(work: Work) -> tuple[np.ndarray, ...]:
    """Returns the same episodes as the fields of a `Transition`."""
    observations, actions, rewards = episodes(work)
    discounts = np.ones_like(rewards)
    discounts[:, -1] = 0
    fields = observations[:, :-1], actions, rewards, discounts, observations[:, 1:]
    return tuple(field.reshape(EPISODES * LENGTH, *field.shape[2:]) for field in fields)
