"""Tests two promises over many seeds, on the machine task.

python -m benchmarks.claims no_effect [--seeds=20] [--steps=300]: how often `auto` claims a gain where there is none.
python -m benchmarks.claims episodes_needed [--seeds=20]: how often that many more episodes settle a decision.
"""

from __future__ import annotations

import argparse
import dataclasses
import warnings

import numpy as np

import acme_ext
from benchmarks.tasks import TASKS

_MACHINE = TASKS["machine"]
_MOST_EPISODES = 5000


def no_effect(seeds: int, steps: int) -> str:
    """The machine repairs itself at random, whatever the action."""
    task = dataclasses.replace(
        _MACHINE,
        advance=lambda states, _, rng: _MACHINE.advance(states, rng.random(len(states)) < 0.15, rng),
        logger=lambda states: np.full((len(states), 2), 0.5),
    )
    claims = 0
    for seed in range(seeds):
        policy = acme_ext.train("auto", task.log(seed), discount=task.discount, steps=steps, seed=seed)
        assert isinstance(policy.evaluation, acme_ext.Report) and policy.selection is not None
        print(seed, policy.selection.chosen.label, decision := policy.evaluation["trained"].decision, flush=True)
        claims += decision == "better"
    return f"A gain was claimed in {claims} of {seeds} seeds."


def episodes_needed(seeds: int) -> str:
    """The candidate acts as the logger does, but as `early` one time in five."""

    def candidate(states: np.ndarray) -> np.ndarray:
        return 0.8 * _MACHINE.logger(states) + 0.2 * _MACHINE.candidates["early"](states)

    def answer(episodes: int, seed: int) -> tuple[str | None, int | None]:
        log = dataclasses.replace(_MACHINE, episodes=episodes).log(seed)
        found = acme_ext.evaluate(log, {"p": candidate}, discount=_MACHINE.discount, horizons=[1])["p"]
        return found.decision, found.episodes_needed

    reruns = []
    for seed in range(seeds):
        decision, needed = answer(50, seed)
        if decision == "cannot_tell" and needed and needed < _MOST_EPISODES:
            reruns.append(answer(50 + needed, seeds + seed)[0])
        print(seed, decision, needed, flush=True)
    return f"Of {len(reruns)} reruns on a fresh log of that size, {reruns.count('better')} found the gain."


def main() -> None:
    """Prints a line for each seed, and then the count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("promise", choices=["no_effect", "episodes_needed"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=300)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    print(no_effect(flags.seeds, flags.steps) if flags.promise == "no_effect" else episodes_needed(flags.seeds))


if __name__ == "__main__":
    main()
