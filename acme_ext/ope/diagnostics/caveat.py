"""What every check returns, if it finds something."""

from __future__ import annotations

import dataclasses

GRAVE = frozenset({"poor_coverage", "out_of_range", "not_markov", "history_ignored", "leak", "contradicted"})
"""The codes that void an interval, so that no decision is made."""

COLLECT = "Log episodes of a policy closer to this one, or with more exploration."


@dataclasses.dataclass(frozen=True)
class Caveat:
    """A reason to doubt an estimate.

    Attributes:
      code: A fixed name for programs, such as `not_converged`.
      message: What was seen and what to do about it.
    """

    code: str
    message: str

    @property
    def is_grave(self) -> bool:
        return self.code in GRAVE
