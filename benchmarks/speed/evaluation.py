"""`evaluate` against d3rlpy's FQE, as error and time together, on the furnace task of `benchmarks/tasks.py`.

python -m benchmarks.speed.evaluation (ours | peer) LOG.npz prints one side's estimates as JSON.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
import types
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tasks import TASKS

TASK = TASKS["furnace"]  # Its candidates are deterministic, as d3rlpy's FQE needs.
GOAL = 6
_PEER_STEPS, _PEER_TARGET_PERIOD = 6_000, 40  # 150 backups leave out 1% of the discounted rewards.


def ours(log: dict[str, np.ndarray]) -> list[float]:
    """Returns each candidate's value, under the defaults. Intervals, checks and the logger's value come with it."""
    import acme_ext

    return [each.value for each in acme_ext.evaluate(log, TASK.candidates, discount=TASK.discount).values()]


def peer(log: dict[str, np.ndarray]) -> list[float]:
    """Returns the values alone. The peer keeps its default network and batch size, and gets standardised inputs."""
    import d3rlpy
    import torch

    from benchmarks.speed.peer import fit

    mean, spread = log["observation"].mean(0), log["observation"].std(0)
    states = ((log["observation"] - mean) / spread).astype(np.float32)
    dataset = d3rlpy.dataset.MDPDataset(
        states, np.float32(log["action"]), np.float32(log["reward"]), log["terminated"], log["truncated"]
    )
    starts, values = states[log["step"] == 0], []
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
    return values


def compare(peer_python: str) -> list[dict[str, float]]:
    """Returns the `seconds` that our process and then the peer's took, and the `error` of each."""
    log, sides = TASK.log(0), []
    truths = np.array([TASK.truth(policy, log["observation"][log["step"] == 0]) for policy in TASK.candidates.values()])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "log.npz"), **log)  # type: ignore[arg-type]
        for python, side in ((sys.executable, "ours"), (peer_python, "peer")):
            start = time.perf_counter()
            done = subprocess.run([python, "-m", __name__, side, file], capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(done.stderr[-3000:])
            error = abs(json.loads(done.stdout.splitlines()[-1]) - truths).mean() / np.ptp(truths)
            sides.append({"seconds": time.perf_counter() - start, "error": error})
    return sides


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"ours": ours, "peer": peer}[sys.argv[1]](dict(np.load(sys.argv[2])))))
