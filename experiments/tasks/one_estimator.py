"""What the scripts for one estimator share: they value policies on a log, or the target of a benchmark task."""

from __future__ import annotations

import dataclasses
import pathlib
import sys
from typing import Any

from absl import flags

import acme_ext
from acme_ext.errors import Error, InputError
from tasks import reservoir
from tasks.ope_benchmark import catalogue
from tasks.ope_benchmark.problems import Problem

_OF_EVALUATE = ("steps", "warm_start", "seed", "out")
_OF_A_LOG, _OF_A_TASK = ("data", "policy", "time_limit", "discount", "horizon"), ("noise", "benchmark")


def run(kind: Any, given: flags.FlagValues) -> None:
    """Prints the policies, ranked. Each flag that was given and bears the name of a setting of `kind` sets it."""
    options: dict[str, Any] = {name: given[name].value for name in _OF_EVALUATE if name in given}
    names = [field.name for field in dataclasses.fields(kind) if field.name in given and field.name not in options]
    try:
        estimator = kind(**{name: _value(given[name]) for name in names if given[name].present})
        print(acme_ext.evaluate(**_question(given), estimator=estimator, progress=True, **options))
    except Error as error:
        sys.exit(str(error))


def _value(flag: flags.Flag) -> Any:
    if not isinstance(flag.value, list):
        return flag.value
    return [int(width) if width.isdecimal() else width for each in flag.value for width in each.split("x")]


def _question(given: flags.FlagValues) -> dict[str, Any]:
    if ignored := [name for name in (_OF_A_LOG if given.task else _OF_A_TASK) if given[name].present]:
        raise InputError(f"--{ignored[0]} would be ignored {'with' if given.task else 'without'} --task. Leave it out.")
    if given.task is None:
        return {
            "data": acme_ext.load_dataset(given.data or reservoir.make_log(), time_limit=given.time_limit),
            "policies": given.policy or ("logged" if given.data else reservoir.CANDIDATES),
            "discount": given.discount,
            "horizon": given.horizon,
        }
    name, task = catalogue.find(given.task)
    problem = Problem.kept_in(pathlib.Path(given.benchmark, name), task)
    problem.claim()
    problem.train(["near_policy"])
    return {
        "data": problem.log(given.noise, "near_policy", given.seed),
        "policies": {target: problem.policy(target) for target in problem.targets},
        "true_values": {target: problem.truth(given.noise, target)["value"] for target in problem.targets},
        "discount": task.discount,
    }
