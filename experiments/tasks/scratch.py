"""A private folder and the programs that run in it, none of which outlive their owner, even if it is killed.

A janitor, which is this file run as a program, makes the folder and leads the programs' process group. It waits on a
pipe that closes when the owner closes it or dies. It then ends the group and removes the folder.
"""

from __future__ import annotations

import os
import pwd
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_GRACE_SECONDS = 20


class Scratch:
    """Runs programs in a temporary folder, and as `nobody` if the caller is root.

    Attributes:
      folder: The programs' home and working folder, closed to other users.
      environment: The programs' variables. Of the caller's, they hold only the search paths.
    """

    def __init__(self) -> None:
        self._user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        # Every program inherits `_alive`, so the janitor's end of that pipe closes when the last of them has gone.
        watched, self._alive = os.pipe()
        command = [sys.executable, "-I", __file__, str(watched)]
        self._janitor = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[watched], process_group=0
        )
        os.close(watched)
        assert self._janitor.stdout is not None
        if not (name := self._janitor.stdout.readline().removesuffix(b"\n")):
            self.close()
            raise OSError("Cannot make a temporary folder. Set TMPDIR to a folder that can be written.")
        self.folder = Path(os.fsdecode(name))
        if self._user:
            os.chown(self.folder, self._user["user"], self._user["group"])
        self.environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        self.environment |= {"HOME": str(self.folder), "LC_ALL": "C"}

    def spawn(self, *command: str | Path, output: Any = subprocess.PIPE) -> subprocess.Popen[str]:
        """Starts a program, whose standard output and error both go to `output`."""
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd=self.folder,
            env=self.environment,
            pass_fds=[self._alive],
            process_group=self._janitor.pid,
            **self._user,
        )

    def close(self) -> None:
        """Ends the programs, removes the folder, and returns when both are done."""
        if self._alive >= 0:
            alive, self._alive = self._alive, -1
            os.close(alive)
            self._janitor.communicate()


def _janitor(watched: int) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    folder, group = tempfile.mkdtemp(prefix="acme-ext-"), os.getpid()
    try:
        os.write(sys.stdout.fileno(), os.fsencode(os.path.abspath(folder)) + b"\n")
        sys.stdin.read()
    finally:
        os.killpg(group, signal.SIGTERM)
        os.killpg(group, signal.SIGQUIT)  # On this one, PostgreSQL stops without waiting for its clients.
        ended = select.select([watched], [], [], _GRACE_SECONDS)[0]
        shutil.rmtree(folder, ignore_errors=not ended)
        if not ended:
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    _janitor(int(sys.argv[1]))
