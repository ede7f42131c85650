"""Measures each estimator's error against the noise of the environment, as in Chen et al. (2022).

python experiments/run_ope_benchmark.py --tasks=catch,cartpole --estimators=fqe,dfiv --seeds=3 --workers=2

It trains an agent, writes logs at each level of noise, takes the truth from rollouts, tunes each estimator by held-out
loss, and runs it. It writes results.csv, table.md, table.tex and errors.png. Another command on the same folder
resumes, and adds its tasks, noises, seeds, targets and estimators to those tables.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import pathlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import app, flags
from tasks import ope_benchmark
from tasks.ope_benchmark import catalogue, cells, tables
from tasks.ope_benchmark.cells import CONTROL, Column, Entry
from tasks.ope_benchmark.problems import LOGS, Problem

from acme_ext import ope
from acme_ext._utils import files
from acme_ext.errors import Error, InputError
from acme_ext.workflows.runtime import cluster

flags.DEFINE_list(
    "tasks",
    "catch,cartpole,mountain_car",
    "Also cartpole_swingup, cheetah_run, walker_walk, humanoid_run, or file.py:name for one of your own.",
)
flags.DEFINE_list("noises", "0,0.2,0.4", "Chances of a uniform action, or spreads of Gaussian noise on the action.")
flags.DEFINE_list("logs", "near_policy", "Also pure_offline: the history of another training run.")
flags.DEFINE_list("estimators", None, "Each as `--estimator` takes it. By default, all of ours. The control is added.")
flags.DEFINE_list("target_noises", None, "Each makes a target of the agent. Ranks and regret need two or more.")
flags.DEFINE_integer("seeds", 1, "How many logs and fits each column has. Intervals need two or more.", lower_bound=1)
flags.DEFINE_bool("tune", True, "Whether to choose each estimator's settings from its grid, by held-out loss.")
flags.DEFINE_string("grids", None, "A JSON file with a grid for any estimator, by its name, in place of its own.")
flags.DEFINE_float("tuning_noise", None, "Tunes once for each task, at this noise. By default each noise has its own.")
flags.DEFINE_integer("train_steps", None, "For the agents. By default this depends on the task.")
flags.DEFINE_integer("episodes", None, "In a log. By default this depends on the task.")
flags.DEFINE_integer("truth_episodes", None, "The rollouts for a true value. By default this depends on the task.")
flags.DEFINE_integer("workers", 1, "Runs this many jobs at once, on Ray.")
flags.DEFINE_string("ray_address", None, "A cluster whose nodes share `out` and this repository.")
flags.DEFINE_integer("seed", 0, "Decides every random draw. It is also the first of the seeds.", lower_bound=0)
flags.DEFINE_string("out", "runs/ope_benchmark", "The folder for everything.")
FLAGS = flags.FLAGS

_PAPERS_DFIV = "dfiv:recipe=paper:name=dfiv_paper"


def main(argv: Sequence[str]) -> None:
    """Prints the tables."""
    out, noises = pathlib.Path(FLAGS.out).resolve(), _numbers("noises")
    if unknown := set(FLAGS.logs) - set(LOGS):
        raise InputError(f"--logs has {unknown.pop()}. Choose from {', '.join(LOGS)}.")
    entries, problems = _entries(), [_problem(spec, out) for spec in FLAGS.tasks]
    for problem in problems:
        problem.claim()
    columns = [
        Column(problem, noise, kind, noise if FLAGS.tuning_noise is None else FLAGS.tuning_noise)
        for problem, noise, kind in itertools.product(problems, noises, FLAGS.logs)
    ]
    tuned = {(each.problem.folder, each.kind, each.tuning_noise): each for each in columns}
    seeds = range(FLAGS.seed, FLAGS.seed + FLAGS.seeds)
    with contextlib.ExitStack() as stack:
        run, job = _runner(stack), functools.partial
        run(job(problem.train, FLAGS.logs) for problem in problems)
        run(job(problem.scale) for problem in problems)
        run(job(each.truth, noise, target) for each in problems for noise in noises for target in each.targets)
        run(job(column.tune, entries) for column in tuned.values())
        run(job(column.estimate, seed, entries) for seed in seeds for column in columns)
    results = cells.read(out, entries)
    made = tables.make(results)
    files.write_text(out / "results.csv", results.to_csv(index=False))
    files.write_text(out / "table.md", tables.markdown(made))
    files.write_text(out / "table.tex", tables.latex(made))
    files.write_bytes(out / "errors.png", tables.plot(results))
    print(tables.markdown(made))


def _entries() -> list[Entry]:
    specs = dict.fromkeys([CONTROL, *(FLAGS.estimators or [*ope.names(), _PAPERS_DFIV])])
    grids = _grids() if FLAGS.tune else None
    entries = [Entry.of(spec, grids, FLAGS.tuning_noise) for spec in specs]
    names = [entry.name for entry in entries]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two estimators have the name {twice[0]}. Give one another, as in {_PAPERS_DFIV}.")
    if unknown := set(grids or ()) - set(names):
        raise InputError(f"{FLAGS.grids} has a grid for {unknown.pop()}, but the estimators are {', '.join(names)}.")
    return entries


def _grids() -> dict[str, Any]:
    try:
        return {} if FLAGS.grids is None else dict(json.loads(pathlib.Path(FLAGS.grids).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        example = '{"fqe": {"learning_rate": [0.001, 0.01]}}'
        raise InputError(f"--grids cannot be read: {error}. Give a JSON file such as {example}.") from error


def _problem(spec: str, out: pathlib.Path) -> Problem:
    name, task = catalogue.find(spec)
    changes: dict[str, Any] = {
        "steps": FLAGS.train_steps,
        "episodes": FLAGS.episodes,
        "truth_episodes": FLAGS.truth_episodes,
        "target_noises": _numbers("target_noises"),
    }
    return Problem(dataclasses.replace(task, **{key: x for key, x in changes.items() if x}), out / name, FLAGS.seed)


def _numbers(flag: str) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(map(float, FLAGS[flag].value or ())))
    except ValueError as error:
        raise InputError(f"--{flag} is {FLAGS[flag].value}. Give numbers, between commas.") from error


def _runner(stack: contextlib.ExitStack) -> Callable[[Iterable[Callable[[], Any]]], list[Any]]:
    """Returns a function that runs jobs, here or on Ray."""
    if FLAGS.workers == 1 and FLAGS.ray_address is None:
        return lambda jobs: [job() for job in jobs]
    ray = stack.enter_context(cluster.connect(FLAGS.ray_address, FLAGS.workers))
    ray.cloudpickle.register_pickle_by_value(ope_benchmark)
    remote = ray.remote(lambda job: job())
    return lambda jobs: ray.get([remote.remote(job) for job in jobs])


if __name__ == "__main__":
    try:
        app.run(main)
    except Error as error:
        sys.exit(str(error))
