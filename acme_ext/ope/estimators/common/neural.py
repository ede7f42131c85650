"""What the estimators that train networks share."""

from __future__ import annotations

import abc
import dataclasses
import hashlib
from collections.abc import Sequence
from typing import ClassVar

from acme_ext._utils.descriptions import Network, read_network
from acme_ext.errors import InputError, check_choice, check_count
from acme_ext.ope.estimators.common.base import Configurable, DirectMethod
from acme_ext.ope.nuisances.neural.cycles import Plan
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.training import LastLayer
from acme_ext.ope.task import EvaluationTask

_LAST_LAYERS = {"own": "by its own objective", "lstd": "by the shared LSTD solve on its features"}


@dataclasses.dataclass(kw_only=True)
class Trained(Configurable):
    """An estimator that trains networks. `steps` and `network` default to the options of `evaluate`.

    Attributes:
      steps: The number of updates. By default, until the estimate settles.
      network: A JSON or YAML file that describes the hidden layers, or a dict.
      hidden_sizes: Or else their widths. By default there are two, and the last is narrower the more actions there are.
      batch_size: The rows in an update.
    """

    steps: int | None = None
    network: Network | None = None
    hidden_sizes: Sequence[int] | None = None
    batch_size: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        self._options: dict[str, object] = {}
        if self.steps is not None:
            self._options["steps"] = check_count("steps", self.steps)
        if self.network is not None:
            self._options["network"] = read_network(self.network)
        if self.network is not None and self.hidden_sizes is not None:
            raise InputError(f"{self.name} has both network and hidden_sizes, which say the same thing. Give one.")
        self.hidden_sizes = check_sizes("hidden_sizes", self.hidden_sizes)
        check_count("batch_size", self.batch_size, low=2)

    def with_options(self, task: EvaluationTask) -> EvaluationTask:
        """Returns the task with its own `steps` and `network`."""
        return task.with_options(**self._options)

    def plan(self, pace: float, *more: object) -> Plan:
        """Files its checkpoints under all that shapes them, which may be `more` than its settings."""
        shaping = [item for item in self.changed_settings.items() if item[0] not in self._keep_checkpoints]
        digest = hashlib.sha256(repr([*shaping, *more]).encode()).hexdigest()[:8]
        return Plan(self.name, f"-{digest}" if shaping or more else "", self.batch_size, pace)

    _keep_checkpoints: ClassVar = ("name", "steps", "warm_start")


@dataclasses.dataclass(kw_only=True)
class NeuralMethod(Trained, DirectMethod[QEnsemble]):
    """An estimator that trains a Q network."""

    @abc.abstractmethod
    def train(self, task: EvaluationTask) -> QEnsemble:
        """Returns the policy's Q function, trained as the task's options say."""

    def fit(self, task: EvaluationTask) -> QEnsemble:
        return self.train(self.with_options(task))


@dataclasses.dataclass(kw_only=True)
class TwoEndings(NeuralMethod):
    """One whose last layer can be found in either of two ways.

    Attributes:
      last_layer: `own` answers by the method's own objective. `lstd` answers by the solve that all can share.
    """

    last_layer: LastLayer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ending = check_choice("last_layer", self.ending, LastLayer)
        self.title = f"{type(self).title}, answering {_LAST_LAYERS[ending]}"

    @property
    def ending(self) -> LastLayer:
        """`last_layer`, or its default."""
        return self.get_settings()["last_layer"]

    def explain(self, task: EvaluationTask) -> str:
        return f"{super().explain(task)} It answers {_LAST_LAYERS[self.ending]}."


def check_sizes(name: str, sizes: Sequence[int] | int | None) -> tuple[int, ...] | None:
    """Returns the widths of some layers."""
    if sizes is None:
        return None
    if not (widths := sizes if isinstance(sizes, list | tuple) else [sizes]):
        raise InputError(f"{name} is empty. Give one or more widths, such as 64x64.")
    return tuple(check_count(name, width) for width in widths)
