"""Shows whether memory stays flat: over many `evaluate` calls in one process, and over a long online run.

python -m benchmarks.memory evaluate [--calls=50] [--steps=40]
python -m benchmarks.memory online [--steps=200000]

Growth is the slope of the resident size over the later half of the readings, after caches and replay have filled.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import gymnasium
import numpy as np

import acme_ext

_ENV = "CartPole-v1"


def resident_megabytes() -> float:
    """Returns this process's resident size, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def evaluate_often(folder: Path, calls: int, steps: int) -> dict[int, float]:
    """Returns the size after each call. Each has another seed and writes a run folder."""
    acme_ext.rollout(f"gymnasium:{_ENV}", "uniform", episodes=30, save=folder / "log.csv")
    sizes = {}
    for call in range(1, calls + 1):
        acme_ext.evaluate(folder / "log.csv", "logged", steps=steps, seed=call, out=folder / str(call))
        sizes[call] = resident_megabytes()
        print(f"call {call}: {sizes[call]:.1f} MB", flush=True)
    return sizes


def train_long(folder: Path, steps: int) -> dict[int, float]:
    """Returns the size at 40 even steps of a DQN run whose replay is soon full."""
    sizes = {}

    class Measured(gymnasium.Wrapper):
        taken = 0

        def step(self, action):  # type: ignore[no-untyped-def]
            self.taken += 1
            if self is learning and self.taken % (steps // 40) == 0:
                sizes[self.taken] = resident_megabytes()
                print(f"step {self.taken}: {sizes[self.taken]:.1f} MB", flush=True)
            return super().step(action)

    learning = Measured(gymnasium.make(_ENV))
    unused = [learning]  # The first environment is the agent's. Trials make their own.
    acme_ext.train(
        "dqn",
        env=lambda: unused.pop() if unused else gymnasium.make(_ENV),
        steps=steps,
        replay_capacity=steps // 10,
        out=folder,
    )
    return sizes


def main() -> None:
    """Prints the readings and their growth."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["evaluate", "online"])
    parser.add_argument("--calls", type=int, default=50)
    parser.add_argument("--steps", type=int)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if flags.job == "evaluate":
            sizes, unit, per = evaluate_often(Path(folder), flags.calls, flags.steps or 40), "call", 1
        else:
            sizes, unit, per = train_long(Path(folder), flags.steps or 200_000), "10,000 steps", 10_000
    at, size = np.transpose(list(sizes.items())[len(sizes) // 2 :])
    print(
        f"{size[0]:.0f} MB halfway, {size[-1]:.0f} MB at the end: {per * np.polyfit(at, size, 1)[0]:+.2f} MB a {unit}"
    )


if __name__ == "__main__":
    main()
