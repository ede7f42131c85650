"""Conservative Q-learning from a log of discrete actions."""

from __future__ import annotations

import copy
from typing import Any

from acme_ext.agents import dqn
from acme_ext.agents.parts import Parts, Shapes
from acme_ext.agents.settings import Settings
from acme_ext.learners import CQLLearner


def build(shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
    """Makes the networks and the learner."""
    network, policy = dqn.q_network(shapes, settings)
    learner = CQLLearner(
        network,
        copy.deepcopy(network),
        dataset=dataset,
        conservative_weight=settings.conservative_weight,
        **dqn.q_learning_options(shapes, settings),
        **options,
    )
    return Parts(learner, policy)
