"""`acme-ext rollout`."""

from __future__ import annotations

import argparse
from typing import Any

from acme_ext.cli import flags, shared
from acme_ext.workflows.rollout.workflow import rollout


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    parser.add_argument(
        "--env",
        required=True,
        metavar="ID",
        help="The environment: gymnasium:CartPole-v1, bsuite:catch/0, dm_control:cartpole/swingup, or file.py:name for"
        " a function that returns one.",
    )
    parser.add_argument(
        "--policy",
        required=True,
        metavar="SPEC",
        help="The policy to run: file.py:name, package.module:name, a snapshot or run folder, a .onnx file,"
        " always:ACTION or `uniform`.",
    )
    flags.add_keywords(parser, rollout, progress=True)
    shared.add_json_flag(parser)


def run(*, env: str, policy: str, as_json: bool, **options: Any) -> str:
    """Returns the policy's value, and how its episodes ended."""
    result = rollout(env, policy, **options)
    return shared.format_json(result.to_json()) if as_json else str(result)
