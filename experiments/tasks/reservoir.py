"""A reservoir with a turbine: small enough to simulate in NumPy, so that estimates can be set beside the truth.

Each day the operator keeps the gate shut, half open or open. Released water earns the day's price, and more when the
level is high. Rain is random. A flood costs 20 and ends the episode.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Policy = Callable[[np.ndarray], np.ndarray]
"""Maps (level, price) `[B, 2]` to the chance of each gate setting `[B, 3]`."""

DISCOUNT = 0.95


def old_controller(observations: np.ndarray) -> np.ndarray:
    """Holds the level near one half, ignores the price, and acts at random half of the time."""
    return _mostly(np.digitize(observations[:, 0], [0.4, 0.6]), randomness=0.5)


def sell_high(observations: np.ndarray) -> np.ndarray:
    """Releases when the price or the level is high."""
    level, price = observations.T
    return _mostly(np.digitize(price + 2 * level, [1.9, 2.1]))


def steady(observations: np.ndarray) -> np.ndarray:
    """Holds the level near one half."""
    return _mostly(np.digitize(observations[:, 0], [0.4, 0.6]))


def hoard(observations: np.ndarray) -> np.ndarray:
    """Releases only when the level is high and the price is low."""
    level, price = observations.T
    return _mostly(np.digitize(2 * level - price, [0.1, 0.5]))


CANDIDATES: dict[str, Policy] = {"sell_high": sell_high, "steady": steady, "hoard": hoard}


def make_log(episodes: int = 500, days: int = 100, seed: int = 0) -> dict[str, np.ndarray]:
    """Returns the old controller's episodes as columns, with one row a day."""
    rng = np.random.default_rng(seed)
    states, episode, rows = _start(episodes, rng), np.arange(episodes), []
    for day in range(days):
        chances = old_controller(states)
        actions = _draw(chances, rng)
        following, rewards, flooded = _advance(states, actions, rng)
        rows.append(
            {
                "episode": episode,
                "step": np.full(len(states), day),
                "obs": states,
                "action": actions,
                "action_prob": chances[np.arange(len(states)), actions],
                "reward": rewards,
                "terminated": flooded,
                "truncated": ~flooded & (day == days - 1),
                "next_obs": following,
            }
        )
        states, episode = following[~flooded], episode[~flooded]
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def true_value(policy: Policy, discount: float = DISCOUNT, episodes: int = 20_000, days: int = 1000) -> float:
    """Returns the mean discounted return of simulated episodes."""
    rng = np.random.default_rng(1)
    states, total = _start(episodes, rng), 0.0
    for day in range(days):
        if discount**day < 1e-4 or not len(states):
            break
        states, rewards, flooded = _advance(states, _draw(policy(states), rng), rng)
        states, total = states[~flooded], total + discount**day * rewards.sum()
    return total / episodes


def _start(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform([0.3, 0.7], [0.7, 1.3], (count, 2))


def _advance(states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    level, price = states.T
    released = np.minimum(level, 0.06 * actions)
    earned = 20 * released * price * (0.5 + level)
    level = level - released + rng.gamma(2, 0.025, len(level))
    price = np.clip(1 + 0.7 * (price - 1) + rng.normal(0, 0.25, len(price)), 0.1, 2)
    flooded = level > 1
    return np.column_stack([level, price]), earned - 20 * flooded, flooded


def _mostly(actions: np.ndarray, randomness: float = 0.0) -> np.ndarray:
    return (1 - randomness) * np.eye(3)[actions] + randomness / 3


def _draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (chances.cumsum(1)[:, :-1] < rng.random((len(chances), 1))).sum(1)
