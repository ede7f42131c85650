"""What estimators are built from. Each is a function of the task, fitted on first use and then shared."""

from typing import TYPE_CHECKING

from acme_ext._utils import lazy

__all__ = ["importance_ratios", "logging_policy", "q_function", "stitched_ratios"]

if TYPE_CHECKING:
    from acme_ext.ope.estimators.registry import q_function
    from acme_ext.ope.nuisances.logger.models import logging_policy
    from acme_ext.ope.nuisances.logger.propensities import importance_ratios
    from acme_ext.ope.nuisances.ratios.nearest_neighbours import stitched_ratios
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "importance_ratios": "logger.propensities",
            "logging_policy": "logger.models",
            "q_function": ".estimators.registry",
            "stitched_ratios": "ratios.nearest_neighbours",
        },
    )
