"""Imports Reverb when it is asked for, and makes Acme 0.2.2 work with it."""

from __future__ import annotations

import functools
from typing import Any

from acme_ext.errors import InputError


def enable_reverb() -> None:
    """Lets Acme's adders, and so its stock agents, write to Reverb 0.14. Calling it again changes nothing.

    The adders pass `get_signature_timeout_ms` to `reverb.Client.trajectory_writer`, which no longer takes it. From now
    on, in this process, that method accepts the argument and drops it.

    Raises:
      InputError: Reverb is not installed.
    """
    try:
        import acme.adders.reverb  # noqa: F401
        import reverb
    except ImportError as error:
        raise InputError(
            f"Reverb cannot be used ({error}). On x86-64 Linux with Python 3.11, install it with: "
            'pip install "acme-ext[reverb]". Replay in memory needs no extra.'
        ) from error
    _drop_signature_timeout(reverb.Client)


@functools.cache
def _drop_signature_timeout(client_type: Any) -> None:
    original = client_type.trajectory_writer

    @functools.wraps(original)
    def trajectory_writer(*args: Any, get_signature_timeout_ms: int | None = None, **kwargs: Any) -> Any:
        return original(*args, **kwargs)

    client_type.trajectory_writer = trajectory_writer
