"""Sonnet networks, and the functions that build them."""

from typing import TYPE_CHECKING

from acme_ext._utils import lazy
from acme_ext.networks.builders.functions import get_regularizer
from acme_ext.networks.builders.initializers import get_initializer
from acme_ext.networks.builders.layers import get_layer
from acme_ext.networks.control import (
    CategoricalPolicy,
    CriticNetwork,
    GaussianPolicy,
    GreedyPolicy,
    PolicyNetwork,
    QNetwork,
    SquashedGaussianPolicy,
)
from acme_ext.networks.layers.inputs import Scaling
from acme_ext.networks.layers.normalization import Normalizer
from acme_ext.networks.nature_dqn import get_net, get_workload
from acme_ext.networks.value import StateActionFeatures, ValueFunction
from acme_ext.networks.variables import SavedNames, create_variables, get_input_signature

__all__ = [
    "Actor",
    "CategoricalPolicy",
    "Critic",
    "CriticNetwork",
    "GaussianPolicy",
    "GreedyPolicy",
    "NoisyLinear",
    "Normalizer",
    "PolicyNetwork",
    "QNetwork",
    "ReparameterizedStochasticConnector",
    "SavedNames",
    "Scaling",
    "SquashedGaussianPolicy",
    "StateActionFeatures",
    "StochasticConnector",
    "ValueFunction",
    "create_variables",
    "get_initializer",
    "get_input_signature",
    "get_layer",
    "get_net",
    "get_regularizer",
    "get_rnn_cell",
    "get_workload",
]

if TYPE_CHECKING:
    from acme_ext.components.cells import get_rnn_cell
    from acme_ext.components.connectors import ReparameterizedStochasticConnector, StochasticConnector
    from acme_ext.components.knob_networks import Actor, Critic
    from acme_ext.components.noisy import NoisyLinear
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Actor": ".components.knob_networks",
            "Critic": ".components.knob_networks",
            "NoisyLinear": ".components.noisy",
            "ReparameterizedStochasticConnector": ".components.connectors",
            "StochasticConnector": ".components.connectors",
            "get_rnn_cell": ".components.cells",
        },
    )
