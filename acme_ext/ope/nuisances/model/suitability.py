"""The logs and the policies that a model can serve. Importing this loads no TensorFlow."""

from __future__ import annotations

import tree

from acme_ext.ope.nuisances.features.columns import WIDEST_ARRAY
from acme_ext.ope.task import EvaluationTask

_MOST_ACTIONS = 1000


def unsuited(task: EvaluationTask) -> str | None:
    """Says why the policy cannot be run in a model of this log, if so."""
    if sum(leaf[0].size for leaf in tree.flatten(task.log.observations)) > WIDEST_ARRAY:
        return f"It models observations of at most {WIDEST_ARRAY} numbers."
    if task.log.sample_weights is not None:
        return "It takes no sample weights."
    if task.log.schema.has_codes:
        return "It cannot draw the next level of a category that has over 256."
    if (task.log.num_actions or 0) > _MOST_ACTIONS:
        return f"It takes at most {_MOST_ACTIONS:,} actions."
    if task.target.in_log_only:
        return "It must run the policy in new states, but this one is known only in the log's."
    return None
