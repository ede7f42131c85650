"""Values policies by deep feature instrumental variable regression. With no flags, it runs on the reservoir task.

python experiments/run_dfiv.py --data=log.csv --policy=my_policies.py:cautious --policy=logged --out=runs/dfiv
python experiments/run_dfiv.py --task=cartpole --noise=0.2 --recipe=paper --stage1_reg=1e-5 --stage2_reg=1e-6

The defaults of the settings are in `help(acme_ext.ope.DFIV)`. One that the recipe would ignore is an error.
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import app, flags
from tasks import one_estimator

from acme_ext.ope import DFIV

flags.DEFINE_string("data", None, "The log. By default one is simulated.")
flags.DEFINE_multi_string("policy", [], "A policy to evaluate. By default the simulated task's, or `logged`.")
flags.DEFINE_integer("time_limit", None, "The length at which the log's episodes were cut.")
flags.DEFINE_float("discount", 0.99, "What a reward one step later is worth.")
flags.DEFINE_integer("horizon", None, "Counts only this many steps.")
flags.DEFINE_integer("steps", None, "Updates for each fit. By default, until the estimate settles.")
flags.DEFINE_bool("warm_start", False, "Whether to start from the features that FQE learns.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", None, "A folder for results, curves, checkpoints and snapshots.")
flags.DEFINE_string("task", None, "In place of a log: a task of the benchmark, whose true value is then shown.")
flags.DEFINE_float("noise", 0.0, "That of the task's environment.")
flags.DEFINE_string("benchmark", "runs/ope_benchmark", "The folder where the task's agent, logs and truths are kept.")

flags.DEFINE_enum("last_layer", None, ["own", "lstd"], "Answers by the method's own objective, or by the shared solve.")
flags.DEFINE_string("network", None, "A JSON or YAML file that describes the hidden layers.")
flags.DEFINE_list("hidden_sizes", None, "Or else the widths of Q's layers, such as 64,32.")
flags.DEFINE_list("instrumental_hidden_sizes", None, "The widths of the instruments' layers.")
flags.DEFINE_integer("batch_size", 1024, "The rows in an update.")
flags.DEFINE_enum("recipe", "jackknife", ["jackknife", "paper"], "The method that needs no tuning, or DFIVLearner.")

flags.DEFINE_float("learning_rate", None, "For jackknife: SOAP's, for both networks.")
flags.DEFINE_float("weight_decay", None, "For jackknife: on the matrices of both.")

flags.DEFINE_float("value_learning_rate", None, "For paper: Adam's, for the value features.")
flags.DEFINE_float("instrumental_learning_rate", None, "For paper: Adam's, for the instruments.")
flags.DEFINE_float("value_reg", None, "For paper: the L2 penalty on the value features' variables.")
flags.DEFINE_float("instrumental_reg", None, "For paper: the L2 penalty on the instruments' variables.")
flags.DEFINE_float("stage1_reg", None, "For paper: the ridge penalty of stage 1.")
flags.DEFINE_float("stage2_reg", None, "For paper: the ridge penalty of stage 2.")
flags.DEFINE_integer("instrumental_iter", None, "For paper: the updates of the instruments in a step.")
flags.DEFINE_integer("value_iter", None, "For paper: the updates of the value features in a step.")
flags.DEFINE_float("d_tm1_weight", None, "For paper: the weight of terminal transitions.")
flags.DEFINE_enum("stage1_target", None, ["difference", "next_feature"], "For paper: what stage 1 predicts.")


def main(argv: Sequence[str]) -> None:
    """Prints the policies, ranked."""
    one_estimator.run(DFIV, flags.FLAGS)


if __name__ == "__main__":
    app.run(main)
