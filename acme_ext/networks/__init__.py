"""Sonnet networks, and the functions that build them."""

from acme_ext.networks.control import (
    CategoricalPolicy,
    CriticNetwork,
    DuelingHead,
    GreedyPolicy,
    PolicyNetwork,
    QNetwork,
)
from acme_ext.networks.value import StateActionFeatures, ValueFunction
from acme_ext.networks.variables import create_variables, get_input_signature

__all__ = [
    "CategoricalPolicy",
    "CriticNetwork",
    "DuelingHead",
    "GreedyPolicy",
    "PolicyNetwork",
    "QNetwork",
    "StateActionFeatures",
    "ValueFunction",
    "create_variables",
    "get_input_signature",
]
