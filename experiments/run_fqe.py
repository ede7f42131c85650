"""Values policies by fitted Q evaluation. With no flags, it runs on a log of the reservoir task.

python experiments/run_fqe.py --data=log.csv --policy=my_policies.py:cautious --policy=logged --out=runs/fqe
python experiments/run_fqe.py --task=cartpole --noise=0.2 --last_layer=own --learning_rate=0.003
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import app, flags
from tasks import one_estimator

from acme_ext.ope import FQE

flags.DEFINE_string("data", None, "The log. By default one is simulated.")
flags.DEFINE_multi_string("policy", [], "A policy to evaluate. By default the simulated task's, or `logged`.")
flags.DEFINE_integer("time_limit", None, "The length at which the log's episodes were cut.")
flags.DEFINE_float("discount", 0.99, "What a reward one step later is worth.")
flags.DEFINE_integer("horizon", None, "Counts only this many steps.")
flags.DEFINE_integer("steps", None, "Updates for each fit. By default, until the estimate settles.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", None, "A folder for results, curves, checkpoints and snapshots.")
flags.DEFINE_string("task", None, "In place of a log: a task of the benchmark, whose true value is then shown.")
flags.DEFINE_float("noise", 0.0, "That of the task's environment.")
flags.DEFINE_string("benchmark", "runs/ope_benchmark", "The folder where the task's agent, logs and truths are kept.")

flags.DEFINE_enum("last_layer", None, ["own", "lstd"], "Answers by the method's own objective, or by the shared solve.")
flags.DEFINE_string("network", None, "A JSON or YAML file that describes the hidden layers.")
flags.DEFINE_list("hidden_sizes", None, "Or else the widths of Q's layers, such as 64,32.")
flags.DEFINE_integer("batch_size", 256, "The rows in an update.")
flags.DEFINE_float("learning_rate", 6e-3, "Adam's, at the start of each cycle.")
flags.DEFINE_float("target_update_rate", 0.1, "The share by which the slow copy of Q follows each update.")


def main(argv: Sequence[str]) -> None:
    """Prints the policies, ranked."""
    one_estimator.run(FQE, flags.FLAGS)


if __name__ == "__main__":
    app.run(main)
