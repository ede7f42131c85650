"""Kills `train` and `evaluate` at random moments, and checks that they still end as undisturbed runs do.

python -m benchmarks.kills [--kills=50] [--seed=0] [--workers=2]

Each run is a process of its own, forked from one that has imported TensorFlow and used none of it. A run is killed up
to twice, so that resuming is hit too. The moments are spread evenly over a run's life, and one kill in three then waits
for a file to be half written. Checkpoints, snapshots, results.json and metrics.csv must match bit for bit.
"""

from __future__ import annotations

import argparse
import concurrent.futures
import csv
import itertools
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from tensorflow.core.protobuf import saved_model_pb2

import acme_ext
from acme_ext.cli.main import main as command_line
from acme_ext.saving import archive

_ENV = "gymnasium:CartPole-v1"
_SMALL = "--hidden_sizes=16 --batch_size=32"
JOBS = {
    "offline": f"train --algorithm=cql --data=log.csv --steps=10000 --discount=0.8 {_SMALL}",
    "online": f"train --algorithm=dqn --env={_ENV} --steps=2400 --priority_exponent=0.6 --time_limit=50 {_SMALL}",
    "evaluate": "evaluate --data=log.csv --policy=uniform --policy=logged --steps=1000 --discount=0.8",
}
_OFTEN = "--checkpoint_interval_minutes=0.02"
_CLOCKS = ("walltime", "steps_per_second")

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [f"acme_ext.workflows.{name}" for name in ("train.workflow", "evaluate.workflow", "train.online.local")]
    + ["gymnasium", "matplotlib.figure", "tensorflow_probability.python.distributions"]
)


class Command:
    """`acme-ext` with these arguments, running in `folder`. `prepare` is called first, in the new process."""

    def __init__(self, folder: Path, arguments: Sequence[str], prepare: Callable[[], object] | None = None) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".stderr", delete=False) as log:
            self._log = Path(log.name)
        self.process = _FORKS.Process(target=_run, args=(folder, arguments, self._log, prepare), daemon=True)
        self.process.start()

    def wait_until(self, happened: Callable[[], object], seconds: float = 120) -> bool:
        """Returns whether that happened while the process lived."""
        deadline = time.monotonic() + seconds
        while self.process.is_alive() and time.monotonic() < deadline:
            if happened():
                return True
            time.sleep(0.002)
        return False

    def finish(self, send: int | None = None) -> tuple[int | None, str]:
        """Sends any signal, waits for the end, and returns the exit status and standard error."""
        if send is not None and self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, send)
        self.process.join(120)
        self.process.kill()
        return self.process.exitcode, self._log.read_text()


def _run(folder: Path, arguments: Sequence[str], log: Path, prepare: Callable[[], object] | None) -> None:
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    tqdm.tqdm.set_lock(threading.RLock())  # Its own is a named semaphore here, which a kill would leave behind.
    if prepare is not None:
        prepare()
    sys.exit(command_line(arguments))


def outcome(run: Path) -> dict[str, Any]:
    """Returns, by path, all that a run folder holds and that does not depend on the clock."""
    found: dict[Path, Any] = {path: path.read_text() for path in run.rglob("results.json")}
    found |= dict.fromkeys(run.rglob(".partial-*"), "a half-written file")
    for folder, newest in {path.parent: path for path in sorted(run.rglob("checkpoint-*.npz"))}.items():
        found[folder] = {key: value.tobytes() for key, value in archive.read(newest)["variables"].items()}
    for path in run.rglob("saved_model.pb"):
        graph = saved_model_pb2.SavedModel.FromString(path.read_bytes()).meta_graphs[0].graph_def
        nodes = itertools.chain(graph.node, *(function.node_def for function in graph.library.function))
        found[path] = {node.attr["value"].tensor.tensor_content for node in nodes if node.op == "Const"}
    for path in run.rglob("metrics.csv"):
        rows = csv.DictReader(path.read_text().splitlines())
        kept = [{name: cell for name, cell in row.items() if cell and not name.endswith(_CLOCKS)} for row in rows]
        found[path] = sorted(kept, key=lambda row: (row.get("policy", ""), row.get("estimator", "")))  # Fits mingle.
    return {str(path.relative_to(run)): content for path, content in found.items()}


