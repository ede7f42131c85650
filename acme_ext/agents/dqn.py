"""Double DQN with a dueling head and n-step returns."""

from __future__ import annotations

import copy
from typing import Any

import sonnet as snt

from acme_ext.agents.exploration import EpsilonGreedy
from acme_ext.agents.parts import Parts, Shapes
from acme_ext.agents.settings import Settings
from acme_ext.learners import DQNLearner
from acme_ext.networks import GreedyPolicy, QNetwork, create_variables, nature_dqn

_SHARE_SPENT_EXPLORING = 0.15
_LONGEST_SIDE = 128  # At 480x640, the Nature network's first matrix would hold 139 million weights.


def build(shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
    """Makes the networks and the learner."""
    network, policy = q_network(shapes, settings)
    learner = DQNLearner(
        network,
        copy.deepcopy(network),
        importance_sampling_exponent=0.4,
        dataset=dataset,
        **q_learning_options(shapes, settings),
        **options,
    )
    decay_steps = _SHARE_SPENT_EXPLORING * settings.steps
    return Parts(learner, policy, EpsilonGreedy(policy, shapes.actions, settings.exploration, decay_steps))


def q_network(shapes: Shapes, settings: Settings) -> tuple[snt.Module, snt.Module]:
    """Returns a Q network, and its greedy policy, whose Q-values are in the rewards' own units."""
    options: dict[str, Any] = {"dueling": settings.dueling, "scaling": shapes.scaling, "seed": settings.seed}
    if settings.encoder == "nature":
        nature_dqn.check_fits(shapes.observations)
        network = nature_dqn.NatureDQN(
            shapes.actions.num_values, settings.hidden, longest_side=_LONGEST_SIDE, **options
        )
    else:
        network = QNetwork(shapes.actions.num_values, settings.hidden, **options)
    policy = GreedyPolicy(snt.Sequential([network, lambda values: shapes.reward_scale * values]))
    create_variables(policy, [shapes.observations])
    return network, policy


def q_learning_options(shapes: Shapes, settings: Settings) -> dict[str, Any]:
    """Returns the keywords that DQN's learner and CQL's have in common."""
    return {
        "discount": settings.discount,
        "learning_rate": shapes.learning_rate(settings),
        "target_update_period": 1,
        "target_update_rate": settings.target_update_rate,
        "huber_loss_parameter": 1.0 if settings.loss == "huber" else None,
    }
