"""Fitted networks as a user takes them away: in the log's own units, and at the question's full horizon."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks import StateActionFeatures, create_variables
from acme_ext.ope.fit import Fit, Member
from acme_ext.ope.question import Question, clock, in_name_order, with_clock


def snapshots(question: Question, fit: Fit, dfiv: Fit | None) -> dict[str, snt.Module]:
    """Returns `value_func`, and `instrumental_feature` if DFIV ran. Both take `(observation, action)`."""
    modules = {"value_func": _Value(question, fit.members)}
    if dfiv is not None and dfiv.instruments is not None:
        modules["instrumental_feature"] = _Features(question, dfiv.instruments)
    for module in modules.values():
        create_variables(module, [question.log.observation_spec, question.log.action_spec])
        module.schema = question.log.schema
    return modules


class _Features(snt.Module):
    def __init__(self, question: Question, features: StateActionFeatures) -> None:
        super().__init__(name="features")
        self._features, self._schema = features, None if question.network else question.log.schema
        self._clock = None if question.horizon is None else clock(np.array([question.horizon]))

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        if self._schema is not None:
            observation = in_name_order(self._schema, observation, tf.gather)
        if self._clock is not None:
            rows = tf.shape(tree.flatten(observation)[0])[0]
            observation = with_clock(observation, tf.tile(self._clock, [rows, 1]))
        return self._features(observation, action)


class _Value(snt.Module):
    """The mean of the members' Q."""

    def __init__(self, question: Question, members: Sequence[Member]) -> None:
        super().__init__(name="value_func")
        self._features = [_Features(question, member.features) for member in members]
        self._weight = np.concatenate([member.weight for member in members])[:, None] * question.scale / len(members)
        self._offset = question.offset

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        features = tf.concat([features(observation, action) for features in self._features], axis=1)
        return tf.cast(self._offset + tf.cast(features, tf.float64) @ self._weight, tf.float32)
