"""TD3 with a behaviour cloning term, from a log of continuous actions."""

from __future__ import annotations

from typing import Any

from acme_ext.agents import ddpg
from acme_ext.agents.parts import Parts, Shapes
from acme_ext.agents.settings import Settings
from acme_ext.learners import TD3BCLearner


def build(shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
    """Makes the networks and the learner."""
    policy, *critics = ddpg.actor_and_critics(shapes, settings, critics=2)
    learner = TD3BCLearner(
        policy,
        critics,
        settings.discount,
        dataset,
        action_spec=shapes.actions,
        learning_rate=shapes.learning_rate(settings),
        target_update_rate=settings.target_update_rate,
        conservative_weight=settings.conservative_weight,
        **options,
    )
    return Parts(learner, policy)
