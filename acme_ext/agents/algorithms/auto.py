"""The candidates among which `train` chooses by cross-validation."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from acme_ext.agents.algorithms.base import Algorithm, NetworkAlgorithm
from acme_ext.agents.algorithms.bc import BC
from acme_ext.agents.algorithms.constant import Constant
from acme_ext.agents.algorithms.cql import CQL
from acme_ext.agents.algorithms.fpi import FPI
from acme_ext.agents.algorithms.fqi import FQI
from acme_ext.agents.algorithms.from_scores import FromScores, Limited
from acme_ext.agents.algorithms.iql import IQL
from acme_ext.agents.algorithms.td3_bc import TD3BC
from acme_ext.agents.algorithms.tree import Tree
from acme_ext.trees.columns import action_text

if TYPE_CHECKING:
    from acme_ext.data import Dataset


_MOST_CONSTANTS = 6  # Of more actions, only the one with the best scores is valued.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Auto(Limited, NetworkAlgorithm):
    """Its hyperparameters go to each candidate that trains networks. Both lists have the simplest first."""

    name = "auto"
    fine_tunes = False

    steps: int = 5000

    def for_tables(self, log: Dataset) -> list[Algorithm]:
        """Returns the candidates that need no network."""
        if not log.num_actions or FromScores.unsuited(log):
            return []
        shared: dict[str, Any] = {"seed": self.seed, "discount": self.discount}
        labels = log.schema.actions or ()
        actions: list[str | None] = list(map(action_text, labels)) if len(labels) <= _MOST_CONSTANTS else [None]
        found: list[Algorithm] = [Constant(**shared, limits=self.limits, action=action) for action in actions]
        found += [Tree(**shared, limits=self.limits), FQI(**shared, limits=self.limits)]
        cautions = () if self.limits or FPI.unsuited(log) else (1.0, 0.3)
        return [*found, *(FPI(**shared, conservative_weight=caution) for caution in cautions)]

    def networks(self, log: Dataset) -> list[Algorithm]:
        """Returns the other candidates. None of those can keep to a limit."""
        if self.limits:
            return []
        shared = self.settings(online=False)
        if not log.num_actions:
            return [IQL(**shared), BC(**shared), *(TD3BC(**shared, conservative_weight=x) for x in (10.0, 1.0))]
        return [CQL(**shared), CQL(**shared, conservative_weight=0.1), IQL(**shared)]
