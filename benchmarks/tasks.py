"""Evaluation tasks that differ in kind, each with a logging policy, three candidates and a Monte Carlo truth.

A task is vectorised NumPy. Policies return probabilities `[B, A]`, or actions `[B, K]` if the task is continuous.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

Policy = Callable[[np.ndarray], np.ndarray]
Rng = np.random.Generator


@dataclasses.dataclass(frozen=True)
class Task:
    """A decision process, the policy that logs it, and the candidates to evaluate."""

    start: Callable[[int, Rng], np.ndarray]
    advance: Callable[[np.ndarray, np.ndarray, Rng], tuple[np.ndarray, np.ndarray, np.ndarray]]
    logger: Policy
    candidates: dict[str, Policy]
    episodes: int
    time_limit: int
    discount: float
    logging_noise: float | None = None  # Set for continuous actions.
    truth_episodes: int = 20_000

    def noisy_logger(self) -> Policy:
        """The logging policy as it ran."""
        if (noise := self.logging_noise) is None:
            return self.logger
        rng = np.random.default_rng(654)
        return lambda states: rng.normal(self.logger(states), noise)

    def _act(self, policy: Policy, states: np.ndarray, rng: Rng) -> np.ndarray:
        output = policy(states)
        if self.logging_noise is not None:
            return output
        return (output.cumsum(1)[:, :-1] < rng.random((len(states), 1))).sum(1)

    def truth(self, policy: Policy, starts: np.ndarray | None = None, horizon: int | None = None) -> float:
        """The value of `policy` from `starts` or from fresh start states."""
        return float(self.returns(policy, starts, horizon).mean())

    def returns(self, policy: Policy, starts: np.ndarray | None = None, horizon: int | None = None) -> np.ndarray:
        """Returns the discounted return of each episode of which `truth` is the mean."""
        rng, count = np.random.default_rng(987), self.truth_episodes
        states = self.start(count, rng) if starts is None else np.repeat(starts, -(-count // len(starts)), axis=0)
        totals, running = np.zeros(len(states)), np.arange(len(states))
        for step in range(horizon or int(np.log(2e-4) / np.log(self.discount))):
            states, rewards, ended = self.advance(states, self._act(policy, states, rng), rng)
            totals[running] += self.discount**step * rewards
            states, running = states[~ended], running[~ended]
            if not len(states):
                break
        return totals

    def log(self, seed: int) -> dict[str, np.ndarray]:
        """The logging policy's episodes, as arrays for `load_dataset`."""
        rng = np.random.default_rng(seed)
        states, episode, rows = self.start(self.episodes, rng), np.arange(self.episodes), []
        for step in range(self.time_limit):
            actions = self._act(self.logger, states, rng)
            row = {"episode": episode, "step": np.full(len(states), step), "observation": states}
            if self.logging_noise is None:
                row["action_prob"] = self.logger(states)[np.arange(len(states)), actions]
            else:
                actions = actions + self.logging_noise * rng.standard_normal(actions.shape)
            states, rewards, ended = self.advance(states, actions, rng)
            cut = ~ended & (step + 1 == self.time_limit)
            row |= {"action": actions, "reward": rewards, "terminated": ended, "truncated": cut, "next_obs": states}
            rows.append(row)
            states, episode = states[~ended], episode[~ended]
            if not len(states):
                break
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        order = np.argsort(columns["episode"], kind="stable")
        return {name: column[order] for name, column in columns.items()}


def _mostly(actions: np.ndarray, count: int, randomness: float) -> np.ndarray:
    return (1 - randomness) * np.eye(count)[actions.astype(int)] + randomness / count


# Maze: a long horizon and one sparse reward. Two rooms, a narrow door, and a goal in the far corner.


def _maze_advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moves = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[actions] * 0.025
    moved = np.clip(states + moves + rng.normal(0, 0.008, states.shape), 0, 1)
    blocked = ((states[:, 0] < 0.5) != (moved[:, 0] < 0.5)) & (abs(moved[:, 1] - 0.7) > 0.12)
    moved = np.where(blocked[:, None], states, moved)
    arrived = (moved[:, 0] > 0.88) & (moved[:, 1] < 0.15)
    return moved, arrived.astype(float), arrived


def _navigate(randomness: float) -> Policy:
    def policy(states: np.ndarray) -> np.ndarray:
        dx, dy = (np.where(states[:, :1] < 0.5, [0.55, 0.7], [0.95, 0.05]) - states).T
        return _mostly(np.where(abs(dx) > abs(dy), np.where(dx > 0, 0, 2), np.where(dy > 0, 1, 3)), 4, randomness)

    return policy


# Warehouse: rewards in the hundreds of thousands, with rare large orders. The state is stock and the demand level.


