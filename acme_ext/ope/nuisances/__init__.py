"""What estimators are built from. Each is fitted on first use, and then shared."""

from acme_ext import lazy

__all__ = ["affinity", "direct_method", "dynamics", "importance_ratios", "importance_weights"]
__all__ += ["logging_policy", "propensities", "q_function", "stitched_ratios"]
__getattr__, __dir__ = lazy.exports(__name__, dict.fromkeys(__all__, "shared"))
