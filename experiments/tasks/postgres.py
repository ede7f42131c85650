"""A throwaway PostgreSQL cluster under pgbench.

It lives in a private temporary folder, listens only on a Unix socket there, and is removed when its owner ends. Its
programs see none of the caller's `PG*` variables, service files or password files, so they reach no other database.
"""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from acme_ext.errors import Error, InputError, check_count
from tasks.scratch import Scratch

Settings = Mapping[str, str]
"""Values as in postgresql.conf. The settings that are left out keep the defaults of `initdb`."""

_VIEWS = {
    "pg_stat_database": ("xact_commit", "blks_read", "blks_hit", "tup_returned", "tup_fetched", "tup_updated"),
    "pg_stat_bgwriter": ("buffers_clean", "maxwritten_clean", "buffers_alloc"),
    "pg_stat_wal": ("wal_records", "wal_fpi", "wal_bytes", "wal_buffers_full"),
}
COUNTERS = tuple(name for names in _VIEWS.values() for name in names)

# One transaction in fifty is a report. It may scan all accounts or look each one up, as the planner's costs decide.
_WATCHLIST = "CREATE TABLE watchlist AS SELECT aid FROM pgbench_accounts WHERE hashint4(aid) % 100 = 0; ANALYZE"
_REPORT = "SELECT bid, sum(abalance) FROM watchlist JOIN pgbench_accounts USING (aid) GROUP BY bid;"
_LOAD = ("--builtin=tpcb-like@49", "--file=report.sql@1", "--protocol=prepared", "--random-seed=0")

_DEBIAN = Path("/usr/lib/postgresql")
_PROGRAMS = ("postgres", "initdb", "pg_isready", "psql", "pgbench")
_OLDEST = 14  # The first with pg_stat_wal.
_INSTALL = (
    "Install it with `apt-get install postgresql` or `conda install -c conda-forge postgresql`, "
    "or give the folder of its programs as --postgres_bin."
)
_PATIENCE_SECONDS = 60
_LONGEST_FOLDER = 88  # A socket's whole path has at most 103 bytes on some systems.


class ServerError(Error):
    """The server did not start, or one of PostgreSQL's programs failed."""


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One run of pgbench.

    Attributes:
      throughput: Transactions a second.
      latency: The 95th percentile, in milliseconds. The mean would only be the clients divided by the throughput.
      counters: How much each of `COUNTERS` rose in a second.
    """

    throughput: float
    latency: float
    counters: np.ndarray


def find_programs(folder: str | Path | None = None) -> Path:
    """Returns the folder of PostgreSQL's programs: the one given, or else the PATH's, or else Debian's newest."""
    if folder is not None:
        candidates = [Path(folder).absolute()]
    else:
        candidates = [Path(found).resolve().parent] if (found := shutil.which("postgres")) else []
        candidates += sorted(_DEBIAN.glob("[0-9]*/bin"), key=lambda path: -_major(path.parent.name))
    for candidate in candidates:
        if all(os.access(candidate / name, os.X_OK) for name in _PROGRAMS):
            return candidate
    where = f"on the PATH or in {_DEBIAN}" if folder is None else f"in {folder}"
    raise InputError(f"PostgreSQL ({', '.join(_PROGRAMS)}) was not found {where}. {_INSTALL}")


