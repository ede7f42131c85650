"""The same action for everyone, which any cleverer policy has to beat."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from acme_ext.agents.algorithms.from_scores import FromScores

if TYPE_CHECKING:
    from acme_ext.data.schema import Schema
    from acme_ext.trees.bins import BinnedTable
    from acme_ext.trees.nodes import Forest
    from acme_ext.trees.outcomes import Outcomes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Constant(FromScores):
    """Always takes one action.

    Args:
      action: The action of a constant policy, as the log writes it. By default it is the best.
    """

    name = "constant"

    steps: int = 1
    action: str | None = None

    def improve(self, table: BinnedTable, outcomes: Outcomes, schema: Schema) -> Forest:
        from acme_ext.trees import search

        return [search.best_tree(table, outcomes, depth=0)] if self.action is None else self.fixed(schema)

    def fixed(self, schema: Schema) -> Forest:
        """Returns the policy of the `action` that was given."""
        from acme_ext.trees import columns, nodes

        labels = schema.actions or ()
        chosen = columns.find_action("action", self.action, labels)
        return [nodes.Leaf(tuple(float(place == chosen) for place in range(len(labels))))]
