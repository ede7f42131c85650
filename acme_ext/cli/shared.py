"""The flags that several commands have: `--data` with the options for reading it, and `--json`."""

from __future__ import annotations

import argparse
import json
from typing import Any

from acme_ext.cli import flags
from acme_ext.data import load_dataset


def add_log_flags(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """Adds `--data` and the options of `load_dataset`."""
    group = parser.add_argument_group("reading the log")
    group.add_argument(
        "--data", required=required, metavar="LOG", help="The log: a file, a folder of shards or a glob."
    )
    flags.add_keywords(group, load_dataset)


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """Adds `--json`, parsed as `as_json`."""
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print JSON instead of a table.")


def format_json(value: dict[str, Any]) -> str:
    """Returns strict JSON."""
    return json.dumps(value, indent=2, allow_nan=False)
