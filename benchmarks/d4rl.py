"""Trains on one of D4RL's locomotion logs, and prints the normalised scores beside those that CORL publishes.

python -m benchmarks.d4rl --file=halfcheetah_medium-v2.hdf5 [ALGORITHM ...] [--steps=100000] [--options=JSON]

The files are listed in `d4rl/infos.py` of github.com/Farama-Foundation/D4RL. Those of version 2 hold the weights of
the policy that wrote them, so `--episodes` can make the log again in today's MuJoCo, in place of the file's rows.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import h5py
import numpy as np

import acme_ext

_TASKS = {"halfcheetah": "HalfCheetah-v5", "hopper": "Hopper-v5", "walker2d": "Walker2d-v5"}
# The last scores after a million updates, as means over four seeds (Tarasov et al. 2023, "CORL").
_CORL = {"halfcheetah_medium-v2": {"bc": 42.4, "td3_bc": 48.1, "iql": 48.3, "awac": 49.5, "cql": 47.0}}


def main() -> None:
    """Prints a row for each algorithm as it ends."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=["bc", "td3_bc", "iql", "awac", "cql", "rebrac"])
    parser.add_argument("--file", type=Path, required=True, help="Such as halfcheetah_medium-v2.hdf5.")
    parser.add_argument("--episodes", type=int, help="Makes a log of so many with the file's own policy.")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument(
        "--options", type=json.loads, default={}, help='By algorithm, as {"rebrac": {"batch_size": 1024}}.'
    )
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    if (task := _TASKS.get(flags.file.name.partition("_")[0])) is None:
        parser.error(f"The file's name must start with one of {', '.join(_TASKS)}, as D4RL's do.")
    env = f"gymnasium:{task}"
    log = acme_ext.load_dataset(flags.file) if flags.episodes is None else _replayed(flags.file, env, flags.episodes)

    print("| Algorithm | Ours | CORL's | Seconds |\n|---|---|---|---|")
    for name in flags.algorithms:
        start = time.monotonic()
        options = {"steps": flags.steps, "seed": flags.seed, **flags.options.get(name, {})}
        policy = acme_ext.train(name, log, held_out=0, **options)
        score = acme_ext.rollout(env, policy, episodes=10).normalized_score
        published = _CORL.get(flags.file.stem, {}).get(name, "")
        print(f"| `{name}` | {score:.1f} | {published} | {time.monotonic() - start:.0f} |", flush=True)


def _replayed(file: Path, env: str, episodes: int) -> acme_ext.Dataset:
    """Plays the soft actor-critic whose weights the file holds."""
    with h5py.File(file) as hdf5:
        weights = {
            name: (x["weight"][()], x["bias"][()]) for name, x in hdf5["metadata/policy"].items() if "fc" in name
        }

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = weights[name]
        return inputs @ weight.T + bias

    def logger(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        features = layer("fc1", layer("fc0", observations).clip(min=0)).clip(min=0)
        scale = np.exp(layer("last_fc_log_std", features).clip(-20, 2))
        return np.tanh(rng.normal(layer("last_fc", features), scale))

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        played = acme_ext.rollout(env, logger, episodes=episodes, seed=1, save=Path(folder, "log.parquet"))
        print(f"The logger scores {played.normalized_score:.1f}.\n")
        return acme_ext.load_dataset(Path(folder, "log.parquet"))


if __name__ == "__main__":
    main()
