"""`acme-ext evaluate`."""

from __future__ import annotations

import argparse
from typing import Any

from acme_ext.cli import flags, shared
from acme_ext.ope.request import Request
from acme_ext.workflows.evaluate.workflow import evaluate


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    shared.add_log_flags(parser)
    parser.add_argument(
        "--policy",
        action="append",
        required=True,
        metavar="[NAME=]SPEC",
        help="A policy to evaluate: file.py:name, package.module:name, a snapshot or run folder, a .onnx file,"
        " column:NAME, always:ACTION, `uniform`, or `logged` for the one that wrote the log. Repeat the flag for each.",
    )
    flags.add_keywords(parser, evaluate, progress=True)
    parser._option_string_actions["--estimator"].type = flags.checked_by(Request.parse)
    shared.add_json_flag(parser)


def run(*, data: str, policy: list[str], as_json: bool, **options: Any) -> str:
    """Returns the policies, ranked by value."""
    report = evaluate(data, policy, **options)
    return shared.format_json(report.to_json()) if as_json else str(report)
