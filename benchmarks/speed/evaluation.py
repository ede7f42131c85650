"""`evaluate` against d3rlpy's FQE, as error and time together, on the furnace task of `benchmarks/tasks.py`.

python -m benchmarks.speed.evaluation (ours | peer) prints one side's estimates as JSON.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
import types
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.tasks import TASKS

TASK = TASKS["furnace"]  # Its candidates are deterministic, as d3rlpy's FQE needs.
_PEER_STEPS = (2_000, 6_000)


def ours(log: dict[str, np.ndarray]) -> Iterator[tuple[str, float, list[float]]]:
    """Yields a label, the seconds taken and each candidate's value."""
    import acme_ext.workflows.evaluation

    start = time.perf_counter()
    report = acme_ext.evaluate(log, TASK.candidates, discount=TASK.discount)
    yield "`evaluate`, with intervals", time.perf_counter() - start, [each.value for each in report.values()]


def peer(log: dict[str, np.ndarray]) -> Iterator[tuple[str, float, list[float]]]:
    """Likewise, after each of `_PEER_STEPS`. The peer gets standardised inputs, and a rate at which values spread."""
    import d3rlpy
    import torch

    from benchmarks.speed.peer import fit

    mean, spread = log["observation"].mean(0), log["observation"].std(0)
    states = ((log["observation"] - mean) / spread).astype(np.float32)
    dataset = d3rlpy.dataset.MDPDataset(
        states, np.float32(log["action"]), np.float32(log["reward"]), log["terminated"], log["truncated"]
    )
    starts, fits, seconds = states[log["step"] == 0], [], 0.0
    for policy in TASK.candidates.values():

        def act(batch: np.ndarray, policy: Any = policy) -> np.ndarray:
            return policy(batch * spread + mean).astype(np.float32)

        stand_in = types.SimpleNamespace(predict_best_action=lambda batch, act=act: torch.tensor(act(batch.numpy())))
        config = d3rlpy.ope.FQEConfig(learning_rate=3e-4, gamma=TASK.discount, target_update_interval=40)
        fits.append((d3rlpy.ope.FQE(types.SimpleNamespace(impl=stand_in), config, device="cpu:0"), act(starts)))
    for done, steps in zip((0, *_PEER_STEPS), _PEER_STEPS, strict=False):
        start = time.perf_counter()
        for fqe, _ in fits:
            fit(fqe, dataset, steps - done)
        seconds += time.perf_counter() - start
        values = [float(fqe.predict_value(starts, actions).mean()) for fqe, actions in fits]
        yield f"d3rlpy's FQE, {steps:,} steps a policy", seconds, values


def compare(peer_python: str) -> list[dict[str, Any]]:
    """Runs each side in its own process, and prints and returns the errors and times."""
    log = TASK.log(0)
    truths = np.array([TASK.truth(policy, log["observation"][log["step"] == 0]) for policy in TASK.candidates.values()])
    print("\n| Three policies on furnace | Mean error | Seconds, after the imports |\n|---|---|---|")
    rows = []
    for python, side in ((sys.executable, "ours"), (peer_python, "peer")):
        done = subprocess.run([python, "-m", __name__, side], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        for label, seconds, values in json.loads(done.stdout.splitlines()[-1]):
            rows.append({"method": label, "seconds": seconds, "error": abs(values - truths).mean() / np.ptp(truths)})
            print(f"| {label} | {rows[-1]['error']:.1%} | {seconds:.0f} |", flush=True)
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(list({"ours": ours, "peer": peer}[sys.argv[1]](TASK.log(0)))))
