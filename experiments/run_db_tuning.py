"""Tunes a throwaway PostgreSQL under pgbench with DDPG, and compares that with random search and the defaults.

python experiments/run_db_tuning.py --trials=200 --seconds=10 --scale=50 --out=runs/tuning
acme-ext train --algorithm=td3_bc --data=runs/tuning/trials.csv --out=runs/offline_tuner
"""

from __future__ import annotations

import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from tasks.db_comparison import compare
from tasks.db_tuning import DatabaseTuning
from tasks.postgres import Cluster

from acme_ext.errors import Error, InputError

flags.DEFINE_integer("trials", 30, "Settings to try. The last is the agent's choice without noise.", lower_bound=1)
flags.DEFINE_integer("seconds", 2, "The length of a trial.", lower_bound=1)
flags.DEFINE_integer("updates", 10, "The agent's updates after each trial.", lower_bound=0)
flags.DEFINE_enum("noise", "ou", ["ou", "parameter"], "How to explore.")
flags.DEFINE_integer("pairs", 8, "Runs of each of the settings in the comparison.", lower_bound=2)
flags.DEFINE_integer("compare_seconds", 3, "The length of each of those runs.", lower_bound=1)
flags.DEFINE_integer("scale", 5, "pgbench's scale: about 15 MB of tables a unit.", lower_bound=1)
flags.DEFINE_integer("clients", 8, "pgbench's connections.", lower_bound=1, upper_bound=90)
flags.DEFINE_string("postgres_bin", None, "The folder of PostgreSQL's programs. By default the PATH's, or Debian's.")
flags.DEFINE_integer("seed", 0, "Decides the agent's random draws.")
flags.DEFINE_string(
    "out", None, "Where to write trials.csv and random_trials.csv. By default a fresh temporary folder."
)
FLAGS = flags.FLAGS


def tune(task: DatabaseTuning) -> None:
    """Lets the agent try settings, and learn from each."""
    from acme_ext.agents import DDPG  # TensorFlow is slow to import, so PostgreSQL is looked for first.

    sizes = task.observation_spec().shape[0], task.action_spec().shape[0]
    agent = DDPG(*sizes, batch_size=16, ouprocess=FLAGS.noise == "ou", seed=FLAGS.seed)
    timestep = None
    for trial in range(1, FLAGS.trials + 1):
        if timestep is None or timestep.last():
            timestep = task.reset()
            agent.reset(0.2)
        agent.sample_noise()
        state = timestep.observation
        action = agent.choose_action(state, explore=trial < FLAGS.trials)
        timestep = task.step(action)
        print(f"Trial {trial}: {task.trials[-1]}", file=sys.stderr)
        agent.add_sample(state, action, timestep.reward, timestep.observation, False)
        for _ in range(FLAGS.updates):
            agent.update()


def search(task: DatabaseTuning) -> None:
    """Tries as many uniformly random settings."""
    rng, timestep = np.random.default_rng(FLAGS.seed), None
    for trial in range(1, FLAGS.trials + 1):
        if timestep is None or timestep.last():
            task.reset()
        timestep = task.step(rng.random(len(task.knobs)))
        print(f"Random trial {trial}: {task.trials[-1]}", file=sys.stderr)


def main(argv: Sequence[str]) -> None:
    """Tunes, and then prints the best settings and the comparison."""
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    try:
        with Cluster(FLAGS.postgres_bin, scale=FLAGS.scale, clients=FLAGS.clients) as cluster:
            log = Path(FLAGS.out or tempfile.mkdtemp(prefix="db_tuning-")) / "trials.csv"
            task = DatabaseTuning(cluster, log, seconds=FLAGS.seconds)
            control = DatabaseTuning(cluster, log.with_name("random_trials.csv"), seconds=FLAGS.seconds)
            print(f"Trials go to {log}", file=sys.stderr)
            tune(task)
            best = task.best_settings()
            print(*(f"{name} = {value}" for name, value in best.items()), sep="\n", flush=True)
            search(control)
            rivals = {"default": {}, "random": control.best_settings(), "tuned": best}
            print(compare(cluster, rivals, rounds=FLAGS.pairs, seconds=FLAGS.compare_seconds))
    except Error as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    app.run(main)
