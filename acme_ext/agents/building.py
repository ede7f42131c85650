"""What an algorithm is built for, and what it is built into. Importing this loads no TensorFlow."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from dm_env import specs

from acme_ext.errors import InputError

if TYPE_CHECKING:
    import sonnet as snt
    from acme.specs import EnvironmentSpec

    from acme_ext.agents.exploration import Exploration
    from acme_ext.data import Dataset
    from acme_ext.data.schema import Label
    from acme_ext.learners import Learner
    from acme_ext.networks import Scaling


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """The shapes and units of a task.

    Attributes:
      observations: Their specs.
      actions: Their spec.
      scaling: Brings observations to about unit size.
      reward_scale: What the rewards that the learner sees have been divided by.
      online: Whether the data comes from acting.
      action_labels: What a log calls its discrete actions.
      earlier_updates: How many updates the run had made that this one fine-tunes.
    """

    observations: Any
    actions: specs.BoundedArray
    scaling: Scaling
    reward_scale: float
    online: bool
    action_labels: tuple[Label, ...] | None = None
    earlier_updates: int = 0

    @classmethod
    def of_log(cls, log: Dataset) -> TaskSpec:
        """Measures a log."""
        from acme_ext.networks import Scaling

        reward_scale = float(np.abs(log.rewards).sum() / max(1, np.count_nonzero(log.rewards))) or 1.0
        has_blanks = any(feature.has_blanks for feature in log.schema.features)  # A stream's sample may have none.
        scaling = Scaling.fit(log.observations, has_blanks, log.schema.level_counts(log.observations))
        labels = log.action_labels
        return cls(log.observation_spec, log.action_spec, scaling, reward_scale, online=False, action_labels=labels)

    @classmethod
    def of_environment(cls, spec: EnvironmentSpec) -> TaskSpec:
        """Takes the scaling from the observations' bounds."""
        from acme_ext.networks import Scaling

        return cls(spec.observations, spec.actions, Scaling.of_specs(spec.observations), reward_scale=1.0, online=True)

    @property
    def num_actions(self) -> int | None:
        """How many discrete actions there are, or None if they are continuous."""
        return self.actions.num_values if isinstance(self.actions, specs.DiscreteArray) else None


@dataclasses.dataclass(frozen=True)
class BuiltAgent:
    """An algorithm, built.

    Attributes:
      learner: Trains the networks.
      policy: Maps observations to actions with no noise. It shares the learner's weights.
      exploration: How to act while training online.
    """

    learner: Learner
    policy: snt.Module
    exploration: Exploration | None = None


def check_spec(spec: Any) -> None:
    """Refuses what is no `EnvironmentSpec`, such as the environment itself."""
    if not (hasattr(spec, "observations") and hasattr(spec, "actions")):
        raise InputError(f"environment_spec is a {type(spec).__name__}. Give acme.make_environment_spec(environment).")
