"""Plays a policy while it trains, for the learning curve."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from acme_ext._utils import watchdog
from acme_ext.errors import InputWarning
from acme_ext.policies import Policy
from acme_ext.workflows.rollout.workflow import Rollout
from acme_ext.workflows.runtime import stopping

if TYPE_CHECKING:
    import sonnet as snt

_T = TypeVar("_T")

TESTS = 20
"""How many a run has by default."""


@dataclasses.dataclass(frozen=True)
class Testing:
    """The options `eval_env`, `eval_every`, `eval_episodes` and `keep` of `train`."""

    env: Any = None
    every: int | None = None
    episodes: int | None = None
    keep: str | None = None


def compile_policy(network: snt.Module) -> Policy:
    """Returns a policy that follows the network's weights, and acts as a rollout of its snapshot would."""
    import tensorflow as tf

    from acme_ext.networks.variables import get_input_signature

    function = tf.function(network, input_signature=get_input_signature(network), autograph=False)
    return Policy(function, "policy", schema=getattr(network, "schema", None))


def unless_it_hangs(test: Callable[[], _T]) -> _T | None:
    """Holds a test, which may be interrupted. One whose environment stops answering is given up, with a warning."""
    try:
        with stopping.interruptible(), watchdog.watching():
            return test()
    except watchdog.HangError as error:
        warnings.warn(f"{error} That test was left out.", InputWarning, stacklevel=2)
        return None


def as_row(test: Rollout | None) -> dict[str, float]:
    """Returns a test's part of a row of the learning curve."""
    if test is None:
        return {}
    score = {} if test.normalized_score is None else {"test_normalized_score": test.normalized_score}
    return {"test_return": test.mean_return, **score}
