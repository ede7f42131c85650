"""Deep deterministic policy gradient, with soft targets and n-step returns."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import sonnet as snt

from acme_ext.agents.exploration import ActionNoise, Exploration, ParameterNoise
from acme_ext.agents.parts import Parts, Shapes
from acme_ext.agents.settings import Settings
from acme_ext.learners import DDPGLearner
from acme_ext.networks import CriticNetwork, PolicyNetwork, create_variables


def build(shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
    """Makes the networks and the learner."""
    policy, critic = actor_and_critics(shapes, settings, critics=1)
    learner = DDPGLearner(
        policy,
        critic,
        copy.deepcopy(policy),
        copy.deepcopy(critic),
        settings.discount,
        target_update_period=1,
        dataset=dataset,
        target_update_rate=settings.target_update_rate,
        policy_learning_rate=shapes.learning_rate(settings),
        critic_learning_rate=shapes.learning_rate(settings),
        importance_sampling_exponent=0.4,
        **options,
    )
    return Parts(learner, policy, _exploration(policy, shapes, settings))


def actor_and_critics(shapes: Shapes, settings: Settings, critics: int) -> list[snt.Module]:
    """Returns a built policy network, followed by that many critics."""
    options: dict[str, Any] = {"scaling": shapes.scaling, "seed": np.random.default_rng(settings.seed)}
    policy = PolicyNetwork(shapes.actions, settings.hidden, **options)
    create_variables(policy, [shapes.observations])
    return [policy, *(CriticNetwork(shapes.actions, settings.hidden, **options) for _ in range(critics))]


def _exploration(policy: snt.Module, shapes: Shapes, settings: Settings) -> Exploration:
    if settings.noise == "parameter":
        return ParameterNoise(policy, shapes.actions, settings.exploration)
    return ActionNoise(policy, shapes.actions, settings.exploration, theta=0.15 if settings.noise == "ou" else 1.0)
