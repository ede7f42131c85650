"""`acme-ext evaluate`."""

from __future__ import annotations

import argparse
from typing import Any

from acme_ext.cli import flags, shared
from acme_ext.errors import InputError
from acme_ext.ope.request import Request
from acme_ext.workflows.evaluate import evaluate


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
    parser._option_string_actions["--estimator"].type = _estimator
    shared.add_json_flag(parser)


def _estimator(text: str) -> str:
    """Checks it with the other flags, so that a sweep refuses a misspelling before any trial."""
    try:
        Request.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error
    return text


def run(*, data: str, policy: list[str], as_json: bool, **options: Any) -> str:
    """Returns the policies, ranked by value."""
    report = evaluate(data, policy, **options)
    return shared.format_json(report.to_json()) if as_json else str(report)
