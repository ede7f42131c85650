"""REINFORCE with a learned baseline."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from acme_ext.agents.algorithms.base import NetworkAlgorithm
from acme_ext.errors import InputError

if TYPE_CHECKING:
    from acme import specs

    from acme_ext.agents.agent import Agent


@dataclasses.dataclass(frozen=True, kw_only=True)
class PG(NetworkAlgorithm):
    """Updates once whole episodes hold `batch_size` steps."""

    name, online, on_policy = "pg", True, True

    steps: int = 50_000
    learning_rate: float = 3e-3
    batch_size: int = 1
    hidden_sizes: Sequence[int] = (64, 64)

    def make_agent(self, spec: specs.EnvironmentSpec, replay: str, **options: Any) -> Agent:
        from acme_ext.agents.pg import PGAgent

        if replay != "memory":
            raise InputError("replay has no effect on pg, which keeps only its latest episodes. Leave it out.")
        return PGAgent(spec, hparams=hparams_of(self), batch_size=self.batch_size, **options)


def hparams_of(algorithm: NetworkAlgorithm) -> dict[str, Any]:
    """Returns the hyperparameters of a `PGAgent` that an algorithm's stand for."""
    names = ("learning_rate", "steps", "seed", "hidden_sizes" if algorithm.network is None else "network")
    return {"discount_factor": algorithm.discount, **{name: getattr(algorithm, name) for name in names}}
