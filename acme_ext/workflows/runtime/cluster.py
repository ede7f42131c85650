"""Joins a Ray cluster, or starts a private one on this machine."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

from acme_ext.errors import Error, InputError, check_address
from acme_ext.workflows.runtime import stopping

_SECONDS_TO_CONNECT = 10  # Ray itself would try for minutes.
_SECONDS_BETWEEN_LOOKS = 5
_LONGEST_TEMP_PATH = 25  # Ray puts Unix sockets far below it, and their paths may have little over 100 bytes.


@contextlib.contextmanager
def connect(address: str | None, cpus: int | None = None) -> Iterator[Any]:
    """Yields the `ray` module, connected. A Ray that the program has initialised is used, and left as it is.

    Args:
      address: The `HOST:PORT` of a cluster's head. None starts a Ray that ends with the block.
      cpus: How many CPUs that Ray offers. By default, the machine's.
    """
    ray = import_ray()
    if ray.is_initialized():
        if address is not None:
            raise InputError("This program has called ray.init, and that Ray will be used. Leave ray_address out.")
        yield ray
        return
    with contextlib.ExitStack() as stack:
        options: dict[str, Any] = {"address": address}
        if address is None:
            short = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
            folder = stack.enter_context(tempfile.TemporaryDirectory("", "ray", short, ignore_cleanup_errors=True))
            options = {"address": "local", "num_cpus": cpus, "include_dashboard": False, "_temp_dir": folder}
        else:
            check_reachable(address)
        stack.callback(ray.shutdown)
        is_verbose = logging.getLogger().isEnabledFor(logging.WARNING)  # What workers print is mostly TensorFlow's.
        with private() if address is None else contextlib.nullcontext(), _keeping_sigterm():
            try:
                ray.init(**options, logging_level=logging.ERROR, log_to_driver=is_verbose)
            except ray.exceptions.AuthenticationError as error:  # Its text gives the remedy.
                raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield ray


class Waiter:
    """Waits for Ray, while it listens for signals and watches the cluster's head.

    A minute after losing the head, Ray ends this process on the spot. A job has to notice sooner in order to save.
    """

    def __init__(self) -> None:
        self._ray = import_ray()
        self._head = self._ray.get_runtime_context().gcs_address
        self._next_look = 0.0

    def ready(self, references: Iterable[Any]) -> list[Any]:
        """Returns those that are done, after waiting a moment for the first."""
        stopping.check()
        if time.monotonic() >= self._next_look:
            if fault := _knock(self._head):
                raise Error(
                    f"Ray's head at {self._head} was lost ({fault}). Start the same command again once it is up."
                )
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        pending = list(references)
        self._ray.wait(pending, timeout=0.2)
        return self._ray.wait(pending, num_returns=len(pending), timeout=0)[0]


def import_ray() -> Any:
    """Returns the `ray` module."""
    try:
        import ray
    except ImportError as error:
        raise InputError(f'Ray cannot be used ({error}). Install it with: pip install "acme-ext[ray]"') from error
    return ray


@contextlib.contextmanager
def private() -> Iterator[None]:
    """Makes the Ray nodes that start in this block listen on loopback alone, and contact no other host.

    Ray has no option for either. It swaps a loopback address for the machine's own, unless it takes this for a laptop
    on which clusters are off. And with the dashboard and the usage statistics both off, it still starts the process
    that would serve them, which asks the clouds' metadata addresses where it is.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    settings["RAY_worker_niceness"] = "0"  # Or on a busy machine the workers would starve.
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, settings))
        try:
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError) as error:
            raise InputError(
                f"Ray {import_ray().__version__} cannot be kept to this machine ({error}), so it was not started. "
                'Install a version that can with: pip install "acme-ext[ray]"'
            ) from error
        yield


def check_reachable(address: str) -> None:
    """Refuses an address at which nothing listens."""
    if fault := _knock(address):
        raise InputError(
            f"No Ray cluster answers at {address} ({fault}). Give the address that `ray start --head` printed, "
            "or leave ray_address out to run on this machine."
        )


def _knock(address: str) -> OSError | None:
    try:
        socket.create_connection(check_address("ray_address", address), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        return error
    return None


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Takes back the signal from Ray, whose handler would end a run before it has saved."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
