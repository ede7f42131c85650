"""Prints each robot's true values with their standard errors, and the size of its log.

python -m benchmarks.robots [ROBOT ...]
"""

from __future__ import annotations

import argparse
import time

import numpy as np
from scipy import stats

from benchmarks.robots import ROBOTS
from benchmarks.tasks import Task


def main() -> None:
    """Describes the named robots, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=list(ROBOTS))
    for name in parser.parse_args().robots:
        _describe(name, ROBOTS[name])


def _describe(name: str, task: Task) -> None:
    log = task.log(0)
    print(f"{name}: {len(log['reward']):,} steps, and {log['terminated'].sum()} of {task.episodes} episodes terminate")
    policies = task.candidates | {"copy": task.logger, "logger": task.noisy_logger()}
    start = time.process_time()
    returns = {label: task.returns(policy) for label, policy in policies.items()}
    spread = np.ptp([returns[label].mean() for label in task.candidates])
    for label, each in returns.items():
        error = stats.sem(each)
        print(f"  {label:10} {each.mean():.4g} ± {error:.2g}, which is {error / spread:.1%} of the spread")
    print(f"  The values took {time.process_time() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
