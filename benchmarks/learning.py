"""Trains each algorithm at its defaults, and measures the result in the real environment.

python -m benchmarks.learning [CASE ...] [--seeds=3]
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import acme_ext
from acme_ext.environments import make_environment

CARTPOLE, PENDULUM, CATCH = "gymnasium:CartPole-v1", "gymnasium:Pendulum-v1", "bsuite:catch/0"


class PixelCatch(gymnasium.Env):
    """bsuite's Catch, drawn as uint8 frames of 84x84 and stacked by four, as an Atari game is."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self) -> None:
        self._catch = make_environment(CATCH)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._catch.seed(seed)
        self._frames = [_draw(self._catch.reset().observation)] * 4
        return np.stack(self._frames), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        timestep = self._catch.step(action)
        self._frames = [*self._frames[1:], _draw(timestep.observation)]
        return np.stack(self._frames), timestep.reward, timestep.last(), False, {}


def _draw(board: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(84) * side // 84 for side in board.shape)
    return (255 * board[np.ix_(rows, columns)]).astype(np.uint8)


ONLINE: dict[str, tuple[str, Any, dict[str, Any]]] = {
    "cartpole": ("dqn", CARTPOLE, {}),
    "cartpole_pg": ("pg", CARTPOLE, {}),
    "cartpole_actor_critic": ("actor_critic", CARTPOLE, {}),
    "pendulum": ("ddpg", PENDULUM, {}),
    "catch": ("dqn", CATCH, {"steps": 10_000}),
    "catch_pixels": ("dqn", PixelCatch, {"steps": 6000}),
    "catch_reverb": ("dqn", CATCH, {"steps": 10_000, "replay": "reverb", "priority_exponent": 0.6}),
}

# An offline case learns from the noisy episodes of an online case's policy.
OFFLINE = {"cql": ("cartpole", 0.7), "td3_bc": ("pendulum", 0.7)}


def main() -> None:
    """Prints a line for each case and seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*ONLINE, *OFFLINE])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="Keeps the online runs, so that a rerun need not repeat them.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = flags.out or Path(scratch)
        for case in flags.cases:
            for seed in range(flags.seeds):
                print(
                    f"{case:14} seed {seed}  {(_online if case in ONLINE else _offline)(case, seed, folder)}",
                    flush=True,
                )


def _online(case: str, seed: int, folder: Path) -> str:
    algorithm, env, options = ONLINE[case]
    start = time.monotonic()
    policy = acme_ext.train(algorithm, env=env, seed=seed, out=folder / f"{case}-{seed}", **options)
    return f"{time.monotonic() - start:4.0f} s  return {acme_ext.rollout(env, policy, seed=1000).mean_return:.1f}"


def _offline(algorithm: str, seed: int, folder: Path) -> str:
    case, exploration = OFFLINE[algorithm]
    env, log = ONLINE[case][1], folder / f"{case}-log-{seed}.parquet"
    _online(case, 0, folder)
    logged = acme_ext.rollout(env, folder / f"{case}-0", episodes=200, exploration=exploration, seed=seed, save=log)
    start = time.monotonic()
    policy = acme_ext.train(algorithm, data=log, seed=seed, held_out=0)
    seconds, trained = time.monotonic() - start, acme_ext.rollout(env, policy, seed=1000)
    return f"{seconds:4.0f} s  return {trained.mean_return:.1f}, from a log of {logged.mean_return:.1f}"


if __name__ == "__main__":
    main()
