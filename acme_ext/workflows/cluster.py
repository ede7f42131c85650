"""Joins a Ray cluster, or starts a private one on this machine."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

from acme_ext.errors import InputError, check_address

_SECONDS_TO_CONNECT = 10  # Ray itself would try for minutes.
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
        stack.enter_context(mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        if address is None:
            stack.enter_context(private())
            short = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
            folder = stack.enter_context(tempfile.TemporaryDirectory("", "ray", short, ignore_cleanup_errors=True))
            options = {"address": "local", "num_cpus": cpus, "include_dashboard": False, "_temp_dir": folder}
        else:
            _knock(address)
            options = {"address": address}
        stack.callback(ray.shutdown)
        with _keeping_sigterm():
            try:
                ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
            except ray.exceptions.AuthenticationError as error:  # Its text gives the remedy.
                raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield ray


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
    with (
        mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        mock.patch.dict(os.environ, RAY_worker_niceness="0"),  # Or on a busy machine the workers would starve.
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _knock(address: str) -> None:
    try:
        socket.create_connection(check_address("ray_address", address), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Give the address that `ray start --head` printed, "
            "or leave ray_address out to run on this machine."
        ) from error


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Takes back the signal from Ray, whose handler would end a run before it has saved."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
