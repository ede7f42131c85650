"""What `evaluate` returns, and its forms as text and as `results.json`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acme_ext import files

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Estimate:
    """One estimator's answer."""

    value: float


@dataclasses.dataclass(frozen=True)
class Caveat:
    """A reason to doubt an estimate.

    Attributes:
      code: A fixed name for programs, such as `not_converged`.
      message: What was seen and what to do about it.
    """

    code: str
    message: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class PolicyReport:
    """The answer for one policy.

    Attributes:
      name: The policy's name.
      value: Its estimated value.
      interval: A 95% interval for the value, if one was computed.
      warnings: Reasons to doubt the value.
      estimates: The answer of each estimator that ran.
    """

    name: str
    value: float
    interval: tuple[float, float] | None = None
    warnings: tuple[Caveat, ...] = ()
    estimates: Mapping[str, Estimate]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report(Mapping[str, PolicyReport]):
    """Maps each policy's name to its answer, in the order given. Printing it gives a ranked table.

    Attributes:
      discount: The discount that the values use.
      horizon: The number of steps that they count, or None for all.
      estimator: The estimator that was asked for.
      policies: The answers.
    """

    discount: float
    horizon: int | None
    estimator: str
    policies: tuple[PolicyReport, ...]

    def __getitem__(self, name: str) -> PolicyReport:
        return {policy.name: policy for policy in self.policies}[name]

    def __iter__(self) -> Iterator[str]:
        return (policy.name for policy in self.policies)

    def __len__(self) -> int:
        return len(self.policies)

    @property
    def question(self) -> str:
        """What the values mean, in words."""
        span = "with no time limit" if self.horizon is None else f"over the first {self.horizon} steps"
        return f"Expected sum of rewards from the log's start states, discounted by {self.discount:g}, {span}."

    def to_json(self) -> dict[str, Any]:
        """Returns the content of `results.json`."""
        return files.jsonable({"format_version": FORMAT_VERSION, "question": self.question, **dataclasses.asdict(self)})

    def __str__(self) -> str:
        ranked = sorted(self.policies, key=lambda policy: -policy.value)
        estimators = list(ranked[0].estimates) if len(ranked[0].estimates) > 1 else []
        digits = decimals([policy.value for policy in ranked])
        rows = [["rank", "policy", "value", *estimators]]
        for rank, policy in enumerate(ranked, start=1):
            values = [policy.value, *(policy.estimates[name].value for name in estimators)]
            rows.append([str(rank), policy.name, *(f"{value:.{digits}f}" for value in values)])
        return f"{self.question}\n\n{table(rows, left=(1,))}"


def decimals(values: Sequence[float]) -> int:
    """Returns how many decimals show the largest value to four figures."""
    largest = max(map(abs, values))
    return max(0, 3 - math.floor(math.log10(largest))) if largest > 1e-12 else 3


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligns cells in columns: to the right, except for the columns in `left`."""
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(f"{c:{'<' if i in left else '>'}{widths[i]}}" for i, c in enumerate(row)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
