"""Times loading and evaluating logs of 20 features, and measures the memory that each takes.

python -m benchmarks.size --rows=1000000,10000000
"""

from __future__ import annotations

import argparse
import concurrent.futures
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import acme_ext
from acme_ext.data.storage.stream import row_bytes

FEATURES, LENGTH, DISCOUNT, MEMORY, PUSH = 20, 100, 0.9, 0.8, 0.5


def write_log(path: Path, rows: int) -> None:
    """Every feature decays under noise. Action 1 pushes the first up, action 0 down, and the reward is that feature."""
    rng, block = np.random.default_rng(0), min(rows, 1_000_000) // LENGTH
    writer = None
    for first in range(0, rows // LENGTH, block):
        actions = rng.integers(2, size=(block, LENGTH))
        states = rng.standard_normal((FEATURES, block, LENGTH + 1), np.float32)
        states[0, :, 1:] += PUSH * (2 * actions - 1)
        for step in range(LENGTH):
            states[:, :, step + 1] += MEMORY * states[:, :, step]
        steps = np.tile(np.arange(LENGTH), block)
        table = pa.table(
            {
                "episode": np.repeat(first + np.arange(block), LENGTH),
                "step": steps,
                **{f"obs_{i}": states[i, :, :-1].ravel() for i in range(FEATURES)},
                "action": actions.ravel(),
                "reward": states[0, :, :-1].ravel(),
                "terminated": steps < 0,
                "truncated": steps == LENGTH - 1,
                **{f"next_obs_{i}": states[i, :, 1:].ravel() for i in range(FEATURES)},
            }
        )
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
    assert writer is not None
    writer.close()


def read_with_pyarrow(path: Path) -> Callable[[], Any]:
    """The floor."""
    return lambda: pq.read_table(path).num_rows


def load(path: Path) -> Callable[[], Any]:
    """Gives the size of the arrays in MiB."""
    load_dataset = acme_ext.load_dataset
    return lambda: row_bytes(log := load_dataset(path)) * log.num_transitions / 2**20


def evaluate(path: Path) -> Callable[[], Any]:
    """Gives the answer for always pushing up."""
    import acme_ext.workflows.evaluating.evaluation

    def run() -> str:
        found = acme_ext.evaluate(path, {"up": lambda obs: np.ones(len(obs), int)}, estimator="fqe", discount=DISCOUNT)[
            "up"
        ]
        truth = PUSH * DISCOUNT / (1 - DISCOUNT) / (1 - DISCOUNT * MEMORY)
        return f"{found.value:.3f} ({found.interval[0]:.3f} to {found.interval[1]:.3f}), truly {truth:.3f}"

    return run


def measure(prepare: Callable[[Path], Callable[[], Any]], path: Path) -> tuple[float, float, Any]:
    """Returns a job's seconds, its peak of resident memory in MiB above that after the imports, and its result."""

    def resident(key: str) -> float:
        return int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    job = prepare(path)
    before, start = resident("VmRSS"), time.perf_counter()
    result = job()
    return time.perf_counter() - start, resident("VmHWM") - before, result


def main() -> None:
    """Runs each job in a process of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="1000000,10000000")
    parser.add_argument("--jobs", default="read_with_pyarrow,load,evaluate")
    flags = parser.parse_args()
    jobs = {job.__name__: job for job in (read_with_pyarrow, load, evaluate)}
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for rows in map(int, flags.rows.split(",")):
            pool.submit(write_log, path := Path(folder) / "log.parquet", rows).result()
            print(f"{rows:,} rows, {path.stat().st_size / 2**20:,.0f} MiB on disk")
            for name in flags.jobs.split(","):
                seconds, memory, result = pool.submit(measure, jobs[name], path).result()
                print(f"  {name:18} {seconds:7.1f} s {memory:7,.0f} MiB  {result}", flush=True)


if __name__ == "__main__":
    main()