def _warehouse_advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    stock, level = np.minimum(states[:, 0] + 150 * actions, 2000), states[:, 1]
    demand = rng.gamma(4, level / 4) * np.where(rng.random(len(stock)) < 0.02, 4, 1)
    sold = np.minimum(stock, demand)
    profit = 900 * sold - 400 * 150 * actions - 40 * stock - 300 * (demand - sold)
    level = np.clip(200 + 0.9 * (level - 200) + rng.normal(0, 20, len(stock)), 50, 400)
    return np.column_stack([stock - sold, level]), profit, np.zeros(len(stock), bool)


def _restock(cover: float, randomness: float) -> Policy:
    return lambda states: _mostly(np.clip(np.round((cover * states[:, 1] - states[:, 0]) / 150), 0, 4), 5, randomness)


# Furnace: three useful sensors in wildly different units, among twenty that mean nothing.

_UNITS = np.concatenate([[1e4, 1e-3, 1.0], np.logspace(-4, 5, 20)])
_OFFSETS = np.concatenate([[1e6, 0.0, -300.0], np.zeros(20)])


def _furnace_start(count: int, rng: Rng) -> np.ndarray:
    return rng.standard_normal((count, 23)) * _UNITS + _OFFSETS


def _furnace_advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    readings, power = (states - _OFFSETS) / _UNITS, np.tanh(actions[:, 0])
    heat, flow, draught = readings[:, :3].T
    reward = -abs(heat - 0.5) - 0.2 * power**2
    noise = rng.standard_normal(states.shape)
    useful = [0.92 * heat + 0.15 * flow + 0.08 * np.sin(2 * draught), 0.7 * flow + 0.5 * power, 0.9 * draught]
    following = np.column_stack([*useful, 0.95 * readings[:, 3:13], np.zeros((len(heat), 10))])
    following += noise * np.repeat([0.1, 0.1, 0.43, 0.31, 1.0], [1, 1, 1, 10, 10])
    return following * _UNITS + _OFFSETS, reward, np.zeros(len(heat), bool)


def _thermostat(gain: float, target: float) -> Policy:
    def policy(states: np.ndarray) -> np.ndarray:
        heat, flow = ((states - _OFFSETS) / _UNITS)[:, :2].T
        return np.clip(gain * (target - heat - 0.4 * flow), -1.5, 1.5)[:, None]

    return policy


# Machine: a small log. Wear grows until a repair or a costly breakdown, which ends the episode.


def _machine_advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    wear, load = states.T
    broke = (actions == 0) & (rng.random(len(wear)) < 0.25 * wear**3)
    reward = np.where(actions == 1, -1.0, load * (1 - 0.5 * wear)) - 5 * broke
    wear = np.where(actions == 1, 0, np.minimum(wear + rng.exponential(0.06, len(wear)) * load, 1))
    return np.column_stack([wear, rng.uniform(0.5, 1.5, len(wear))]), reward, broke


def _repair(threshold: float, randomness: float) -> Policy:
    return lambda states: _mostly(states[:, 0] > threshold, 2, randomness)


TASKS = {
    "maze": Task(
        lambda count, rng: rng.uniform(0.05, 0.25, (count, 2)),
        _maze_advance,
        _navigate(0.6),
        {"direct": _navigate(0.1), "wandering": _navigate(0.5), "lost": _navigate(0.8)},
        episodes=500,
        time_limit=400,
        discount=0.995,
    ),
    "warehouse": Task(
        lambda count, rng: np.column_stack([rng.uniform(0, 400, count), rng.uniform(150, 250, count)]),
        _warehouse_advance,
        _restock(2.0, 0.4),
        {"lean": _restock(0.8, 0.0), "steady": _restock(2.0, 0.05), "hoarding": _restock(4.5, 0.1)},
        episodes=600,
        time_limit=100,
        discount=0.97,
    ),
    "furnace": Task(
        _furnace_start,
        _furnace_advance,
        _thermostat(0.4, 0.5),
        {"tight": _thermostat(1.0, 0.7), "loose": _thermostat(0.1, 0.5), "cold": _thermostat(0.6, -0.3)},
        episodes=500,
        time_limit=100,
        discount=0.97,
        logging_noise=0.6,
    ),
    "machine": Task(
        lambda count, rng: np.column_stack([rng.uniform(0, 0.2, count), rng.uniform(0.5, 1.5, count)]),
        _machine_advance,
        _repair(0.5, 0.15),
        {"early": _repair(0.3, 0.0), "late": _repair(0.65, 0.0), "never": _repair(2.0, 0.0)},
        episodes=200,
        time_limit=60,
        discount=0.95,
    ),
}
