"""What each of several budgets would buy."""

from __future__ import annotations

import dataclasses

from acme_ext.ope import EvaluationTask
from acme_ext.ope.assessment import assess
from acme_ext.ope.inference import verdicts
from acme_ext.ope.inference.measurement import Estimate, Measurement
from acme_ext.ope.request import Request
from acme_ext.workflows.evaluate import questions


@dataclasses.dataclass(frozen=True)
class Point:
    """What one policy spends and, against the baseline, gains in an episode."""

    spending: Estimate
    gain: Estimate

    @classmethod
    def measure(cls, task: EvaluationTask, column: str, baseline: Measurement) -> Point:
        """Values the task's policy."""
        cost = questions.metric(task.log, column).ask(task)
        gain = verdicts.difference(task, assess(task, Request()).answer, baseline)
        return cls(verdicts.feasible(cost, assess(cost, Request()).answer), gain)


@dataclasses.dataclass(frozen=True)
class Frontier:
    """A policy that was trained with a limit, and those that other limits give.

    Attributes:
      column: The column that is limited.
      limit: The limit that was given.
      chosen: The policy itself.
      points: All of them, in the order of their spending.
    """

    column: str
    limit: float
    chosen: Point
    points: tuple[Point, ...]
