"""The limits under which a policy was trained."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Budget:
    """The `limits` by column, and the `others`: policies that the same training gives for other limits on the first."""

    limits: Mapping[str, float]
    others: Sequence[Any]