class Cluster:
    """A context manager that holds pgbench's tables, and measures settings on fresh copies of them.

    Args:
      programs: The folder of PostgreSQL's programs, if `find_programs` should not search.
      scale: pgbench's scale. Each unit is 100,000 accounts, or about 15 MB.
      clients: pgbench's connections.
    """

    def __init__(self, programs: str | Path | None = None, *, scale: int = 10, clients: int = 8) -> None:
        self.clients, scale = check_count("clients", clients), check_count("scale", scale)
        self._programs = find_programs(programs)
        self._server: subprocess.Popen[str] | None = None
        self._scratch = Scratch()
        self.folder = self._scratch.folder
        self._scratch.environment |= {
            "PGHOST": str(self.folder),
            "PGUSER": "tuner",
            "PGDATABASE": "postgres",
            "PGPASSFILE": str(self.folder / "no_passwords"),
        }
        try:
            self._check()
            self._create(scale)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server and removes the cluster."""
        self._scratch.close()
        self._stop(signal.SIGQUIT)

    def restart(self, settings: Settings) -> None:
        """Starts the server on a fresh copy of the tables, or raises `ServerError`."""
        self._stop(signal.SIGQUIT)
        self._run("rm", "-rf", "data")
        self._run("cp", "-Rp", "original", "data")
        self._run("initdb", "--sync-only", "data")  # Or the copy would reach the disk during the measurement.
        self._start("data", settings)

    def measure(self, settings: Settings, seconds: int) -> Measurement:
        """Restarts, and runs TPC-B-like load with reports. Every run begins with equal tables and empty buffers."""
        check_count("seconds", seconds)
        self.restart(settings)
        before = self._counters()
        load = (f"--client={self.clients}", f"--time={seconds}", *_LOAD)
        report = self._run("pgbench", "--no-vacuum", *load, "--log", "--log-prefix=data/transactions")
        (log,) = (self.folder / "data").glob("transactions.*")
        throughput = re.search(r"^tps = ([\d.]+)", report, re.MULTILINE)
        if not (throughput and log.stat().st_size):
            raise ServerError(f"pgbench finished no transaction: {report}")
        latency = np.percentile(np.loadtxt(log, usecols=2), 95) / 1000
        # A connection hands in its counts as it closes.
        connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
        _wait(lambda: self.query(connections) == "0", "pgbench's connections to close")
        return Measurement(float(throughput[1]), float(latency), (self._counters() - before) / seconds)

    def query(self, sql: str) -> str:
        """Returns the running server's answer, with a line for each row and `|` between the columns."""
        return self._run("psql", "--no-psqlrc", "--no-password", "--no-align", "--tuples-only", "--command", sql)

    def _check(self) -> None:
        folder = str(self.folder)
        if len(os.fsencode(folder)) > _LONGEST_FOLDER or {",", '"'} & set(folder):  # A comma separates hosts.
            raise InputError(f"{folder} cannot hold a socket. Set TMPDIR to a short path with no comma or quote.")
        why = "Under root, PostgreSQL runs as the user `nobody`."
        if self._scratch.spawn("test", "-w", folder, output=subprocess.DEVNULL).wait():
            raise InputError(f"{why} It cannot reach {folder}: set TMPDIR to a folder such as /tmp.")
        try:
            version = self._run("postgres", "--version")
        except PermissionError:
            raise InputError(f"{why} It cannot run the programs in {self._programs}: install them elsewhere.") from None
        if _major(version) < _OLDEST:
            raise InputError(f"{self._programs} has {version}, and {_OLDEST} or later is needed. {_INSTALL}")

    def _create(self, scale: int) -> None:
        access = ("--username=tuner", "--auth-local=trust", "--auth-host=reject")
        self._run("initdb", *access, "--locale=C", "--no-sync", "original")
        self._start("original", {"min_wal_size": "32MB", "max_wal_size": "32MB"})  # Leaves less to copy.
        self._run("pgbench", "--initialize", "--quiet", f"--scale={scale}")
        self.query(_WATCHLIST)
        (self.folder / "report.sql").write_text(_REPORT)
        (self.folder / "report.sql").chmod(0o644)
        self._stop(signal.SIGINT)  # A clean shutdown, so that the copies need no recovery.

    def _start(self, data: str, settings: Settings) -> None:
        private = {"listen_addresses": "", "unix_socket_directories": f'"{self.folder}"'}
        options = [f"--{name}={value}" for name, value in {**settings, **private}.items()]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            server = self._server = self._scratch.spawn(self._programs / "postgres", "-D", data, *options, output=log)
            _wait(lambda: server.poll() is not None or self._is_ready(), "the server to start")
            if server.returncode is not None:
                log.seek(0)
                raise ServerError(f"The server did not start: {log.read().strip()}")

    def _is_ready(self) -> bool:
        return self._scratch.spawn(self._programs / "pg_isready", output=subprocess.DEVNULL).wait() == 0

    def _stop(self, how: signal.Signals) -> None:
        if self._server is not None:
            self._server.send_signal(how)
            self._server.wait()
            self._server = None

    def _counters(self) -> np.ndarray:
        totals = (f"(SELECT sum({name}) FROM {view})" for view, names in _VIEWS.items() for name in names)
        return np.array(self.query(f"SELECT {', '.join(totals)}").split("|"), float)

    def _run(self, program: str, *arguments: str) -> str:
        process = self._scratch.spawn(self._programs / program if program in _PROGRAMS else program, *arguments)
        output = process.communicate()[0].strip()
        if process.returncode:
            raise ServerError(f"{program} failed: {output}")
        return output


def _major(version: str) -> int:
    return int(found[0]) if (found := re.search(r"\d+", version)) else 0


def _wait(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise ServerError(f"Waited {_PATIENCE_SECONDS} s for {what}.")
        time.sleep(0.05)
