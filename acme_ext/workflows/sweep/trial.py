"""What happens in a trial's own process: one call of `evaluate` or `train`, and a record of how it ended."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import acme_ext
from acme_ext import errors
from acme_ext._utils import source
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.sweep import inputs
from acme_ext.workflows.sweep.folder import Outcome
from acme_ext.workflows.sweep.grid import Command


def main() -> None:
    """Runs the trial that the first line of standard input describes, for as long as that stream stays open."""
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_at_end_of, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with stopping.on_signals(second_exits=True):
        run(order["command"], order["options"], order["inputs"], Path(order["folder"]))


def run(command: Command, options: Mapping[str, Any], digests: Mapping[str, str], folder: Path) -> None:
    """Runs a trial in `folder`, and records the outcome there unless a signal ends it."""
    heard: list[str] = []

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        print(f"warning: {message}", file=sys.stderr)
        if issubclass(category, errors.InputWarning):
            heard.append(" ".join(str(message).split()))

    with warnings.catch_warnings():
        warnings.simplefilter("always", errors.InputWarning)
        warnings.showwarning = show
        try:
            ending: dict[str, Any] = {"results": _call(command, dict(options), folder)}
        except (Exception, SystemExit) as error:  # The user's code may call sys.exit.
            stopping.check()
            traceback.print_exc()
            message = str(error) if isinstance(error, errors.Error) else source.describe_exception(error)
            ending = {"error": message, "bad_input": isinstance(error, errors.InputError)}
    modules = {path: digest for path in inputs.imported() if (digest := inputs.digest(path))}
    Outcome(options=options, inputs={**modules, **digests}, warnings=list(dict.fromkeys(heard)), **ending).write(folder)


def _call(command: Command, options: dict[str, Any], folder: Path) -> dict[str, Any] | None:
    if command == "evaluate":
        answer: Any = acme_ext.evaluate(options.pop("data"), options.pop("policy"), out=folder, **options)
    else:
        policy = acme_ext.train(out=folder, **options)
        answer = policy.evaluation if policy.test is None else policy.test
    if answer is None:
        return None
    print(answer)
    return answer.to_json()


def _exit_at_end_of(descriptor: int) -> None:
    """Dies with the worker at the other end of the pipe, so that its retry finds the run folder free."""
    os.read(descriptor, 1)
    os._exit(1)
