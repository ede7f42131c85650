"""One side of one comparison, as a process that times some steps whenever it is asked to.

Each line of standard input is a number of steps, and each line of standard output a JSON object.
"""

from __future__ import annotations

import importlib
import json
import os
import resource
import sys
import time

from benchmarks.speed.work import WORK


def main(side: str, key: str) -> None:
    """Builds the side's learner, which returns a function of the number of steps to take, and serves it."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the libraries print is no answer.
    run = importlib.import_module(f"benchmarks.speed.{side}").build(WORK[key])
    print("{}", file=answers)
    for line in sys.stdin:
        start = time.perf_counter()
        steps = run(int(line)) or int(line)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps({"steps": steps, "seconds": seconds, "peak_mib": peak}), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
