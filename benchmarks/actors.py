"""Trains DQN on Catch alone and with actors on Ray, of which one is killed on the way.

python -m benchmarks.actors [--seeds=3]
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bsuite.environments import catch

CATCH, SLOW_CATCH = "bsuite:catch/0", "benchmarks.actors:SlowCatch"


class SlowCatch(catch.Catch):
    """Waits 20 ms in each step, as a remote simulator would."""

    def _step(self, action: int) -> Any:
        time.sleep(0.02)
        return super()._step(action)


def main() -> None:
    """Prints a line for each run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    runs: list[tuple[str, int | None, bool, int]] = [(CATCH, None, False, 0)]
    runs += [(CATCH, 2, True, seed) for seed in range(parser.parse_args().seeds)]
    runs += [(SLOW_CATCH, actors, False, 0) for actors in (None, 2, 4)]
    for env, actors, kill, seed in runs:
        print(f"{env}, actors {actors}, seed {seed}: {_train(env, actors, kill, seed)}", flush=True)


def _train(env: str, actors: int | None, kill: bool, seed: int) -> str:
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--env={env}", f"--seed={seed}", f"--out={out}", *([f"--actors={actors}"] if actors else [])]
        command = [sys.executable, "-m", "acme_ext", "train", "--algorithm=dqn", "--steps=10000", *flags]
        start, metrics = time.monotonic(), Path(out, "metrics.csv")
        process = subprocess.Popen(
            [*command, "--progress=false"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        while kill and process.poll() is None:
            time.sleep(0.1)
            if metrics.exists() and metrics.read_text().count("\n") > 25:
                os.kill(min(_actors(process.pid)), signal.SIGKILL)
                break
        errors = process.communicate()[1]
        if process.returncode:
            sys.exit(errors)
        score = json.loads(Path(out, "results.json").read_text())["mean_return"]
    return f"{time.monotonic() - start:.0f} s, return {score:.2f}, actors lost {errors.count('An actor was lost')}"


def _actors(pid: int) -> list[int]:
    """Returns the ids of the actors among a process's descendants."""
    listing = subprocess.run(["ps", "-o", "pid=,args=", "--ppid", str(pid)], capture_output=True, text=True).stdout
    children = [line.split(maxsplit=1) for line in listing.splitlines()]
    return [
        found
        for child, title in children
        for found in ([int(child)] if title.startswith("ray::RemoteActor") else _actors(int(child)))
    ]


if __name__ == "__main__":
    main()
