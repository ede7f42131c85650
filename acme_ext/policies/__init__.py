"""A rule, a model, a network or a snapshot as one `Policy` type. Only a snapshot imports TensorFlow.

In the order of use:

    loading    From what a user writes to a `Policy`. The `*_models` make functions of other libraries' models.
    policy     Runs the function over a log in `batches`, or over a table by `recommending`. `columns` finds its
               features by name, `outputs` checks what it returns, and `naming` finds that among the log's actions.
    special    `uniform`, `logged`, `always:`, `column:` and recurrent policies.
    memory     The episodes that a policy was trained on.
    acting     Draws a policy's actions in an environment.
"""

from acme_ext.policies.loading import load_policy
from acme_ext.policies.policy import Policy

__all__ = ["Policy", "load_policy"]