def differences(run: Path, undisturbed: Path) -> list[str]:
    """Returns the paths at which two run folders differ."""
    ours, theirs = outcome(run), outcome(undisturbed)
    return sorted(path for path in ours | theirs if ours.get(path) != theirs.get(path))


def _start(folder: Path, job: str, out: Path) -> Command:
    return Command(folder, [*JOBS[job].split(), _OFTEN, f"--out={out}"])


def _undisturbed(folder: Path, job: str) -> float:
    """Runs a job to its end, and returns the seconds that it took."""
    command, start = _start(folder, job, folder / job), time.monotonic()
    status, errors = command.finish()
    if status != 0:
        raise RuntimeError(errors)
    return time.monotonic() - start


def _is_writing(run: Path) -> bool:
    return any(name.startswith(".partial-") for _, folders, files in os.walk(run) for name in folders + files)


def _disturb(folder: Path, job: str, lives: dict[str, float], kills: int, seed: Sequence[int]) -> tuple[int, list[str]]:
    """Tries that many kills on one run, and finishes it. Returns how many hit, and what went wrong."""
    rng, run, hits, story = np.random.default_rng(seed), Path(tempfile.mkdtemp(dir=folder)), 0, []
    seconds, start = lives[job], time.monotonic()
    while True:
        had_checkpoint = any(run.rglob("checkpoint-*.npz"))
        command, moment = _start(folder, job, run), rng.uniform(0, seconds)
        if hits < kills:
            command.process.join(moment)
            if in_a_write := rng.random() < 1 / 3:
                command.wait_until(lambda: _is_writing(run))
        status, errors = command.finish(signal.SIGKILL if hits < kills else None)
        if status != -signal.SIGKILL:
            break
        hits, seconds = hits + 1, max(seconds - moment, seconds / 4)
        story.append(f"killed {'in the first write after' if in_a_write else 'at'} {moment:.1f} s")
    if not hits:  # The machine has become faster since `lives` was measured.
        lives[job] = time.monotonic() - start
    faults = differences(run, folder / job) if status == 0 else [errors]
    resumed = re.search(r"Resuming.* from step \d+", errors)
    faults += ["it did not say that it resumed"] if had_checkpoint and not resumed else []
    print(f"{job}: {', '.join(story) or 'missed'}. {resumed[0] if resumed else 'Started'}: {faults or 'the same'}")
    return hits, faults


def main() -> int:
    """Prints a line for each run, and returns 1 if any differs."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"kills": 50, "seed": 0, "workers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryDirectory() as name, concurrent.futures.ThreadPoolExecutor(flags.workers) as pool:
        folder, runs, hits, failed = Path(name), enumerate(itertools.cycle(JOBS)), 0, 0
        acme_ext.rollout(_ENV, "uniform", episodes=60, save=folder / "log.csv")
        seconds = dict(zip(JOBS, pool.map(_undisturbed, itertools.repeat(folder), JOBS), strict=True))
        print("Undisturbed:", ", ".join(f"{job} {taken:.1f} s" for job, taken in seconds.items()))
        while hits < flags.kills:  # A kill that comes after the end does not count, and is made up for.
            futures = [
                pool.submit(_disturb, folder, job, seconds, min(left, 2), [flags.seed, index])
                for left, (index, job) in zip(range(flags.kills - hits, 0, -2), runs, strict=False)
            ]
            for landed, faults in (future.result() for future in futures):
                hits, failed = hits + landed, failed + bool(faults)
    print(f"{hits} kills. {failed} runs ended otherwise than undisturbed.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
