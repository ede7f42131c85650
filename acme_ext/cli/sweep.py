"""`acme-ext sweep`."""

from __future__ import annotations

import argparse
import importlib
import re
import typing
from pathlib import Path
from typing import Any

from acme_ext.cli import flags
from acme_ext.errors import Error, InputError
from acme_ext.workflows.sweep import folder
from acme_ext.workflows.sweep.grid import Command, Plan
from acme_ext.workflows.sweep.workflow import sweep

_VALUE = re.compile(r"(?:^|,)(?:\[([^\]]*)\](?=,|$)|([^,]*))")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the command's flags."""
    parser.usage = (
        "%(prog)s --grid=NAME=V1,V2 [--grid=...] [--workers=N | --ray_address=HOST:PORT] --out=DIR\n"
        "                      -- (evaluate | train) FLAGS"
    )
    parser.add_argument(
        "trial",
        nargs=argparse.REMAINDER,
        metavar="(evaluate | train) FLAGS",
        help="The command of each trial, and the flags that all share.",
    )
    parser.add_argument(
        "--grid",
        action="append",
        required=True,
        metavar="NAME=V1,V2",
        help="A flag of that command, and its values. Every combination is run. Put a value that holds commas in"
        " brackets, as in 'hidden_sizes=[64,64],[256]'. Repeat the flag for each name.",
    )
    flags.add_keywords(parser, sweep, progress=True)


def run(*, trial: list[str], grid: list[str], **options: Any) -> str | tuple[str, Error]:
    """Returns the settings, ranked, and an error if any trial failed."""
    summary = sweep(parse_plan(grid, trial[1:] if trial[:1] == ["--"] else trial), **options)
    table = Path(options["out"], folder.TABLE)
    text = f"{summary}\n\nEach trial is in {table}, and the plot is {table.with_name(folder.PLOT)}."
    if not (failed := [outcome for outcome in summary.outcomes.values() if outcome.error is not None]):
        return text
    all_refused = sum(outcome.bad_input for outcome in failed) == len(summary.outcomes)
    return text, (InputError if all_refused else Error)(
        f"{len(failed)} of {len(summary.outcomes)} trials failed, and the same command tries them again. "
        f"The first: {failed[0].error}"
    )


def parse_plan(entries: list[str], line: list[str]) -> Plan:
    """Reads the `--grid` entries and the trials' command line, all with that command's own parser."""
    if not line or line[0] not in typing.get_args(Command):
        raise InputError("End the line with `-- evaluate FLAGS` or `-- train FLAGS`. See `acme-ext sweep --help`.")
    command, *shared = line
    if misplaced := [flag for flag in shared if flag.partition("=")[0] in ("--grid", "--workers", "--verbose")]:
        raise InputError(f"{misplaced[0]} belongs to the sweep. Put it before the `--`.")
    parser = flags.Parser(prog=f"acme-ext {command}")
    importlib.import_module(f"acme_ext.cli.{command}").add_flags(parser)

    texts: dict[str, list[str]] = {}
    for entry in entries:
        name, _, listed = entry.partition("=")
        values = [(bracketed or plain).strip() for bracketed, plain in _VALUE.findall(listed)]
        if not (name.isidentifier() and all(values)):
            raise InputError(f"--grid={entry} lacks a name or a value. Write it as in --grid=seed=0,1,2.")
        if name in texts:
            raise InputError(f"The grid has {name} twice. List its values once, as in --grid={name}=V1,V2.")
        texts[name] = values

    def parse(**chosen: str) -> dict[str, Any]:
        point = {name: values[0] for name, values in texts.items()} | chosen
        return vars(parser.parse_args([*(f"--{name}={text}" for name, text in point.items()), *shared]))

    options = parse()
    if options.pop("as_json", False):
        raise InputError("A trial of a sweep takes no --json. Each writes a results.json: leave the flag out.")
    given = {flag.partition("=")[0] for flag in shared}
    return Plan(
        typing.cast(Command, command),
        {name: x for name, x in options.items() if x is not None and (name not in texts or f"--{name}" in given)},
        {name: [parse(**{name: text})[name] for text in values] for name, values in texts.items()},
    )
