"""Offline reinforcement learning on TensorFlow and Acme: a log and some policies go in, their values come out.

Each name is imported when it is first used, so `import acme_ext` loads no TensorFlow.
"""

from typing import TYPE_CHECKING

from acme_ext._utils import lazy
from acme_ext._utils.version import __version__

__all__ = [
    "Dataset",
    "Policy",
    "Report",
    "Rollout",
    "__version__",
    "evaluate",
    "load_dataset",
    "load_policy",
    "rollout",
    "train",
]

if TYPE_CHECKING:
    from acme_ext.data import Dataset, load_dataset
    from acme_ext.policies import Policy, load_policy
    from acme_ext.workflows.evaluate.report import Report
    from acme_ext.workflows.evaluate.workflow import evaluate
    from acme_ext.workflows.rollout.workflow import Rollout, rollout
    from acme_ext.workflows.train.workflow import train
else:  # Hidden from type checkers, which would otherwise accept any misspelt name.
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Dataset": "data",
            "Policy": "policies",
            "Report": "workflows.evaluate.report",
            "Rollout": "workflows.rollout.workflow",
            "evaluate": "workflows.evaluate.workflow",
            "load_dataset": "data",
            "load_policy": "policies",
            "rollout": "workflows.rollout.workflow",
            "train": "workflows.train.workflow",
        },
    )
