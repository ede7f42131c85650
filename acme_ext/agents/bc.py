"""Behaviour cloning: imitates the logging policy, and ignores the rewards."""

from __future__ import annotations

from typing import Any

from dm_env import specs

from acme_ext.agents.parts import Parts, Shapes
from acme_ext.agents.settings import Settings
from acme_ext.learners import BCLearner
from acme_ext.networks import CategoricalPolicy, PolicyNetwork, QNetwork, create_variables


def build(shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
    """Makes the network and the learner."""
    shared: dict[str, Any] = {"scaling": shapes.scaling, "seed": settings.seed}
    if isinstance(shapes.actions, specs.DiscreteArray):
        network = QNetwork(shapes.actions.num_values, settings.hidden, dueling=False, **shared)
        policy = CategoricalPolicy(network)
    else:
        network = policy = PolicyNetwork(shapes.actions, settings.hidden, **shared)
    create_variables(policy, [shapes.observations])
    return Parts(BCLearner(network, dataset, learning_rate=shapes.learning_rate(settings), **options), policy)
