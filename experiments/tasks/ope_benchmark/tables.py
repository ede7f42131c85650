"""The results as Markdown, as LaTeX and as a plot."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tasks.ope_benchmark import scores
from tasks.ope_benchmark.cells import CONTROL

LEGEND = (
    "Errors and regret are percentages of what the agent gains over uniform actions. In brackets is a 95% bootstrap "
    "interval over the seeds. Bold beats the control, by a paired t test at 5%. A dash marks what does not apply. "
    "A mean over only some of the cells says so, and cannot be compared with the others."
)


class Cell(NamedTuple):
    """What a table shows in one place."""

    text: str
    is_bold: bool = False


class Table(NamedTuple):
    """A header, and a row of cells after each estimator's name."""

    header: Sequence[str]
    rows: dict[str, list[Cell]]


def make(cells: pd.DataFrame) -> list[Table]:
    """Returns a summary, and then the errors by noise for each task and kind of log."""
    seeds = scores.by_seed(cells)
    names = sorted(set(cells.estimator), key=lambda name: (name == CONTROL, name))

    def error(name: str, part: pd.DataFrame) -> Cell:
        own = part[part.estimator == name]
        rows = seeds.merge(own[["estimator", *scores.COLUMN]].drop_duplicates())
        text = _shown(scores.bootstrap(rows, "error"), 100, 1)
        answered, possible = own.value.count(), len(part.drop_duplicates([*scores.COLUMN, "seed", "target"]))
        notes = [f"{answered} of {possible} cells"] if 0 < answered < possible else []
        notes += [f"{own.failure.count()} failed"] if own.failure.count() else []
        return Cell(", ".join([text] * bool(answered) + notes) or text, scores.beats_the_control(rows))

    def summary(name: str) -> list[Cell]:
        rows = seeds[seeds.estimator == name]
        ranks, regret = (scores.bootstrap(rows, score) for score in ("rank_correlation", "regret"))
        held = cells.covers[cells.estimator == name].dropna()
        others = [_shown(ranks, 1, 2), _shown(regret, 100, 1), f"{int(held.sum())} of {len(held)}"]
        return [error(name, cells), *map(Cell, others)]

    tables = [Table(["All", "Error", "Rank correlation", "Regret", "Intervals held"], {x: summary(x) for x in names})]
    for (log, task), part in cells.groupby(["log", "task"]):
        columns = dict(list(part.groupby("noise")))
        header = [f"{task}, {log}", *(f"Noise {noise:g}" for noise in columns)]
        tables.append(Table(header, {name: [error(name, each) for each in columns.values()] for name in names}))
    return tables


def markdown(tables: Sequence[Table]) -> str:
    """Returns them one after another."""
    lines = [LEGEND, ""]
    for header, rows in tables:
        lines += [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
        for name, cells in rows.items():
            texts = (f"**{cell.text}**" if cell.is_bold else cell.text for cell in cells)
            lines.append(f"| `{name}`{' (control)' * (name == CONTROL)} | {' | '.join(texts)} |")
        lines.append("")
    return "\n".join(lines)


def latex(tables: Sequence[Table]) -> str:
    """Returns a `tabular` for each, which needs the package booktabs. Names are words, so only `_` needs escaping."""
    lines = [f"% {LEGEND}"]
    for header, rows in tables:
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
        ]
        for name, cells in rows.items():
            texts = (rf"\textbf{{{cell.text}}}" if cell.is_bold else cell.text for cell in cells)
            lines.append(rf"\texttt{{{name}}}{' (control)' * (name == CONTROL)} & {' & '.join(texts)} \\")
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).replace("_", r"\_")


def plot(cells: pd.DataFrame) -> bytes:
    """Returns a PNG with a panel for each task and log, of each estimator's error against the noise."""
    seeds = scores.by_seed(cells)
    shape = cells.log.nunique(), cells.task.nunique()
    names = sorted(set(seeds.estimator))
    figure, handles = Figure((2 + 4 * shape[1], 4 * shape[0]), layout="constrained"), {}
    panels = zip(figure.subplots(*shape, squeeze=False).flat, seeds.groupby(["log", "task"]), strict=False)
    for axes, ((log, task), rows) in panels:
        for name, own in rows.groupby("estimator"):
            found = {noise: scores.bootstrap(each, "error") for noise, each in own.groupby("noise")}
            mean, low, high = 100 * np.transpose(list(found.values()))
            number = names.index(name)
            places = np.array(list(found)) + 0.003 * (number - len(names) / 2)  # So that no bar hides another.
            line = "kx--" if name == CONTROL else f"C{number % 10}{'o-' if number < 10 else 's:'}"
            handles[name] = axes.errorbar(places, mean, abs(np.array([low, high]) - mean), fmt=line, linewidth=1)
        axes.set(title=f"{task}, {log}", xlabel="Noise", ylabel="Error, %", yscale="log", xticks=rows.noise.unique())
    figure.legend(list(handles.values()), list(handles), loc="outside right upper")
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()


def _shown(score: scores.Score, unit: float, places: int) -> str:
    if math.isnan(score.mean):
        return "-"
    mean, low, high = (f"{unit * each:z.{places}f}" for each in score)
    return mean if math.isnan(score.low) else f"{mean} ({low} to {high})"
