"""A function, a network or a snapshot as one `Policy` type. TensorFlow is imported only to load a snapshot."""

from acme_ext.policies.loading import PolicySpec, load_policy, name_policies
from acme_ext.policies.outputs import PolicyOutput
from acme_ext.policies.policy import Policy

__all__ = ["Policy", "PolicyOutput", "PolicySpec", "load_policy", "name_policies"]
