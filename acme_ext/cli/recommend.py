"""`acme-ext recommend`."""

from __future__ import annotations

import argparse
from typing import Any

from acme_ext.cli import flags
from acme_ext.data.notes import count
from acme_ext.workflows.recommend import recommend


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    parser.add_argument(
        "--policy",
        required=True,
        metavar="SPEC",
        help="The policy to ask: a snapshot or run folder, file.py:name, package.module:name or a .onnx file.",
    )
    parser.add_argument("--data", required=True, metavar="TABLE", help="One row for each decision to take.")
    parser.add_argument("--out", required=True, metavar="CSV", help="Where to write the table, with its actions.")
    flags.add_keywords(parser, recommend)


def run(*, policy: str, data: str, out: str, **options: Any) -> str:
    """Returns how the actions were chosen, and how often each."""
    actions = recommend(policy, data, out, **options)
    shares = actions.value_counts(normalize=True)
    lines = [", ".join(f"{action!r} ({share:.1%})" for action, share in shares.items())] * (len(shares) <= 20)
    how = "draws them at random" if actions.attrs["draws"] else "takes its best or likeliest, and draws nothing"
    return "\n".join([*lines, f"Wrote the actions for {count(len(actions), 'row')} to {out}. The policy {how}."])
