"""Chooses the subcommand, and turns errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

import acme_ext
from acme_ext import errors
from acme_ext.cli import console, flags
from acme_ext.workflows.runtime import stopping

COMMANDS = {
    "evaluate": "Estimate the value of policies from a log.",
    "train": "Train a policy from a log or in an environment.",
    "recommend": "Write a policy's action for each row of a table.",
    "rollout": "Measure a policy's true value in an environment.",
    "inspect": "Show what a log holds, and how it is read.",
    "sweep": "Run evaluate or train over a grid of options, on Ray.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0 for success, 2 for bad input, 130 for Ctrl-C, 143 for SIGTERM, or else 1."""
    try:
        with stopping.on_signals(second_exits=True):
            _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:  # The reader, such as `head`, has left. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (errors.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, errors.InputError) else 1
    except (KeyboardInterrupt, stopping.Terminated) as error:
        is_ctrl_c = isinstance(error, KeyboardInterrupt)
        print("\nInterrupted." if is_ctrl_c else "\nTerminated.", file=sys.stderr)
        gc.freeze()  # Or Python spends a second collecting TensorFlow's objects as it exits.
        return 130 if is_ctrl_c else 143
    return 0


def _run(argv: list[str]) -> None:
    parser = flags.Parser(prog="acme-ext", description="Offline reinforcement learning from logs.")
    parser.add_argument("--version", action="version", version=f"acme-ext {acme_ext.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv)  # Prints the help, the version or an error.
        parser.error("the command must come first")

    # Only the chosen command is imported.
    command = importlib.import_module(f"acme_ext.cli.{argv[0]}")
    parser = parsers[argv[0]]
    command.add_flags(parser)
    parser.add_argument(
        "--verbose", action="store_true", default=argparse.SUPPRESS, help="Show TensorFlow's own messages too."
    )
    if os.getcwd() not in sys.path:  # As `python -m` does, but last, so that it hides no library.
        sys.path.append(os.getcwd())
    options = vars(parser.parse_args(argv[1:]))
    with console.tidy(verbose=options.pop("verbose", False)):
        result = command.run(**options)
    text, error = result if isinstance(result, tuple) else (result, None)  # A job may fail in part.
    print(text, flush=True)
    if error is not None:
        raise error
