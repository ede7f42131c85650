"""A rule, a model, a network or a snapshot as one `Policy` type. Only a snapshot imports TensorFlow."""

from acme_ext.policies.loading import load_policy
from acme_ext.policies.policy import Policy

__all__ = ["Policy", "load_policy"]
