"""Sonnet networks, and the functions that build them."""

from acme_ext.networks.value import StateActionFeatures, ValueFunction
from acme_ext.networks.variables import create_variables, get_input_signature

__all__ = ["StateActionFeatures", "ValueFunction", "create_variables", "get_input_signature"]
