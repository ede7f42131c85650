"""Values policies by deep feature instrumental variable regression. With no flags, it runs on the reservoir task.

python experiments/run_dfiv.py --data=log.csv --policy=my_policies.py:cautious --policy=logged --out=runs/dfiv
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import app, flags
from tasks import reservoir

import acme_ext

flags.DEFINE_string("data", None, "The log. By default one is simulated.")
flags.DEFINE_multi_string("policy", [], "A policy to evaluate. By default the simulated task's, or `logged`.")
flags.DEFINE_integer("time_limit", None, "The length at which the log's episodes were cut.")
flags.DEFINE_float("discount", 0.99, "What a reward one step later is worth.")
flags.DEFINE_integer("horizon", None, "Counts only this many steps.")
flags.DEFINE_integer("steps", None, "Updates for each fit. By default, until the estimate settles.")
flags.DEFINE_bool("warm_start", False, "Whether to start from the features that FQE learns.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", None, "A folder for results, curves, checkpoints and snapshots.")
FLAGS = flags.FLAGS


def main(argv: Sequence[str]) -> None:
    """Prints the policies, ranked."""
    log = acme_ext.load_dataset(FLAGS.data or reservoir.make_log(), time_limit=FLAGS.time_limit)
    policies = FLAGS.policy or ("logged" if FLAGS.data else reservoir.CANDIDATES)
    options = {name: getattr(FLAGS, name) for name in ("discount", "horizon", "steps", "warm_start", "seed", "out")}
    print(acme_ext.evaluate(log, policies, estimator="dfiv", progress=True, **options))


if __name__ == "__main__":
    app.run(main)
