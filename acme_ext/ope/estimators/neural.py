"""What the estimators that train a Q network share."""

from __future__ import annotations

import abc
import dataclasses
from typing import TYPE_CHECKING

from acme_ext.descriptions import Network, read_network
from acme_ext.errors import check_count
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.task import EvaluationTask

if TYPE_CHECKING:
    from acme_ext.ope.nuisances.neural.ensemble import QEnsemble


@dataclasses.dataclass(kw_only=True)
class NeuralMethod(DirectMethod["QEnsemble"]):
    """A setting that is left out takes the value of `evaluate`'s option of that name.

    Attributes:
      steps: The number of updates.
      network: A JSON or YAML file that describes the hidden layers of Q, or a dict.
    """

    steps: int | None = None
    network: Network | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._options: dict[str, object] = {}
        if self.steps is not None:
            self._options["steps"] = check_count("steps", self.steps)
        if self.network is not None:
            self._options["network"] = read_network(self.network)

    @abc.abstractmethod
    def train(self, task: EvaluationTask) -> QEnsemble:
        """Returns the policy's Q function, trained as the task's options say."""

    def fit(self, task: EvaluationTask) -> QEnsemble:
        return self.train(task.with_options(**self._options))
