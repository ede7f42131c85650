"""Fitted Q iteration, with the Q functions that `evaluate` fits to tables."""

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
class FQI(FromScores):
    """Each step solves for the policy's Q, and acts greedily on boosted trees that are fitted to its advantages."""

    name = "fqi"

    def improve(self, table: BinnedTable, outcomes: Outcomes, schema: Schema) -> Forest:
        from acme_ext.trees import boosting

        return boosting.greedy_forest(table, outcomes)
