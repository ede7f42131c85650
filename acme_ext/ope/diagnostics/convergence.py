"""Reports a network that had not finished learning."""

from __future__ import annotations

from acme_ext.ope.diagnostics.caveat import Caveat


def not_converged(estimator: str, steps: int) -> Caveat:
    """Reports an estimate that was still moving."""
    return Caveat("not_converged", f"{estimator} was still moving after {steps} updates. Try --steps={2 * steps}.")
