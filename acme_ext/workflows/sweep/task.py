"""The Ray task of one trial. It starts a plain Python process, so that nothing of Ray's own reaches the result."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

import acme_ext
from acme_ext._utils import files
from acme_ext.errors import Error, InputError
from acme_ext.workflows.sweep import folder, inputs
from acme_ext.workflows.sweep.folder import Outcome
from acme_ext.workflows.sweep.grid import Command

SECONDS_TO_SAVE = 30

_SECONDS_TO_APPEAR = 3  # A network file system may show a new file late.
_SECONDS_FOR_LOCK = 120  # It may also keep a dead node's lock for a while.
_START = "import sys; sys.path += sys.argv[1:]; from acme_ext.workflows.sweep import trial; trial.main()"


class LostError(Error):
    """A trial's process ended without a record. Ray tries the trial again."""


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where the sweep was started.

    Attributes:
      beacon: A file that exists only in the sweep's real folder.
      directory: The working directory.
      threads: The value of OMP_NUM_THREADS. Ray sets its own, and the number of threads decides how sums are rounded.
      version: That of acme-ext.
    """

    beacon: Path
    directory: str
    threads: str | None
    version: str

    @classmethod
    def here(cls, beacon: Path) -> Origin:
        return cls(beacon, os.getcwd(), os.environ.get("OMP_NUM_THREADS"), acme_ext.__version__)


def run_trial(
    command: Command, options: Mapping[str, Any], digests: Mapping[str, str], run: Path, origin: Origin
) -> Outcome:
    """Runs or resumes a trial in the run folder `run`, with its output appended to a file there.

    Raises:
      InputError: This node does not see the sweep's folder, or the files that have these `digests`.
      LostError: The process died.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Ray cancels by it, and a job started with & ignores it.
    with contextlib.suppress(OSError):  # A node needs the directory only if a path is relative.
        os.chdir(origin.directory)
    _check_node(origin, digests)
    with files.storage_errors("use the run folder", run):
        run.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(run / ".lock", timeout=_SECONDS_FOR_LOCK):
            pass  # An earlier attempt has let go. If it has not, the run itself says so.
        (run / folder.RECORD).unlink(missing_ok=True)
        log = (run / folder.LOG).open("a", buffering=1)

    environment = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", **os.environ, "OMP_NUM_THREADS": origin.threads}
    paths = [origin.directory, str(Path(acme_ext.__file__).parents[1])]  # Last on the path, so they hide no library.
    with log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={name: value for name, value in environment.items() if value is not None},
        )
        log.write(f"--- Process {process.pid} of worker {os.getpid()} on {socket.gethostname()}, {time.asctime()}\n")
    status = _attend(process, {"command": command, "options": options, "inputs": digests, "folder": str(run)})
    if (outcome := Outcome.read(run)) is None:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise LostError(f"The trial's process died ({cause}). See {run / folder.LOG}.")
    return outcome


def _check_node(origin: Origin, digests: Mapping[str, str]) -> None:
    node = f"The Ray node {socket.gethostname()}"
    if acme_ext.__version__ != origin.version:
        raise InputError(f"{node} has acme-ext {acme_ext.__version__}. Install {origin.version} on every node.")
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not origin.beacon.exists():
        if time.monotonic() > deadline:
            raise InputError(
                f"{node} does not share {origin.beacon.parent}. Put --out on storage that all nodes mount at one path."
            )
        time.sleep(0.2)
    for location, expected in digests.items():
        if (found := inputs.digest(location)) != expected:
            raise InputError(
                f"{node} {'cannot read' if found is None else 'finds other contents in'} {location}. "
                "Put it on storage that all nodes mount at one path, and leave it unchanged while the sweep runs."
            )


def _attend(process: subprocess.Popen[bytes], order: Mapping[str, Any]) -> int:
    """Gives the process its order, and returns its exit status. If the task is cancelled, the process may save."""
    assert process.stdin is not None
    try:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
        while process.poll() is None:
            time.sleep(0.05)  # Ray cancels by a KeyboardInterrupt, which a blocking wait would not hear.
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_SAVE)
        process.kill()
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
    return process.wait()
