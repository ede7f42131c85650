"""Runs our DQN agent in Acme's own loop, and snapshots its policy. With no flags, it learns bsuite's Catch.

python experiments/run_dqn.py --env=gymnasium:CartPole-v1 --steps=100000 --out=runs/dqn
"""

from __future__ import annotations

from collections.abc import Sequence

import acme
from absl import app, flags
from acme.utils import loggers

import acme_ext
from acme_ext.agents import make_agent
from acme_ext.environments import make_environment
from acme_ext.saving import Snapshotter

flags.DEFINE_string("env", "bsuite:catch/0", "An environment with discrete actions.")
flags.DEFINE_integer("steps", 10_000, "Steps in the environment.")
flags.DEFINE_integer("n_step", 10, "Rewards summed before bootstrapping.")
flags.DEFINE_float("priority_exponent", 0.0, "Above 0, replay is prioritised.")
flags.DEFINE_string("replay", "memory", "`memory`, `reverb`, or the HOST:PORT of a Reverb server.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", None, "Where to write the snapshot. By default a fresh temporary folder.")
FLAGS = flags.FLAGS


def main(argv: Sequence[str]) -> None:
    """Trains, and then prints the greedy policy's value."""
    environment = make_environment(FLAGS.env, seed=FLAGS.seed)
    options = {name: getattr(FLAGS, name) for name in ("steps", "n_step", "priority_exponent", "replay", "seed")}
    with make_agent("dqn", acme.make_environment_spec(environment), **options) as agent:
        logger = loggers.TerminalLogger("dqn", print_fn=print, time_delta=5)
        acme.EnvironmentLoop(environment, agent, logger=logger).run(num_steps=FLAGS.steps)
    Snapshotter({"policy": agent.policy}, directory=FLAGS.out).save(force=True)
    print(acme_ext.rollout(FLAGS.env, agent.policy))


if __name__ == "__main__":
    app.run(main)
