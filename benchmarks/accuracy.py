"""Scores every estimator, and its interval, against Monte Carlo values on the tasks in `benchmarks/tasks.py`.

python -m benchmarks.accuracy [TASK ...] [--seeds=5]

Error is the distance from the true value at the log's own start states, and an interval must cover the true value over
all start states. Errors and widths are shares of the spread between the best and the worst candidate.
"""

from __future__ import annotations

import argparse
import collections
import time
import warnings
from collections.abc import Iterator

import numpy as np

import acme_ext
from benchmarks.tasks import TASKS, Task

Score = tuple[float, bool, float]  # The error, whether the interval covers, and its width.


def main() -> None:
    """Prints a line for each policy and seed, and then a table by task and estimator."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first_seed", type=int, default=0)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    scores: dict[str, dict[str, list[Score]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for task in flags.tasks:
        for method, score in _score(TASKS[task], range(flags.first_seed, flags.first_seed + flags.seeds)):
            scores[method][task].append(score)

    print(f"\nMean error / coverage / mean width\n\n| Estimator | {' | '.join(flags.tasks)} |")
    print("|---" * (1 + len(flags.tasks)) + "|")
    for method, by_task in scores.items():
        cells = ("{:.1%} / {:.0%} / {:.0%}".format(*np.mean(by_task[task], axis=0)) for task in flags.tasks)
        print(f"| `{method}` | {' | '.join(cells)} |")


def _score(task: Task, seeds: range) -> Iterator[tuple[str, Score]]:
    truths = {name: task.truth(policy) for name, policy in task.candidates.items()}
    spread = np.ptp(list(truths.values()))
    for seed in seeds:
        log, start = acme_ext.load_dataset(task.log(seed)), time.monotonic()
        report = acme_ext.evaluate(log, task.candidates, estimator="all", discount=task.discount, seed=seed)
        seconds = time.monotonic() - start
        for name, found in report.items():
            local = task.truth(task.candidates[name], log.observations[log.first_rows])
            for method, each in {"auto": found, **found.estimates}.items():
                low, high = each.interval  # type: ignore[attr-defined]
                error = abs(each.value - local) / spread  # type: ignore[attr-defined]
                yield method, (error, low <= truths[name] <= high, (high - low) / spread)
            print(
                f"{name:10} seed {seed}  truth {truths[name]:.4g}  {found.estimator} {found.value:.4g}"
                f"  [{found.interval[0]:.4g}, {found.interval[1]:.4g}]  {seconds:.0f} s",
                *(caveat.code for caveat in found.warnings),
                flush=True,
            )


if __name__ == "__main__":
    main()
