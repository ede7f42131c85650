"""The trials' values, gathered by setting, and their forms as `summary.csv` and as text."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from acme_ext._utils import files
from acme_ext.ope.diagnostics.caveat import GRAVE
from acme_ext.workflows.evaluate.report import decimals, table
from acme_ext.workflows.sweep import folder, ranking
from acme_ext.workflows.sweep.folder import Outcome
from acme_ext.workflows.sweep.grid import Plan, Trial, spell
from acme_ext.workflows.sweep.ranking import Answer, Mean

_T = TypeVar("_T")
Labels = tuple[tuple[str, str], ...]  # Names in the grid, each with a value as text.

# The options that change what is asked. All others but the seed change only how it is answered.
_OF_THE_WORLD = (
    "data",
    "columns",
    "time_limit",
    "action_type",
    "num_actions",
    "env",
    "action_noise",
    "held_out",
    "eval_env",
)
_OF_THE_VALUE = ("discount", "horizon", "policy", "policy_output", "policy_input")


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """One trial and one policy. `answer` is the policy's entry in the results, and is empty if there is none."""

    trial: Trial
    outcome: Outcome
    policy: str | None
    answer: Mapping[str, Any]

    @property
    def warnings(self) -> list[str]:
        return [warning["code"] for warning in self.answer.get("warnings", ())]

    @property
    def notes(self) -> list[str]:
        """The trial's warnings that have no code, such as those about reading the log."""
        coded = [w["message"] for each in (self.outcome.results or {}).get("policies", ()) for w in each["warnings"]]
        return [message for message in self.outcome.warnings if not message.endswith(tuple(coded))]


@dataclasses.dataclass(eq=False)
class Setting:
    """The trials that differ only in their seed.

    Attributes:
      question: Its values of the options that change what is asked.
      method: Those of the other options.
      rows: Its trials and policies.
      means: By policy, the mean over the seeds that finished.
      iqm: For `train`, their interquartile mean.
      normalized_iqm: Likewise on D4RL's scale, where that is known.
      doubt: For `evaluate`, a stand-in for its root mean square error.
      unsound: The share of its answers that failed, or whose evidence a warning voids.
      lacks_bellman_errors: Whether it was ranked without them, because one of its own or its rivals' is unknown.
      rank: Its place among the settings that ask the same question, or None if it has no value.
    """

    question: Labels
    method: Labels
    rows: list[Row]
    means: dict[str | None, Mean]
    iqm: Mean | None = None
    normalized_iqm: Mean | None = None
    doubt: float | None = None
    unsound: float = 0.0
    lacks_bellman_errors: bool = False
    rank: int | None = None


