"""What the algorithms share that improve a policy on the doubly robust scores of `evaluate`."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from acme_ext.agents.algorithms.base import Algorithm
from acme_ext.errors import InputError

if TYPE_CHECKING:
    from acme_ext.data import Dataset
    from acme_ext.data.schema import Schema
    from acme_ext.trees.bins import BinnedTable
    from acme_ext.trees.nodes import Forest
    from acme_ext.trees.outcomes import Outcomes

_MOST_COLUMNS = 256
_MOST_ACTIONS = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limited(Algorithm):
    """Can keep to a budget.

    Args:
      limits: For each of these columns, such as a cost, the most that its expected discounted sum may be in an episode.
    """

    limits: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = {} if self.limits is None else self.limits
        if not isinstance(limits, Mapping) or not all(isinstance(name, str) for name in limits):
            raise InputError(f"limits is {limits!r}. Give a number for each column, as in {{'cost': 0.2}}.")
        for name, limit in limits.items():
            if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not math.isfinite(limit):
                raise InputError(f"The limit on {name!r} is {limit!r}. Give a finite number.")
        object.__setattr__(self, "limits", {name: float(limit) for name, limit in limits.items()} or None)

    def settings(self, online: bool) -> dict[str, Any]:
        return {name: x for name, x in super().settings(online).items() if name != "limits" or x}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FromScores(Limited):
    """Policy iteration on a table. Each step scores every action against the policy so far, and then improves it."""

    actions = "discrete"

    steps: int = 3

    def improve(self, table: BinnedTable, outcomes: Outcomes, schema: Schema) -> Forest:
        """Returns the next policy."""
        raise NotImplementedError

    @classmethod
    def unsuited(cls, log: Dataset) -> str | None:
        columns = sum(1 if each.categories else math.prod(each.shape) for each in log.schema.features)
        if columns >= _MOST_COLUMNS or (log.num_actions or 0) > _MOST_ACTIONS:
            return (
                f"It takes under {_MOST_COLUMNS} columns, and at most {_MOST_ACTIONS} actions. "
                f"The log has {columns:,} columns and {log.num_actions} actions."
            )
        return None
