"""The policy that an online run keeps. Q-learning does not improve steadily, and may end on a bad step."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.environments.loading import is_atari
from acme_ext.learners.common.targets import update_target
from acme_ext.policies import Policy
from acme_ext.workflows.train.testing import TESTS, Testing, compile_policy

_FEWEST_STEPS_BETWEEN = 2000
_EPISODES_TO_JUDGE = 20
_FEWEST_EPISODES_TO_JUDGE = 3
_ATARI_STEPS_AN_EPISODE = 500_000  # Twenty tests of the longest episode take about this many.

Judge = Callable[[Policy], dict[str, float]]
"""Tests a policy, and returns its part of a row of the learning curve. That is empty if the test was given up."""


def _steps_between_tests(steps: int) -> int:
    """Returns how often a run of this length tries its policy."""
    return max(_FEWEST_STEPS_BETWEEN, steps // TESTS)


def rollout_size(env: Any, time_limit: int | None, steps: int) -> dict[str, Any]:
    """Returns the `episodes` and `horizon` that judge the policy of an online run.

    A poor policy can idle through half an hour of an Atari game, so there the size follows the length of the run.
    """
    if not is_atari(env) or time_limit is None:
        return {"episodes": _EPISODES_TO_JUDGE}
    allowance = _steps_between_tests(steps)
    episodes = min(max(steps // _ATARI_STEPS_AN_EPISODE, _FEWEST_EPISODES_TO_JUDGE), _EPISODES_TO_JUDGE)
    return {"episodes": episodes, "horizon": allowance if allowance < time_limit else None}


class BestPolicy:
    """Tries the policy at even intervals, and keeps a copy of the best one so far, or if asked of the last.

    Attributes:
      network: That copy.
      state: What a checkpoint must hold.
    """

    def __init__(self, policy: snt.Module, judge: Judge, steps: int, testing: Testing) -> None:
        """`steps` is the length of the run."""
        self._policy = policy
        self._judge = judge
        self._steps = steps
        self._gap = testing.every or _steps_between_tests(steps)
        self._keeps_last = testing.keep == "last"
        self._compiled = compile_policy(policy)
        self._score = tf.Variable(-math.inf, dtype=tf.float64, trainable=False)
        self.network = copy.deepcopy(policy)
        self.state = {"best_policy": self.network, "best_return": self._score}

    def challenge(self, before: int, after: int) -> dict[str, float]:
        """Holds a test if one fell due between these steps, and returns its result as part of a learning curve."""
        is_due = before // self._gap != after // self._gap or after >= self._steps
        result = self.test() if is_due else {}
        if self._keeps_last or self._score == -math.inf:  # Until the first test, the newest is the best.
            update_target(self.network, self._policy)
        return result

    def test(self) -> dict[str, float]:
        """Holds a test now."""
        result = self._judge(self._compiled)
        if result and result["test_return"] >= self._score:
            self._score.assign(result["test_return"])
            update_target(self.network, self._policy)
        return result
