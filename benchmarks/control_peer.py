"""d3rlpy's side of `benchmarks.control`: trains on a saved log, and then answers states with actions."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from pathlib import Path

import numpy as np

_COLUMNS = ("observation", "action", "reward", "terminated", "truncated")


def main(name: str, path: Path) -> None:
    """Takes `iql` or `crr`."""
    log, answers, sys.stdout = np.load(path), sys.stdout.buffer, open(os.devnull, "w")  # noqa: SIM115
    import d3rlpy  # It logs to what is standard output when it is imported.

    from benchmarks.speed.peer import fit

    d3rlpy.seed(int(log["seed"]))
    dataset = d3rlpy.dataset.MDPDataset(*(log[key].astype(np.float32) for key in _COLUMNS))
    encoder = d3rlpy.models.VectorEncoderFactory([128, 128])
    options = {
        "gamma": float(log["discount"]),
        "batch_size": 128,
        "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(),
        "action_scaler": d3rlpy.preprocessing.MinMaxActionScaler(),
        **{f"{part}_encoder_factory": encoder for part in ("actor", "critic", "value")[: 3 if name == "iql" else 2]},
    }
    algorithm = {"iql": d3rlpy.algos.IQLConfig, "crr": d3rlpy.algos.CRRConfig}[name](**options).create(device="cpu:0")
    fit(algorithm, dataset, int(log["steps"]))
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(algorithm.predict(np.float32(pickle.load(sys.stdin.buffer))).tolist(), answers)
            answers.flush()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
