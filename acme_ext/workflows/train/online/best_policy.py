"""The best policy that an online run has had. Q-learning does not improve steadily, and may end on a bad step."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.environments.loading import is_atari
from acme_ext.learners.common.targets import update_target
from acme_ext.networks.variables import get_input_signature
from acme_ext.policies import Policy
from acme_ext.workflows.runtime import stopping

_TESTS = 20
_FEWEST_STEPS_BETWEEN = 2000
_EPISODES_TO_JUDGE = 20
_FEWEST_EPISODES_TO_JUDGE = 3
_ATARI_STEPS_AN_EPISODE = 500_000  # Twenty tests of the longest episode take about this many.


def _steps_between_tests(steps: int) -> int:
    """Returns how often a run of this length tries its policy."""
    return max(_FEWEST_STEPS_BETWEEN, steps // _TESTS)


def rollout_size(env: Any, time_limit: int | None, steps: int) -> dict[str, Any]:
    """Returns the `episodes` and `horizon` that judge the policy of an online run.

    A poor policy can idle through half an hour of an Atari game, so there the size follows the length of the run.
    """
    if not is_atari(env) or time_limit is None:
        return {"episodes": _EPISODES_TO_JUDGE}
    allowance = _steps_between_tests(steps)
    episodes = min(max(steps // _ATARI_STEPS_AN_EPISODE, _FEWEST_EPISODES_TO_JUDGE), _EPISODES_TO_JUDGE)
    return {"episodes": episodes, "horizon": allowance if allowance < time_limit else None}


def compile_policy(network: snt.Module) -> Policy:
    """Returns a policy that follows the network's weights, and acts as a rollout of its snapshot would."""
    return Policy(tf.function(network, input_signature=get_input_signature(network), autograph=False), "policy")


class BestPolicy:
    """Tries the policy at even intervals, and keeps a copy of it whenever it does at least as well as before.

    Attributes:
      network: That copy.
      state: What a checkpoint must hold.
    """

    def __init__(self, policy: snt.Module, judge: Callable[[Policy], float], steps: int) -> None:
        """`judge` returns a policy's mean return, and `steps` is the length of the run."""
        self._policy, self._judge, self._steps = policy, judge, steps
        self._compiled = compile_policy(policy)
        self._score = tf.Variable(-math.inf, dtype=tf.float64, trainable=False)
        self.network = copy.deepcopy(policy)
        self.state = {"best_policy": self.network, "best_return": self._score}

    def challenge(self, before: int, after: int) -> dict[str, float]:
        """Holds a test if one fell due between these steps, and returns its result as part of a learning curve."""
        gap = _steps_between_tests(self._steps)
        if before // gap == after // gap and after < self._steps:
            if self._score == -math.inf:  # Until the first test, a snapshot should hold the newest policy.
                update_target(self.network, self._policy)
            return {}
        with stopping.interruptible():
            score = self._judge(self._compiled)
        if score >= self._score:
            self._score.assign(score)
            update_target(self.network, self._policy)
        return {"test_return": score}
