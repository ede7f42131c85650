"""A decision tree that a person can read and a database can run."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from acme_ext.agents.algorithms.from_scores import FromScores
from acme_ext.errors import check_count, check_range

if TYPE_CHECKING:
    from acme_ext.data.schema import Schema
    from acme_ext.trees.bins import BinnedTable
    from acme_ext.trees.nodes import Forest
    from acme_ext.trees.outcomes import Outcomes

_DEEPEST = 6


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tree(FromScores):
    """Maximises the doubly robust scores over shallow trees.

    Args:
      max_depth: The most questions that a tree asks about one row, up to 6.
    """

    name = "tree"

    max_depth: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("max_depth", check_count("max_depth", self.max_depth), 1, _DEEPEST)

    def improve(self, table: BinnedTable, outcomes: Outcomes, schema: Schema) -> Forest:
        from acme_ext.trees import search

        return [search.best_tree(table, outcomes, self.max_depth)]
