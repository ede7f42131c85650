"""A function, a network, a snapshot or an ONNX file as one `Policy` type. Only a snapshot imports TensorFlow."""

from acme_ext.policies.loading import PolicySpec, load_policy, name_policies
from acme_ext.policies.outputs import PolicyOutput
from acme_ext.policies.policy import Policy

__all__ = ["Policy", "PolicyOutput", "PolicySpec", "load_policy", "name_policies"]
