"""Offline reinforcement learning on TensorFlow and Acme: a log and some policies go in, their values come out.

Each name is imported when it is first used, so `import acme_ext` loads no TensorFlow.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = ["Dataset", "Policy", "Report", "__version__", "evaluate", "load_dataset", "load_policy"]

_MODULES = {
    "Dataset": "acme_ext.data",
    "Policy": "acme_ext.policies",
    "Report": "acme_ext.workflows.report",
    "evaluate": "acme_ext.workflows.evaluate",
    "load_dataset": "acme_ext.data",
    "load_policy": "acme_ext.policies",
}

if TYPE_CHECKING:
    from acme_ext.data import Dataset, load_dataset
    from acme_ext.policies import Policy, load_policy
    from acme_ext.workflows.evaluate import evaluate
    from acme_ext.workflows.report import Report
else:  # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
