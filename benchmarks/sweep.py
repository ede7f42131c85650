"""Compares a sweep's ranking, which knows no true value, with the true errors on the tasks in `benchmarks/tasks.py`.

python -m benchmarks.sweep [TASK ...] [--grids estimators networks] [--seeds=2] [--workers=N] [--out=DIR]

Each grid holds poor settings on purpose: plain importance sampling is noisy, and a network of one unit is biased.
Errors are root mean squares over policies and seeds, as shares of the spread between the best and the worst candidate.
"""

from __future__ import annotations

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import acme_ext
from acme_ext._utils import files
from acme_ext.workflows.sweep.grid import Plan
from acme_ext.workflows.sweep.summary import Summary
from acme_ext.workflows.sweep.workflow import sweep
from benchmarks.tasks import TASKS, Task

_GRIDS = ("estimators", "networks")
_UNITS = (1, 2, 8, 64)


def main() -> None:
    """Prints, for each task, the settings in the sweep's order with their true errors."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["machine", "warehouse"])
    parser.add_argument("--grids", nargs="+", choices=_GRIDS, default=_GRIDS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", help="A folder in which to keep the sweeps, and to resume them.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name, grid in itertools.product(flags.tasks, flags.grids):
            print(f"\n{name}, {grid}\n")
            folder = Path(flags.out or temporary, name)
            plan = _plan(name, grid, folder, flags.seeds)
            _compare(TASKS[name], sweep(plan, out=folder / grid, workers=flags.workers, progress=True))


def _plan(name: str, grid: str, folder: Path, seeds: int) -> Plan:
    """Writes the task's log, policies and networks in `folder`, and returns a sweep over them."""
    task, log, policies = TASKS[name], folder / "log.parquet", folder / "policies.py"
    acme_ext.load_dataset(task.log(seed=0)).save(log)
    policies.write_text(f"from benchmarks.tasks import TASKS\n\nglobals().update(TASKS[{name!r}].candidates)\n")
    specs = [f"{policies}:{candidate}" for candidate in task.candidates]
    options = {"data": str(log), "policy": specs, "discount": task.discount}
    if grid == "estimators":
        return Plan(
            "evaluate", options, {"estimator": ["fqe", "dfiv", "pdis"], "steps": [20, 1000], "seed": [*range(seeds)]}
        )
    networks = [str(folder / f"units_{units}.json") for units in _UNITS]
    for path, units in zip(networks, _UNITS, strict=True):
        files.write_json(path, {"type": "Dense", "kwargs": {"units": units, "activation": "relu"}})
    return Plan(
        "evaluate", options | {"estimator": "fqe", "steps": 200}, {"network": networks, "seed": [*range(seeds)]}
    )


def _compare(task: Task, summary: Summary) -> None:
    truths: dict[str | None, float] = {name: task.truth(policy) for name, policy in task.candidates.items()}
    spread, ranks, errors = np.ptp(list(truths.values())), [], []
    print("| Rank | Setting | Doubt | True error | Warnings |\n|---|---|---|---|---|")
    for setting in summary.settings:
        label = ", ".join(f"{name}={Path(value).stem}" for name, value in setting.method)
        if setting.doubt is None:
            print(f"| | {label} | | | failed |")
            continue
        misses = [row.answer["value"] - truths[row.policy] for row in setting.rows if row.answer]
        ranks.append(setting.rank)
        errors.append(np.sqrt(np.mean(np.square(misses))) / spread)
        codes = " ".join(sorted({code for row in setting.rows for code in row.warnings}))
        print(f"| {setting.rank} | {label} | {setting.doubt / spread:.1%} | {errors[-1]:.1%} | {codes} |")
    print(
        f"\nRank correlation {stats.spearmanr(ranks, errors).statistic:.2f}. The first errs by {errors[0]:.1%}, "
        f"the best by {min(errors):.1%}, and one picked at random by {np.mean(errors):.1%}."
    )


if __name__ == "__main__":
    main()