class Summary:
    """What a sweep found. Printing it gives a ranked table.

    Attributes:
      plan: The sweep's plan.
      outcomes: How each trial ended, by name. One that is missing has yet to.
      measure: The key of the results that is averaged: `mean_return` if training plays its policy, or else `value`.
      rows: Each trial and policy, in the grid's order.
      questions: The settings that ask each question, best first.
    """

    def __init__(self, plan: Plan, outcomes: Mapping[str, Outcome]) -> None:
        self.plan = plan
        self.outcomes = outcomes
        self.measure = "mean_return" if {"env", "eval_env"} & {*plan.options, *plan.grid} else "value"
        self.rows = [row for trial in plan.trials() for row in self._rows(trial)]
        settings = [self._setting(rows) for rows in _group(self.rows, self._labels).values()]
        rivals = _group(settings, lambda setting: setting.question)
        self.questions = {question: self._ranked(each) for question, each in rivals.items()}

    @property
    def notes(self) -> list[str]:
        """The distinct warnings that have no code."""
        return list(dict.fromkeys(note for row in self.rows for note in row.notes))

    @property
    def settings(self) -> list[Setting]:
        """All of them, by question and then by rank."""
        return [setting for rivals in self.questions.values() for setting in rivals]

    def write_csv(self, path: Path) -> None:
        """Writes one line for each trial and policy."""
        from acme_ext.workflows.runtime.metrics import MetricsLogger  # It loads Acme.

        setting_of = {row: setting for setting in self.settings for row in setting.rows}
        with files.atomic_file(path) as partial:
            logger = MetricsLogger(partial)
            for row in self.rows:
                logger.write(self._cells(row, setting_of[row]))

    def __str__(self) -> str:
        if not (values := [mean.value for setting in self.settings for mean in setting.means.values()]):
            return "No trial has a value."
        show = f"{{:.{decimals(values)}f}}".format
        lines = []
        for setting in self.settings:
            for policy, mean in setting.means.items() or [(None, None)]:
                line = dict(setting.question) | {"rank": str(setting.rank or "-")} | dict(setting.method)
                line.setdefault("policy", policy or "")
                codes = [code for row in setting.rows if row.policy == policy for code in row.warnings]
                codes += ["failed" for row in setting.rows if row.outcome.error is not None]
                line[self.measure.replace("_", " ")] = show(mean.value) if mean else "-"
                line["95% interval"] = " to ".join(map(show, mean.interval)) if mean and mean.interval else ""
                line["IQM (bootstrap)"] = _with_interval(setting.iqm, show)
                line["normalised IQM"] = _with_interval(setting.normalized_iqm, "{:.1f}".format)
                line["seeds"] = str(mean.seeds if mean else 0)
                line["doubt"] = "" if setting.doubt is None else show(setting.doubt)
                lines.append(line | {"warnings": " ".join(dict.fromkeys(codes))})
        columns = [name for name in lines[0] if any(line[name] for line in lines)]
        left = [index for index, name in enumerate(columns) if name in (*self.plan.grid, "policy", "warnings")]
        cells = table([columns, *([line[name] for name in columns] for line in lines)], left)
        if self.plan.command == "evaluate":
            rule = "Ranked by doubt, a stand-in for the error of the estimates. It sees only what the log shows."
        else:
            rule = "The best was picked by these same numbers, so its own is optimistic. Measure it on new episodes."
        if any(setting.lacks_bellman_errors for setting in self.settings):
            rule += (
                "\nSome trials come from a release that measured no Bellman error, so a sharp and wrong setting may "
                "lead. Delete their folders to run them anew."
            )
        if any(setting.unsound for setting in self.settings):
            rule += (
                "\nSettings with failed trials, or with warnings that void their evidence, come after those with fewer."
            )
        heading = "Means over seeds. These intervals show only how seeds differ. Each trial has its own."
        return f"{heading}\n\n{cells}\n\n{rule}"

    def _rows(self, trial: Trial) -> Iterator[Row]:
        outcome = self.outcomes.get(trial.name, Outcome(options=trial.options))
        results = outcome.results or {}
        if self.plan.command == "evaluate" and results:
            yield from (Row(trial, outcome, answer["name"], answer) for answer in results["policies"])
        else:  # On a log, `train` reports the new policy first.
            yield Row(trial, outcome, None, results.get("policies", [results])[0])

    def _labels(self, row: Row) -> tuple[Labels, Labels]:
        asking = _OF_THE_WORLD + (_OF_THE_VALUE if self.measure == "value" else ())
        labels = [(name, spell(value)) for name, value in row.trial.point.items() if name != "seed"]
        return tuple(x for x in labels if x[0] in asking), tuple(x for x in labels if x[0] not in asking)

    def _setting(self, rows: list[Row]) -> Setting:
        by_policy = _group(self._valued(rows), lambda row: row.policy)
        means = {policy: Mean.of([row.answer[self.measure] for row in each]) for policy, each in by_policy.items()}
        setting = Setting(*self._labels(rows[0]), rows, means)
        if self.plan.command == "train" and (valued := self._valued(rows)):
            setting.iqm = Mean.interquartile([row.answer[self.measure] for row in valued])
            scores = [row.answer.get("normalized_score") for row in valued]
            setting.normalized_iqm = None if None in scores else Mean.interquartile(scores)  # type: ignore[arg-type]
        return setting

    def _valued(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if row.answer.get(self.measure) is not None]

    def _ranked(self, rivals: list[Setting]) -> list[Setting]:
        """Orders first by the share of answers that failed or whose evidence is void, and then by merit."""
        valued = {setting: rows for setting in rivals if (rows := self._valued(setting.rows))}
        is_evaluation = self.plan.command == "evaluate"
        are_measured = is_evaluation and all("bellman_error" in row.answer for rows in valued.values() for row in rows)
        for setting in rivals:
            setting.unsound = sum(_is_unsound(row, are_measured) for row in setting.rows) / len(setting.rows)
        keys = {}
        for setting, rows in valued.items():
            if is_evaluation:
                setting.lacks_bellman_errors = not are_measured
                setting.doubt = ranking.doubt([_answer(row, are_measured) for row in rows])
                keys[setting] = (setting.unsound, setting.doubt)
            else:
                keys[setting] = (setting.unsound, -setting.means[None].value)
        for setting, rank in ranking.ranks(keys).items():
            setting.rank = rank
        return sorted(rivals, key=lambda setting: setting.rank or math.inf)

    def _cells(self, row: Row, setting: Setting) -> dict[str, Any]:
        """No column bears the name of an option but `policy`, which the grid fills if it has that name."""
        cells = {name: _cell(value) for name, value in row.trial.point.items()}
        if self.plan.command == "evaluate":
            cells.setdefault("policy", row.policy)
        low, high = row.answer.get("interval") or (None, None)
        cells |= {"value": row.answer.get("value"), "value_low": low, "value_high": high}
        if self.measure == "mean_return":
            cells["mean_return"] = row.answer.get("mean_return")
        mean = setting.means.get(row.policy)
        low, high = (mean and mean.interval) or (None, None)
        cells["mean_of"] = self.measure
        cells |= {"mean": mean and mean.value, "mean_low": low, "mean_high": high, "seeds": mean and mean.seeds}
        for name, iqm in (("iqm", setting.iqm), ("normalized_iqm", setting.normalized_iqm)):
            if iqm is not None:
                low, high = iqm.interval or (None, None)
                cells |= {name: iqm.value, f"{name}_low": low, f"{name}_high": high}
        cells |= {"rank": setting.rank} | ({"doubt": setting.doubt} if self.plan.command == "evaluate" else {})
        ending = "finished" if row.outcome.error is None else "failed"
        return cells | {
            "status": ending if row.trial.name in self.outcomes else "unfinished",
            "warnings": "; ".join([*row.warnings, *row.notes]),
            "error": row.outcome.error,
            "folder": f"{folder.TRIALS}/{row.trial.name}",
        }


