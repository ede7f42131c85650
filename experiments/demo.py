"""Logs an old controller, values three new policies from that log alone, and sets the truth beside the estimates."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence

from absl import app, flags
from tasks import reservoir

import acme_ext
from acme_ext.errors import InputWarning

EPISODES = flags.DEFINE_integer("episodes", 500, "How many episodes to log.")
OUT = flags.DEFINE_string("out", None, "A folder for the results. By default nothing is written.")


def main(argv: Sequence[str]) -> None:
    """Runs the demo."""
    log = acme_ext.load_dataset(reservoir.make_log(EPISODES.value))
    print(f"The old controller of a reservoir logged {log.num_transitions:,} days in {log.num_episodes} episodes.")
    warnings.simplefilter("ignore", InputWarning)  # They are in the report, and are printed under the table.
    report = acme_ext.evaluate(log, reservoir.CANDIDATES, discount=reservoir.DISCOUNT, out=OUT.value, progress=True)

    print(f"{report.question}\n\n{'policy':10}{'value':>8}{'truth':>8}   95% interval, and the decision")
    for name, policy in reservoir.CANDIDATES.items():
        low, high = report[name].interval
        verdict = f"{low:.2f} to {high:.2f}, {report[name].decision}"
        print(f"{name:10}{report[name].value:8.2f}{reservoir.true_value(policy):8.2f}   {verdict}")
    print("\nThe truth comes from the simulator, which the estimators never saw.")
    for name, answer in report.items():
        for caveat in answer.warnings:
            print(f"{name}: {caveat.code}: {caveat.message}")


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    app.run(main)
