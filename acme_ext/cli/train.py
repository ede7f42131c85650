"""`acme-ext train`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from acme_ext.agents.settings import ALGORITHMS, Settings
from acme_ext.cli import flags, shared
from acme_ext.errors import InputError
from acme_ext.workflows.train import train


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    parser.add_argument(
        "--algorithm", required=True, choices=ALGORITHMS, help=flags.describe_parameters(train)["algorithm"]
    )
    parser.add_argument("--env", metavar="ID", help="An environment to act in, such as gymnasium:CartPole-v1.")
    shared.add_log_flags(parser, required=False)
    flags.add_keywords(parser, train, progress=True)
    differences = (
        f"{name} ({', '.join(f'{key} {value}' for key, value in algorithm.defaults.items())})"
        for name, algorithm in ALGORITHMS.items()
        if algorithm.defaults
    )
    group = parser.add_argument_group("hyperparameters", f"Defaults differ for {'; '.join(differences)}.")
    flags.add_keywords(group, Settings)


def run(**options: Any) -> str:
    """Returns how good the policy is, and where it lies."""
    if "out" not in options:
        raise InputError("Give --out, a folder for the trained policy.")
    evaluation = train(**options).evaluation
    saved = f"The policy is in {Path(options['out'], 'snapshots', 'policy')}."
    return saved if evaluation is None else f"{evaluation}\n\n{saved}"
