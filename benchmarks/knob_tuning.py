"""Lets `DDPG`, at its defaults, look for a known best setting from terminal one-step samples.

python -m benchmarks.knob_tuning [--steps=1000] [--seeds=3]
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Callable

import numpy as np

from acme_ext.agents import DDPG

BEST = np.array([0.2, 0.8, 0.35])

# How a state of four counters is drawn, and the best setting in it.
TASKS: dict[str, tuple[Callable[[np.random.Generator], np.ndarray], Callable[[np.ndarray], np.ndarray]]] = {
    "one_state": (lambda rng: np.ones(4), lambda state: BEST),
    "any_state": (lambda rng: rng.uniform(-1, 1, 4), lambda state: BEST),
    "by_state": (lambda rng: rng.uniform(-1, 1, 4), lambda state: BEST + 0.15 * state[:3]),
}


def distances(task: str, ouprocess: bool, seed: int, steps: int) -> list[float]:
    """Returns the noise-free action's mean distance from the best, per knob, at first and after each quarter."""
    draw, best = TASKS[task]
    agent, rng = DDPG(4, 3, ouprocess=ouprocess, seed=seed), np.random.default_rng(seed)
    unseen = [draw(rng) for _ in range(50)]
    found = []
    for step in range(steps + 1):
        if step % (steps // 4) == 0:
            found.append(float(np.mean([abs(agent.choose_action(s, explore=False) - best(s)) for s in unseen])))
        state = draw(rng)
        agent.sample_noise()
        action = agent.choose_action(state)
        agent.add_sample(state, action, -np.sum((action - best(state)) ** 2), state, True)
        agent.update()
    return found


def main() -> None:
    """Prints a line for each task, kind of noise and seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    for task, ouprocess, seed in itertools.product(TASKS, (True, False), range(flags.seeds)):
        start = time.process_time()
        found = " ".join(f"{distance:.3f}" for distance in distances(task, ouprocess, seed, flags.steps))
        print(f"{task} {ouprocess=} {seed=}: {found} ({time.process_time() - start:.0f} s of CPU)", flush=True)


if __name__ == "__main__":
    main()
