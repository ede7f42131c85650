"""Trains DDPG in a run folder that resumes. With no flags, it learns to swing up Gymnasium's pendulum.

python experiments/run_ddpg.py --env=dm_control:cartpole/swingup --steps=100000 --noise=ou --out=runs/ddpg
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import app, flags

import acme_ext

flags.DEFINE_string("env", "gymnasium:Pendulum-v1", "An environment with continuous actions.")
flags.DEFINE_integer("steps", 20_000, "Steps in the environment.")
flags.DEFINE_enum("noise", "gaussian", ["gaussian", "ou", "parameter"], "How to explore.")
flags.DEFINE_float("exploration", 0.1, "The noise, as a share of half the actions' range.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", None, "A folder for the snapshot, curves and checkpoints.")
FLAGS = flags.FLAGS


def main(argv: Sequence[str]) -> None:
    """Trains, and then prints the policy's value."""
    options = {name: getattr(FLAGS, name) for name in ("env", "steps", "noise", "exploration", "seed", "out")}
    print(acme_ext.train("ddpg", progress=True, **options).evaluation)


if __name__ == "__main__":
    app.run(main)
