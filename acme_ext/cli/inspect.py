"""`acme-ext inspect`."""

from __future__ import annotations

import argparse
import glob
import itertools
from pathlib import Path
from typing import Any

from acme_ext.cli import shared
from acme_ext.data import Summary, summarize
from acme_ext.data.load import open_log
from acme_ext.data.notes import Problem, count
from acme_ext.data.summary import Spread
from acme_ext.errors import InputError

_MOST_LISTED = 12
_MOST_LISTED_CATEGORIES = 256


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    shared.add_log_flags(parser)
    parser.add_argument(
        "--save",
        metavar="LOG",
        help="Write the log as it was read: Parquet that needs no flags to read back, or CSV if the name ends in .csv.",
    )
    shared.add_json_flag(parser)


def run(*, data: str, save: str | None, as_json: bool, **reading: Any) -> str:
    """Returns a summary of the log, and saves it if asked."""
    if save is not None:
        _check_apart(data, save)
    log = open_log(data, **reading)
    if save is not None:
        log.save(save)
    summary = summarize(log)
    if as_json:
        return shared.format_json(summary.to_json())
    return _format(summary) + ("" if save is None else f"\n\nSaved as {save}")


def _check_apart(data: str, save: str) -> None:
    """Refuses to replace the log, which would lose its unused columns, or to add a second copy to its shards."""
    source, target = Path(data).expanduser().absolute(), Path(save).expanduser().absolute()
    matches = [source] if source.exists() else [Path(match) for match in glob.glob(str(source), recursive=True)]
    inside = any(target.resolve().is_relative_to(match.resolve()) for match in matches)
    if inside or (not source.exists() and target.match(str(source))):
        raise InputError(f"--save={save} would replace or become part of the log {data}. Save it somewhere else.")


def _format(summary: Summary) -> str:
    contents = [
        ("episodes", f"{summary.episodes:,} ({summary.terminated:,} terminated, {summary.truncated:,} truncated)"),
        (
            "transitions",
            f"{summary.transitions:,}" + f", and {count(summary.cut_steps, 'cut step')}" * bool(summary.cut_steps),
        ),
        ("episode length", _spread(summary.episode_lengths)),
        ("return", f"{_spread(summary.returns)} (undiscounted)"),
        ("reward", _spread(summary.rewards)),
    ]
    for x in summary.observations:
        labels = f": {_labels(x.labels)}" if x.labels else ""
        contents.append((x.name, f"{x.dtype}{x.shape}, {x.min:.6g} to {x.max:.6g}{labels}"))
    actions = [f"{label} ({share:.1%})" for label, share in (summary.action_frequencies or {}).items()]
    actions += [f"{spread.min:.6g} to {spread.max:.6g}" for spread in summary.action_ranges or []]
    contents.append(("action", f"{summary.action_type}: {_listing(actions)}"))
    if summary.action_probs is not None:
        contents.append(("action_prob", _spread(summary.action_probs)))
    if summary.sample_weights is not None:
        contents.append(("sample_weight", _spread(summary.sample_weights)))
    if summary.clusters is not None:
        contents.append(("clusters", f"{summary.clusters:,}"))

    columns = [(role, _listing(names)) for role, names in summary.columns.items() if names]
    if summary.ignored_columns:
        columns.append(("not used", _listing(summary.ignored_columns)))

    width = max(len(label) for label, _ in contents + columns)
    sections = {
        "Contents": [f"{label:{width}}  {text}" for label, text in contents],
        "Columns": [f"{label:{width}}  {text}" for label, text in columns],
        "Notes": [note for note in summary.notes if all(note != problem.message for problem in summary.problems)],
        "Problems": [_problem(problem) for problem in summary.problems],
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def _labels(labels: list[str]) -> str:
    """Names every column, but of a great many categories only the first."""
    features = [list(own) for _, own in itertools.groupby(labels, lambda label: label.partition("=")[0])]
    return ", ".join(_listing(own) if len(own) > _MOST_LISTED_CATEGORIES else ", ".join(own) for own in features)


def _problem(problem: Problem) -> str:
    more = f" and {problem.count - len(problem.rows):,} more" if problem.count > len(problem.rows) else ""
    return f"{problem.kind}: {', '.join(problem.rows)}{more}\n    {problem.message}"


def _spread(spread: Spread) -> str:
    return f"mean {spread.mean:.6g}, median {spread.median:.6g}, {spread.min:.6g} to {spread.max:.6g}"


def _listing(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
