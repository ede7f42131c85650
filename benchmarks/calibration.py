"""Scores an estimator's intervals and verdicts against Monte Carlo values on randomly drawn worlds.

python -m benchmarks.calibration [KIND or GROUP ...] [--seeds=N] [--first_seed=N] [--estimator=auto] [--out=FILE.csv]

Each kind and seed is a new world, with six intervals: three rules' values, and their differences from the logger.
A gross miss leaves the truth further outside than half the interval's width. Widths are shares of the logger's value.
Right verdicts are a share of all differences, so `cannot_tell` is neither right nor of the wrong sign. Widths and
verdicts leave out the worlds whose log gives only bounds.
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
from benchmarks.memory_worlds import MEMORY
from benchmarks.sound_worlds import SOUND

GROUPS = {"sound": SOUND, "memory": MEMORY}
KINDS = {name: kind for group in GROUPS.values() for name, kind in group.items()}
_SIGNS = {"better": 1, "worse": -1}


def main() -> None:
    """Prints a line for each kind, and then a table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(GROUPS), help=f"Any of {', '.join([*GROUPS, *KINDS])}.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--estimator", default="auto")
    parser.add_argument("--out", help="A CSV file with a row for each interval, written anew after each kind.")
    flags = parser.parse_args()
    kinds = dict.fromkeys(kind for name in flags.kinds for kind in GROUPS.get(name, [name]))
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        parser.error(f"There is no kind or group {', '.join(unknown)}. See --help.")
    if flags.seeds < 1:
        parser.error("--seeds must be at least 1.")
    warnings.simplefilter("ignore")

    seeds = range(flags.first_seed, flags.first_seed + flags.seeds)
    scores = {}
    for kind in kinds:
        scores[kind] = pd.DataFrame(row for seed in seeds for row in _score(kind, seed, flags.estimator))
        figures = ", ".join(f"{name.lower()} {figure}" for name, figure in _summarize(scores[kind]).items())
        print(f"{kind}: {figures}", flush=True)
        if flags.out:
            pd.concat(scores.values()).to_csv(flags.out, index=False)
    _print_table(scores | {"All": pd.concat(scores.values(), ignore_index=True)})


def _score(kind: str, seed: int, estimator: str) -> Iterator[dict[str, Any]]:
    """Yields a row for each interval of one world."""
    world = KINDS[kind].draw(seed)
    table = world.export()
    start = time.monotonic()
    report = acme_ext.evaluate(
        table,
        world.policies(),
        policy_input="table",
        columns=world.columns(),
        discount=world.discount,
        horizon=world.horizon,
        estimator=estimator,
        seed=seed,
    )
    seconds = time.monotonic() - start
    logger_truths = world.truths()
    run = {
        "kind": kind,
        "seed": seed,
        "rows": len(table),
        "discount": world.discount,
        "horizon": world.horizon,
        "has_propensities": world.has_propensities,
        "is_identified": world.is_identified,
        "logger_value": logger_truths.mean(),
        "seconds": seconds,
    }
    for name, rule in world.rules().items():
        answer = report[name]
        codes = " ".join(caveat.code for caveat in answer.warnings)
        row = run | {"rule": name, "estimator": answer.estimator, "warnings": codes}
        truths = world.truths(rule)
        yield row | {"quantity": "value"} | _compare(answer, truths)
        difference = _compare(answer.difference, truths - logger_truths)
        yield row | {"quantity": "difference"} | difference | {"decision": answer.decision}


def _compare(estimate: Any, truths: np.ndarray) -> dict[str, Any]:
    low, high = estimate.interval
    truth_error = truths.std(ddof=1) / np.sqrt(len(truths))
    return {"estimate": estimate.value, "low": low, "high": high, "truth": truths.mean(), "truth_error": truth_error}


def _summarize(rows: pd.DataFrame) -> dict[str, str]:
    widths = rows.high - rows.low
    outside = np.maximum(rows.low - rows.truth, rows.truth - rows.high)
    relative_widths = (widths / rows.logger_value.abs())[rows.is_identified]
    differences = rows[rows.is_identified & (rows.quantity == "difference")]
    agreement = differences.decision.map(_SIGNS).astype(float) * np.sign(differences.truth)
    is_scored = rows.is_identified.any()
    return {
        "Intervals": str(len(rows)),
        "Coverage": f"{(outside <= 0).mean():.0%}",
        "Gross misses": str((outside > widths / 2).sum()),
        "Median width": f"{relative_widths.median():.1%}" if is_scored else "-",
        "Right verdicts": f"{(agreement > 0).mean():.0%}" if is_scored else "-",
        "Wrong sign": str((agreement < 0).sum()) if is_scored else "-",
        "Warned": f"{(rows.warnings != '').mean():.0%}",
        "Seconds": f"{rows.seconds.mean():.1f}",
    }


def _print_table(scores: dict[str, pd.DataFrame]) -> None:
    lines = [{"Kind": kind} | _summarize(rows) for kind, rows in scores.items()]
    print(f"\n| {' | '.join(lines[0])} |")
    print("|---" * len(lines[0]) + "|")
    for line in lines:
        print(f"| {' | '.join(line.values())} |")


if __name__ == "__main__":
    main()
