"""Loads a snapshot and runs it in an environment. With no flags, it first writes one of a linear CartPole controller.

python experiments/evaluate_snapshot.py --snapshot=runs/dqn --env=gymnasium:CartPole-v1 --episodes=100
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

import sonnet as snt
import tensorflow as tf
from absl import app, flags

import acme_ext
from acme_ext.networks import create_variables
from acme_ext.saving import Snapshotter

flags.DEFINE_string("snapshot", None, "A snapshot or a run folder. By default, one of a linear CartPole controller.")
flags.DEFINE_string("env", "gymnasium:CartPole-v1", "The environment.")
flags.DEFINE_integer("episodes", 20, "How many episodes to play.")
flags.DEFINE_float("discount", 0.99, "What a reward one step later is worth.")
flags.DEFINE_integer("horizon", None, "Stops each episode after this many steps.")
flags.DEFINE_float("exploration", 0.0, "Noise to add to the policy.")
flags.DEFINE_enum("policy_output", None, ["logits", "q_values"], "What the snapshot returns, if it returns scores.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("save", None, "Writes the episodes as a log.")
FLAGS = flags.FLAGS


def write_example(folder: str) -> str:
    """Writes a snapshot that pushes the cart to where the pole is falling, and returns its path."""
    lean = snt.Linear(1, with_bias=False, w_init=lambda shape, dtype: tf.constant([[0.1], [0.5], [10.0], [2.0]]))
    network = snt.Sequential([lean, lambda score: tf.cast(score[:, 0] > 0, tf.int32)])
    create_variables(network, [tf.TensorSpec([4])])
    Snapshotter({"linear_controller": network}, directory=folder).save(force=True)
    return f"{folder}/snapshots/linear_controller"


def main(argv: Sequence[str]) -> None:
    """Prints the snapshot's value."""
    with tempfile.TemporaryDirectory() as folder:
        policy = acme_ext.load_policy(FLAGS.snapshot or write_example(folder), policy_output=FLAGS.policy_output)
    options = {
        name: getattr(FLAGS, name) for name in ("episodes", "discount", "horizon", "exploration", "seed", "save")
    }
    print(acme_ext.rollout(FLAGS.env, policy, progress=True, **options))


if __name__ == "__main__":
    app.run(main)