def _with_interval(mean: Mean | None, show: Callable[[float], str]) -> str:
    if mean is None or mean.interval is None:
        return "" if mean is None else show(mean.value)
    return f"{show(mean.value)} ({' to '.join(map(show, mean.interval))})"


def _answer(row: Row, are_measured: bool) -> Answer:
    """Where any rival's Bellman error is unknown, all are judged by the sum of their residuals for the logger."""
    width = _gap(*row.answer["interval"])
    if are_measured:
        return Answer(width, row.answer["bellman_error"] or 0.0)
    check = (row.outcome.results or {})["self_check"]
    return Answer(width, _gap(check["observed"], check["estimated"]))


def _gap(one: float | None, other: float | None) -> float:
    """JSON has null for a number that is not finite."""
    return math.inf if one is None or other is None else abs(one - other)


def _is_unsound(row: Row, are_measured: bool) -> bool:
    """Coverage does not count against an answer that has a Bellman error.

    Such answers share the log and the policy, so their coverage is the same. Each judges it by its own ω, though, and a
    Q that is too simple to notice a gap would be rewarded for its silence.
    """
    grave = GRAVE & {*row.warnings}
    if are_measured and row.answer.get("bellman_error") is not None:
        grave -= {"poor_coverage"}
    return not row.answer or bool(grave)


def _cell(value: Any) -> Any:
    """Keeps a number a number, even as the only item of a list."""
    single = value[0] if isinstance(value, list) and len(value) == 1 else value
    return single if type(single) in (int, float) else spell(value)


def _group(items: Iterable[_T], key: Callable[[_T], Hashable]) -> dict[Any, list[_T]]:
    groups: dict[Any, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
