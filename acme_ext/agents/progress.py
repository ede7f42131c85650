"""The part of an agent's checkpoint that is plain Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import acme


class Progress(acme.Saveable):
    """Saves and restores through an agent's own functions.

    It is one entry of the agent's `state`. Were the agent itself an `acme.Saveable`, it would pass for whole without
    its networks.
    """

    def __init__(self, save: Callable[[], dict[str, Any]], restore: Callable[[Mapping[str, Any]], None]) -> None:
        self._save = save
        self._restore = restore

    def save(self) -> dict[str, Any]:
        return self._save()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._restore(state)
