"""What an algorithm is built for, and what it is built into."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs

from acme_ext.agents.exploration import Exploration
from acme_ext.agents.settings import Settings
from acme_ext.data import Dataset
from acme_ext.data.schema import Label
from acme_ext.learners import Learner
from acme_ext.learners.optimizers import LearningRate, annealed
from acme_ext.networks.inputs import Scaling


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The shapes and units of a task.

    Attributes:
      observations: Their specs.
      actions: Their spec.
      scaling: Brings observations to about unit size.
      reward_scale: What the rewards that the learner sees have been divided by.
      online: Whether the data comes from acting.
      action_labels: What a log calls its discrete actions.
    """

    observations: Any
    actions: specs.BoundedArray
    scaling: Scaling
    reward_scale: float
    online: bool
    action_labels: tuple[Label, ...] | None = None

    @classmethod
    def of_log(cls, log: Dataset) -> Shapes:
        """Measures a log."""
        reward_scale = float(np.abs(log.rewards).sum() / max(1, np.count_nonzero(log.rewards))) or 1.0
        has_blanks = any(feature.has_blanks for feature in log.schema.features)  # A stream's sample may have none.
        scaling, labels = Scaling.fit(log.observations, has_blanks), log.action_labels
        return cls(log.observation_spec, log.action_spec, scaling, reward_scale, online=False, action_labels=labels)

    @classmethod
    def of_environment(cls, spec: specs.EnvironmentSpec) -> Shapes:
        """Takes the scaling from the observations' bounds."""
        return cls(spec.observations, spec.actions, Scaling.of_specs(spec.observations), reward_scale=1.0, online=True)

    def learning_rate(self, settings: Settings) -> LearningRate:
        """Returns a rate that has fallen almost to 0 by the last update, so that the final policy has settled."""
        updates = settings.steps // settings.observations_per_step if self.online else settings.steps
        rate = annealed(settings.learning_rate, updates + 1)
        return lambda done: rate(tf.minimum(done, updates))


@dataclasses.dataclass(frozen=True)
class Parts:
    """An algorithm, built.

    Attributes:
      learner: Trains the networks.
      policy: Maps observations to actions with no noise. It shares the learner's weights.
      exploration: How to act while training online.
    """

    learner: Learner
    policy: snt.Module
    exploration: Exploration | None = None
