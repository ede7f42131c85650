"""The base class for a network estimator of your own."""

from __future__ import annotations

import abc
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext._utils import source
from acme_ext.data import Dataset
from acme_ext.data.continuity import logged_next_actions
from acme_ext.errors import InputError, check_range
from acme_ext.learners.evaluation.from_loss import EvaluationBatch, Losses, LossLearner
from acme_ext.networks import StateActionFeatures, ValueFunction, create_variables
from acme_ext.ope.estimators.common.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import narrow_share, new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class NetworkEstimator(NeuralMethod):
    """Give it `networks` and a `loss`. It trains them, saves and resumes, draws curves, and answers with their Q.

    Its interval reaches the doubly robust score of that Q, so it is wide where training has failed. Each annotated
    attribute of a subclass is a setting: a keyword of its constructor, which a flag or a grid can change.

    Attributes:
      learning_rate: Adam's, at the start of each cycle.
      target_update_rate: The share by which `target_value_func` follows each update.
    """

    learning_rate: float = 3e-3
    target_update_rate: float = 0.1

    def __init_subclass__(cls, **options: Any) -> None:
        """Makes it a dataclass, in which `name = "mine"` gives a new default though it has no annotation."""
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            raise InputError(f"{cls.__name__} has an __init__. Declare each setting in its body, as `rate: float = 1`.")
        redefined = {name: field.type for name, field in cls.__dataclass_fields__.items() if name in vars(cls)}
        cls.__annotations__ = redefined | inspect.get_annotations(cls)
        cls.__annotations__.pop("grid", None)
        for name in cls.__annotations__:
            if isinstance(default := vars(cls).get(name), list):
                setattr(cls, name, tuple(default))
        dataclasses.dataclass(kw_only=True)(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        if ignored := [x for x in ("network", "hidden_sizes") if getattr(self, x) and getattr(type(self), x) is None]:
            raise InputError(
                f"{self.name} would ignore {ignored[0]}. Give it a default in the class, and read it there."
            )
        check_range("learning_rate", self.learning_rate, 0)
        check_range("target_update_rate", self.target_update_rate, 0, 1)

    @abc.abstractmethod
    def networks(self, data: Dataset, seed: int) -> Mapping[str, snt.Module]:
        """Returns new networks by name. `value_func` must be Q, which maps `(observation, action)` to one number.

        `data` is the log as the networks will see it. Under a horizon, its observations also hold a clock.
        """

    @abc.abstractmethod
    def loss(self, networks: Mapping[str, snt.Module], batch: EvaluationBatch) -> Losses:
        """Returns one scalar for all the networks to lower, or one for each by its name. It runs in a graph.

        The networks also hold `target_value_func`, a slow copy of Q.
        """

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self, BellmanSystem(task)).finish()


class _Training(Training):
    uses_modes = True  # That is up to the loss.

    def __init__(self, method: NetworkEstimator, system: BellmanSystem) -> None:
        self._method = method
        data = system.rows.data
        self._networks = method.networks(data, system.task.options.seed)
        if not (isinstance(self._networks, Mapping) and isinstance(self._networks.get("value_func"), tf.Module)):
            raise InputError(f"The networks of {method.name} lack Q. Return a dict with a Sonnet module as value_func.")
        system.transitions.extras.update(logged_next_actions(data))
        others = new_features(system, None, role=1, share=narrow_share(system))
        create_variables(others, [data.observation_spec, data.action_spec])
        value_func = ValueFunction(_QAmongFeatures(self._networks["value_func"], others))
        value_func.weight[0, 0].assign(1)
        super().__init__(method.plan(1, source.digest(type(method))), system, value_func, "own")

    def make_learner(self, **options: Any) -> LossLearner:
        method = self._method
        options |= {"learning_rate": self.rate(method.learning_rate), "target_update_rate": method.target_update_rate}
        return LossLearner(self._networks, method.loss, self.task.discount, **options)


class _QAmongFeatures(snt.Module):
    """Any Q as the first of some features. The rest have no weight in it, and give the ω that checks it for bias."""

    def __init__(self, value_func: snt.Module, others: StateActionFeatures) -> None:
        super().__init__(name="q_among_features")
        self._value_func = value_func
        self.others = others

    def feature_dim(self) -> int:
        return 1 + self.others.feature_dim()

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        if self.others.takes_probabilities and action.dtype.is_floating:
            chances = tf.unstack(tf.cast(action, tf.float32), axis=1)
            values = [self._q(observation, tf.fill(tf.shape(each), index)) for index, each in enumerate(chances)]
            q = tf.reduce_sum(tf.stack(chances) * tf.stack(values), axis=0)
        else:
            q = self._q(observation, action)
        return tf.concat([q[:, None], self.others(observation, action)], axis=1)

    def _q(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(self._value_func(observation, action), tf.float32), [-1])
