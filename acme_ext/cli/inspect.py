"""`acme-ext inspect`."""

from __future__ import annotations

import argparse
from typing import Any

from acme_ext.cli import shared
from acme_ext.data import Summary, load_dataset, summarize
from acme_ext.data.summary import Spread

_MOST_LISTED = 12


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    shared.add_log_flags(parser)
    shared.add_json_flag(parser)


def run(*, data: str, as_json: bool, **reading: Any) -> str:
    """Returns a summary of the log."""
    summary = summarize(load_dataset(data, **reading))
    return shared.format_json(summary.to_json()) if as_json else _format(summary)


def _format(summary: Summary) -> str:
    contents = [
        ("episodes", f"{summary.episodes:,} ({summary.terminated:,} terminated, {summary.truncated:,} truncated)"),
        ("transitions", f"{summary.transitions:,}"),
        ("episode length", _spread(summary.lengths)),
        ("return", f"{_spread(summary.returns)} (undiscounted)"),
        ("reward", _spread(summary.rewards)),
    ]
    contents += [(x.name, f"{x.dtype}{x.shape}, {x.min:.6g} to {x.max:.6g}") for x in summary.observations]
    actions = [f"{label} ({share:.1%})" for label, share in (summary.action_frequencies or {}).items()]
    actions += [f"{spread.min:.6g} to {spread.max:.6g}" for spread in summary.action_ranges or []]
    contents.append(("action", f"{summary.action_type}: {_listing(actions)}"))
    if summary.action_probs is not None:
        contents.append(("action_prob", _spread(summary.action_probs)))

    columns = [(role, _listing(names)) for role, names in summary.columns.items() if names]
    if summary.ignored_columns:
        columns.append(("not used", _listing(summary.ignored_columns)))

    width = max(len(label) for label, _ in contents + columns)
    sections = {
        "Contents": [f"{label:{width}}  {text}" for label, text in contents],
        "Columns": [f"{label:{width}}  {text}" for label, text in columns],
        "Notes": summary.notes,
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def _spread(spread: Spread) -> str:
    return f"mean {spread.mean:.6g}, median {spread.median:.6g}, {spread.min:.6g} to {spread.max:.6g}"


def _listing(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
