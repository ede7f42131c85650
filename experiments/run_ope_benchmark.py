"""Measures each estimator's error against the noise of the environment, as in Chen et al. (2022).

python experiments/run_ope_benchmark.py --tasks=catch,cartpole --estimators=fqe,dfiv --workers=2 --out=runs/ope

It trains a target agent, writes logs at each level of noise, takes the truth from rollouts, and runs the estimators.
It writes results.csv, table.md and errors.png. The same command resumes, and may add tasks, noises or estimators.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import itertools
import json
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from absl import app, flags
from matplotlib.figure import Figure
from tasks import ope_benchmark
from tasks.ope_benchmark import LOGS, TASKS, Benchmark

from acme_ext import files
from acme_ext.ope.estimators import registry
from acme_ext.workflows import cluster

flags.DEFINE_list(
    "tasks", "catch,cartpole,mountain_car", "Also cartpole_swingup, cheetah_run, walker_walk, humanoid_run."
)
flags.DEFINE_list("noises", "0,0.2,0.4", "Chances of a uniform action, or spreads of Gaussian noise on the action.")
flags.DEFINE_list("logs", "near_policy", "Also pure_offline: the history of another training run.")
flags.DEFINE_list("estimators", None, "Names, or file.py:Name for one of your own. By default, all of ours.")
flags.DEFINE_integer("train_steps", None, "For the agents. By default this depends on the task.")
flags.DEFINE_integer("episodes", None, "In a log. By default this depends on the task.")
flags.DEFINE_integer("truth_episodes", None, "The rollouts for a true value. By default this depends on the task.")
flags.DEFINE_integer("workers", 1, "Runs this many jobs at once, on Ray.")
flags.DEFINE_string("ray_address", None, "A cluster whose nodes share `out` and this repository.")
flags.DEFINE_integer("seed", 0, "Decides every random draw.")
flags.DEFINE_string("out", "runs/ope_benchmark", "The folder for everything.")
FLAGS = flags.FLAGS


def main(argv: Sequence[str]) -> None:
    """Prints the table."""
    out, noises, names = (
        pathlib.Path(FLAGS.out).resolve(),
        list(map(float, FLAGS.noises)),
        FLAGS.estimators or registry.names(),
    )
    for flag, given, known in (
        ("tasks", FLAGS.tasks, TASKS),
        ("logs", FLAGS.logs, LOGS),
        ("estimators", [name for name in names if ":" not in name], ["auto", *registry.names()]),
    ):
        if unknown := set(given) - set(known):
            raise app.UsageError(f"--{flag} has {unknown.pop()}. Choose from {', '.join(known)}.")
    for name in names:
        if ":" in name:
            registry.find(name)  # So that a fault in it shows before any training.
    _check_settings(out)
    sizes = {
        name: size
        for name, size in {
            "steps": FLAGS.train_steps,
            "episodes": FLAGS.episodes,
            "truth_episodes": FLAGS.truth_episodes,
        }.items()
        if size
    }
    tasks = [Benchmark(dataclasses.replace(TASKS[name], **sizes), out / name, FLAGS.seed) for name in FLAGS.tasks]
    with contextlib.ExitStack() as stack:
        run = _runner(stack)
        run([functools.partial(task.train, FLAGS.logs) for task in tasks])
        run(
            [
                functools.partial(task.simulate, x, FLAGS.logs * (x in noises))
                for task in tasks
                for x in sorted({0, *noises})
            ]
        )
        jobs = [functools.partial(task.estimate, x, log, names) for task in tasks for x in noises for log in FLAGS.logs]
        results = pd.DataFrame(itertools.chain(*run(jobs)))
    files.write_text(out / "results.csv", results.to_csv(index=False))
    results = results.reindex(columns=[*results.columns, *{"error", "covers"} - set(results.columns)])
    files.write_text(out / "table.md", table := _table(results))
    files.write_bytes(out / "errors.png", _plot(results))
    print(table)


def _check_settings(out: pathlib.Path) -> None:
    """What is kept in the folder is reused, so it must have been made in the same way."""
    settings = {name: getattr(FLAGS, name) for name in ("train_steps", "episodes", "truth_episodes", "seed")}
    if (path := out / "settings.json").exists() and (kept := json.loads(path.read_text())) != settings:
        raise app.UsageError(f"{out} holds a benchmark with {kept}. Give those, or another --out.")
    files.write_json(path, settings)


def _runner(stack: contextlib.ExitStack) -> Callable[[Sequence[Callable[[], Any]]], list[Any]]:
    """Returns a function that runs jobs, here or on Ray."""
    if FLAGS.workers == 1 and FLAGS.ray_address is None:
        return lambda jobs: [job() for job in jobs]
    ray = stack.enter_context(cluster.connect(FLAGS.ray_address, FLAGS.workers))
    ray.cloudpickle.register_pickle_by_value(ope_benchmark)
    remote = ray.remote(lambda job: job())
    return lambda jobs: ray.get([remote.remote(job) for job in jobs])


def _table(results: pd.DataFrame) -> str:
    """Returns Markdown. A star marks an interval that missed the truth, and a dash an estimator that does not suit."""
    lines = []
    for log, rows in results.groupby("log", sort=False):
        columns = list(rows[["task", "noise"]].drop_duplicates().itertuples(index=False))
        lines += [
            f"| {log} | " + " | ".join(f"{task} {noise:g}" for task, noise in columns) + " |",
            "|---" * (1 + len(columns)) + "|",
        ]
        for name, own in rows.groupby("estimator", sort=False):
            cells = (
                "-" if pd.isna(row.error) else f"{row.error:.1%}" + "\\*" * (not row.covers) for row in own.itertuples()
            )
            lines.append(f"| `{name}` | {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


def _plot(results: pd.DataFrame) -> bytes:
    """Returns a PNG with a panel for each task and log."""
    panels = results.sort_values("log", kind="stable").groupby(["log", "task"], sort=False)
    shape = results.log.nunique(), results.task.nunique()
    figure = Figure((2 + 4 * shape[1], 4 * shape[0]), layout="constrained")
    for axes, ((log, task), rows) in zip(figure.subplots(*shape, squeeze=False).flat, panels, strict=False):
        for number, (name, own) in enumerate(rows.groupby("estimator", sort=False)):
            axes.semilogy(own.noise, own.error, "o-" if number < 10 else "s--", color=f"C{number % 10}", label=name)
        axes.set(title=f"{task}, {log}", xlabel="Noise", ylabel="Error")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()


if __name__ == "__main__":
    app.run(main)
