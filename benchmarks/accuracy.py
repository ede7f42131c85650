"""Scores an estimator, its intervals and its decisions against Monte Carlo values on the project's tasks.

python -m benchmarks.accuracy [TASK ...] [--seeds=N] [--estimator=auto]

Errors and widths are shares of the spread between the best and the worst candidate. A copy of the logger, without its
logging noise, is one more candidate, since a false `better` is likeliest where there is no difference.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import acme_ext
from benchmarks.robots import ROBOTS
from benchmarks.tasks import TASKS, Task

_ALL = TASKS | ROBOTS
_SEEDS = {"machine": 20, "warehouse": 16, "furnace": 6, "swimmer": 4, "maze": 4}  # The quicker, the more.
_SEEDS |= {"pendulum": 1, "reacher": 1, "ant": 1}


def main() -> None:
    """Prints a line for each policy and seed, and then a table by task."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(_SEEDS))
    parser.add_argument("--seeds", type=int, help="By default from 1 to 20, by the task.")
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--estimator", default="auto")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = {x: range(flags.first_seed, flags.first_seed + (flags.seeds or _SEEDS[x])) for x in flags.tasks}
    scores = pd.DataFrame({"task": x, **row} for x in seeds for row in _score(_ALL[x], seeds[x], flags.estimator))

    print("\n| Task | Estimates | Median error | Coverage | Median width | False `better` |\n|---|---|---|---|---|---|")
    for task, rows in [*scores.groupby("task", sort=False), ("All", scores)]:
        no_better = rows[~rows.is_better]
        figures = f"{rows.error.median():.1%} | {rows.covers.mean():.0%} | {rows.width.median():.0%}"
        print(f"| {task} | {len(rows)} | {figures} | {no_better.called_better.sum()} of {len(no_better)} |")


def _score(task: Task, seeds: range, estimator: str) -> Iterator[dict[str, Any]]:
    policies, logged = task.candidates | {"copy": task.logger}, task.truth(task.noisy_logger())
    truths = {name: task.truth(policy) for name, policy in policies.items()}
    spread = np.ptp([truths[name] for name in task.candidates])
    for seed in seeds:
        log, start = acme_ext.load_dataset(task.log(seed)), time.monotonic()
        for name, found in acme_ext.evaluate(
            log, policies, estimator=estimator, discount=task.discount, seed=seed
        ).items():
            (low, high), truth = found.interval, truths[name]
            print(
                f"{name:10} seed {seed}  truth {truth:.4g}  {found.estimator} {found.value:.4g}",
                f" [{low:.4g}, {high:.4g}]  {time.monotonic() - start:.0f} s",
                *(caveat.code for caveat in found.warnings),
                flush=True,
            )
            yield {
                "error": abs(found.value - truth) / spread,
                "covers": low <= truth <= high,
                "width": (high - low) / spread,
                "is_better": truth > logged,
                "called_better": found.decision == "better",
            }


if __name__ == "__main__":
    main()
