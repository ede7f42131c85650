"""Times each kind of work here and in its rival, turn and turn about, and prints a table.

python -m benchmarks.speed --peer=PYTHON [KEY ...] [--results=FILE]
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.speed.work import WORK


class Side:
    """A worker process. It sleeps while the other side is timed."""

    def __init__(self, python: str, side: str, key: str, stack: contextlib.ExitStack) -> None:
        self._errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command, start = [python, "-m", "benchmarks.speed.worker", side, key], time.perf_counter()
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = stack.enter_context(subprocess.Popen(command, **pipes, text=True, bufsize=1))
        self._answer()
        self._startup, self._first = time.perf_counter() - start, self._take(1)["seconds"]
        self._fewest_steps = 10 if WORK[key].is_slow else 200
        self._rates, self._peak = [self._rate(self._fewest_steps)], 0.0

    def repeat(self, seconds: float) -> None:
        """Times about so many seconds of steps."""
        self._rates.append(self._rate(max(self._fewest_steps, round(seconds * self._rates[-1]))))

    def result(self) -> dict[str, Any]:
        """Returns the figures. The first step includes tracing and compiling."""
        return {
            "steps_per_second": statistics.median(self._rates[1:]),
            "repeats": self._rates[1:],
            "startup_seconds": self._startup,
            "first_step_seconds": self._first,
            "peak_mib": self._peak,
        }

    def _rate(self, steps: int) -> float:
        answer = self._take(steps)
        self._peak = answer["peak_mib"]
        return answer["steps"] / answer["seconds"]

    def _take(self, steps: int) -> dict[str, float]:
        print(steps, file=self._process.stdin)
        return self._answer()

    def _answer(self) -> dict[str, float]:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._errors.seek(0)
        sys.exit(f"{self._errors.read()[-3000:]}\nA worker stopped: {self._process.args!r}")


def compare(key: str, peer: str, repeats: int, seconds: float) -> dict[str, dict[str, Any]]:
    """Returns the figures of `ours`, of the `rival` and, for large networks, of the matrix `products` alone."""
    work = WORK[key]
    modules = {"ours": "ours", "rival": work.rival} | ({"products": "products"} if key.endswith("large") else {})
    with contextlib.ExitStack() as stack:
        sides = {
            role: Side(peer if module == "peer" else sys.executable, module, key, stack)
            for role, module in modules.items()
        }
        for side in repeats * list(sides.values()):
            time.sleep(0.3)  # The last side's threads spin for a moment before they sleep.
            side.repeat(seconds)
        return {role: side.result() for role, side in sides.items()}


def main() -> None:
    """Prints each row as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", metavar="KEY", help=f"Some of {', '.join(WORK)}, evaluate.")
    parser.add_argument("--peer", required=True, help="A Python that has d3rlpy.")
    parser.add_argument("--results", type=Path, help="A file for the figures, as JSON.")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2.0, help="The length of a repeat.")
    flags = parser.parse_args()
    has_reverb = importlib.util.find_spec("reverb") is not None
    keys = flags.keys or [*(key for key, work in WORK.items() if has_reverb or not work.is_online), "evaluate"]
    if unknown := set(keys) - {*WORK, "evaluate"}:
        parser.error(f"There is no work named {', '.join(sorted(unknown))}.")

    results: dict[str, Any] = {"machine": _machine(), "ratios": {}, "work": {}}
    print(f"{results['machine']}\n\nEach cell is ours / the rival's.\n")
    print("| Work | Steps a second | Ratio | Goal | Step over its products | Start-up, s | First step, s | Peak MiB |")
    print("|---" * 8 + "|")
    for key in filter(WORK.__contains__, keys):
        results["work"][key] = sides = compare(key, flags.peer, flags.repeats, flags.seconds)
        results["ratios"][key] = sides["ours"]["steps_per_second"] / sides["rival"]["steps_per_second"]
        print(_row(key, results["ratios"][key], sides), flush=True)
    if "evaluate" in keys:
        from benchmarks.speed import evaluation

        results["work"]["evaluate"] = ours, rival = evaluation.compare(flags.peer)
        results["ratios"]["evaluate"] = ratio = rival["seconds"] / ours["seconds"]
        print("\n| Three policies | Seconds from start-up | Ratio | Goal | Mean error |\n" + "|---" * 5 + "|")
        times, errors = f"{ours['seconds']:.1f} / {rival['seconds']:.1f}", f"{ours['error']:.1%} / {rival['error']:.1%}"
        print(f"| `evaluate` | {times} | {ratio:.1f} | {evaluation.GOAL} | {errors} |")
    if flags.results:
        flags.results.write_text(json.dumps(results, indent=2) + "\n")


def _row(key: str, ratio: float, sides: dict[str, dict[str, Any]]) -> str:
    def both(name: str, style: str) -> str:
        return f"{sides['ours'][name]:{style}} / {sides['rival'][name]:{style}}"

    floor = sides.get("rival" if WORK[key].rival == "products" else "products", {}).get("steps_per_second")
    over = f"{floor / sides['ours']['steps_per_second']:.1f}" if floor else ""
    cells = [f"`{key}`", both("steps_per_second", ",.0f"), f"{ratio:.1f}", str(WORK[key].goal or ""), over]
    cells += [both("startup_seconds", ".1f"), both("first_step_seconds", ".1f"), both("peak_mib", ",.0f")]
    return f"| {' | '.join(cells)} |"


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    tensorflow = importlib.metadata.version("tensorflow")
    return f"{cores} cores of {name}, Python {platform.python_version()}, TensorFlow {tensorflow}"


if __name__ == "__main__":
    main()
