"""With a horizon, Q and ω depend on the step. Any row can serve any step, since the dynamics ignore the clock.

Arrays over stages are `[S + 1, N]`. The first S rows are means over stretches of the steps, and the last is at each
row's own step. With no horizon, that last is all there is.
"""

from __future__ import annotations

import numpy as np

from acme_ext.ope.task import EvaluationTask

_MOST = 8  # Q moves by about an eighth of its range within one. That costs a little precision, and adds no bias.


def stretches(task: EvaluationTask) -> list[np.ndarray]:
    """Returns the steps in each of the S stretches."""
    return [] if task.horizon is None else np.array_split(np.arange(task.horizon), min(task.horizon, _MOST))


def steps_left(task: EvaluationTask) -> np.ndarray:
    """Returns the most steps that remain at each stage `[S + 1, N]`."""
    own = task.log.steps
    firsts = [np.full(len(own), steps[0]) for steps in stretches(task)]
    return np.maximum((task.horizon or np.inf) - np.array([*firsts, own]), 1)
