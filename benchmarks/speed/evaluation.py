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
from typing import Any

import numpy as np

from benchmarks.tasks import TASKS

TASK = TASKS["furnace"]  # Its candidates are deterministic, as d3rlpy's FQE needs.
_PEER_STEPS, _PEER_TARGET_PERIOD = 6_000, 40  # 150 backups leave out 1% of the discounted rewards.


def ours(log: dict[str, np.ndarray]) -> tuple[float, list[float]]:
    """Returns the seconds taken and each candidate's value."""
    import acme_ext.workflows.evaluating.evaluation

    start = time.perf_counter()
    report = acme_ext.evaluate(log, TASK.candidates, estimator="fqe", discount=TASK.discount)
    return time.perf_counter() - start, [each.value for each in report.values()]


def peer(log: dict[str, np.ndarray]) -> tuple[float, list[float]]:
    """Likewise. The peer keeps its default network and batch size, and gets standardised inputs."""
    import d3rlpy
    import torch

    from benchmarks.speed.peer import fit

    mean, spread = log["observation"].mean(0), log["observation"].std(0)
    states = ((log["observation"] - mean) / spread).astype(np.float32)
    dataset = d3rlpy.dataset.MDPDataset(
        states, np.float32(log["action"]), np.float32(log["reward"]), log["terminated"], log["truncated"]
    )
    starts, values, start = states[log["step"] == 0], [], time.perf_counter()
    for policy in TASK.candidates.values():

        def act(batch: np.ndarray, policy: Any = policy) -> np.ndarray:
            return policy(batch * spread + mean).astype(np.float32)

        stand_in = types.SimpleNamespace(predict_best_action=lambda batch, act=act: torch.tensor(act(batch.numpy())))
        config = d3rlpy.ope.FQEConfig(
            learning_rate=3e-4, gamma=TASK.discount, target_update_interval=_PEER_TARGET_PERIOD
        )
        fqe = d3rlpy.ope.FQE(types.SimpleNamespace(impl=stand_in), config, device="cpu:0")
        fit(fqe, dataset, _PEER_STEPS)
        values.append(float(fqe.predict_value(starts, act(starts)).mean()))
    return time.perf_counter() - start, values


def compare(peer_python: str) -> list[dict[str, Any]]:
    """Runs each side in its own process, and prints and returns the errors and times."""
    log = TASK.log(0)
    truths = np.array([TASK.truth(policy, log["observation"][log["step"] == 0]) for policy in TASK.candidates.values()])
    print("\n| Three policies on furnace | Mean error | Seconds, after the imports |\n|---|---|---|")
    rows = []
    for label, python, side in (("`evaluate`", sys.executable, "ours"), ("d3rlpy's FQE", peer_python, "peer")):
        done = subprocess.run([python, "-m", __name__, side], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        seconds, values = json.loads(done.stdout.splitlines()[-1])
        rows.append({"method": label, "seconds": seconds, "error": abs(values - truths).mean() / np.ptp(truths)})
        print(f"| {label} | {rows[-1]['error']:.1%} | {seconds:.0f} |", flush=True)
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"ours": ours, "peer": peer}[sys.argv[1]](TASK.log(0))))
