"""The candidates among which `train` chooses by cross-validation."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from acme_ext.agents.algorithms.base import Algorithm, NetworkAlgorithm
from acme_ext.agents.algorithms.bc import BC
from acme_ext.agents.algorithms.cql import CQL
from acme_ext.agents.algorithms.fpi import FPI
from acme_ext.agents.algorithms.iql import IQL
from acme_ext.agents.algorithms.td3_bc import TD3BC

if TYPE_CHECKING:
    from acme_ext.data import Dataset


@dataclasses.dataclass(frozen=True, kw_only=True)
class Auto(NetworkAlgorithm):
    """Its hyperparameters go to each candidate that trains networks."""

    name = "auto"
    fine_tunes = False

    steps: int = 5000

    def candidates(self, log: Dataset) -> list[Algorithm]:
        """Returns those that suit the log. Of two that do about as well, the earlier is preferred."""
        shared = self.settings(online=False)
        if not log.num_actions:
            return [IQL(**shared), BC(**shared), *(TD3BC(**shared, conservative_weight=x) for x in (10.0, 1.0))]
        networks = [CQL(**shared), CQL(**shared, conservative_weight=0.1), IQL(**shared)]
        cautions = () if FPI.unsuited(log) else (1.0, 3.0, 0.3)
        return [*(FPI(seed=self.seed, discount=self.discount, conservative_weight=x) for x in cautions), *networks]
