"""A Ray cluster of several nodes on this machine's loopback, and ways to find the processes that a test started."""

import contextlib
import os
import pathlib
import tempfile
import time
import uuid
from unittest import mock

from acme_ext.workflows.runtime import cluster

_MARK = "ACME_EXT_TEST_MARK"


@contextlib.contextmanager
def nodes(count=2, cpus=1):
    """Yields a `ray.cluster_utils.Cluster`. Processes started in the block inherit what they need to join it."""
    from ray.cluster_utils import Cluster

    with (
        cluster.private(),
        mock.patch.dict(os.environ, RAY_AUTH_TOKEN=uuid.uuid4().hex),  # Or Ray keeps one in the home folder.
        mock.patch("ray._private.utils.write_ray_address"),  # Or every `ray.init()` on the machine would join.
        mock.patch("ray._common.utils.reset_ray_address"),
        tempfile.TemporaryDirectory("", "ray", "/tmp", ignore_cleanup_errors=True) as folder,
    ):
        started = Cluster()
        try:
            for _ in range(count):
                started.add_node(num_cpus=cpus, include_dashboard=False, temp_dir=folder)
            yield started
        finally:
            started.shutdown()


def marked_environment():
    """Returns this process's environment with a mark, which all that is started in it inherits."""
    return {**os.environ, _MARK: uuid.uuid4().hex, "SPT_NOENV": "1"}  # Ray's process titles would overwrite it.


def survivors(environment, seconds=5):
    """Returns the command lines, by id, of the processes that still bear this mark after some seconds. Linux only."""
    mark, deadline = f"{_MARK}={environment[_MARK]}".encode(), time.monotonic() + seconds
    while True:
        found = {}
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ").strip()
        if not found or time.monotonic() >= deadline:
            return found
        time.sleep(0.1)
