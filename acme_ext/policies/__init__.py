"""A function, a network, a snapshot or an ONNX file as one `Policy` type. Only a snapshot imports TensorFlow.

In the order of use:

    loading    From what a user writes to a `Policy`. `onnx_models` and `tensorflow_models` make functions of models.
    policy     Runs the function over a log, in `batches`, and has `outputs` check what it returns.
    special    `uniform`, `logged` and recurrent policies.
    acting     Draws a policy's actions in an environment.
"""

from acme_ext.policies.loading import load_policy
from acme_ext.policies.policy import Policy

__all__ = ["Policy", "load_policy"]
