"""Trains on a log of continuous actions, and scores each policy by rollouts beside d3rlpy's and the logger.

python -m benchmarks.control [--task=file.py:NAME] [--algorithms=iql,crr] [--steps=5000] [--peer=.venv-peer/bin/python]

Both libraries get the same log, layers, batch size and number of updates, and otherwise their own defaults.
"""

from __future__ import annotations

import argparse
import contextlib
import pickle
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import acme_ext
from acme_ext._utils import source
from benchmarks.tasks import Policy, Task


def main() -> None:
    """Prints each policy's true value, seed by seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="benchmarks.robots.swimmer:SWIMMER")
    parser.add_argument("--algorithms", default="iql,crr")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", help="A Python that has d3rlpy.")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    task: Task = source.load_object(*flags.task.rsplit(":", 1))
    log = task.log(0)
    print(f"logger  {task.truth(task.noisy_logger()):.4g}", flush=True)
    for name in flags.algorithms.split(","):
        for library in ["ours", "d3rlpy"][: 2 if flags.peer and name in ("iql", "crr") else 1]:
            start, values = time.monotonic(), []
            for seed in range(flags.seeds):
                options = {"discount": task.discount, "steps": flags.steps, "seed": seed}
                if library == "ours":
                    values.append(task.truth(_ours(name, log, options)))
                else:
                    with _peers(flags.peer, name, log, options) as policy:
                        values.append(task.truth(policy))
            margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
            print(
                f"{name} {library}  {np.mean(values):.4g} ± {margin:.2g}  {np.round(values, 2)}",
                f" {(time.monotonic() - start) / flags.seeds:.0f} s a seed",
                flush=True,
            )


def _ours(name: str, log: dict[str, np.ndarray], options: dict[str, Any]) -> Policy:
    policy = acme_ext.train(name, log, held_out=0.2 if name == "auto" else 0, **options)
    if policy.selection is not None:
        print(policy.selection, policy.evaluation, sep="\n\n", flush=True)
    return policy


@contextlib.contextmanager
def _peers(python: str, name: str, log: dict[str, np.ndarray], options: dict[str, Any]) -> Iterator[Policy]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "log.npz"), **log, **options)  # type: ignore[arg-type]
        command = [python, "-m", "benchmarks.control_peer", name, str(path)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

            def policy(states: np.ndarray) -> np.ndarray:
                assert peer.stdin and peer.stdout
                pickle.dump(states.tolist(), peer.stdin)
                peer.stdin.flush()
                return np.array(pickle.load(peer.stdout))

            yield policy


if __name__ == "__main__":
    main()
