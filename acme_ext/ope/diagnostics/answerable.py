"""Questions that a log cannot answer, however well it is fitted. The log's cut steps have been completed."""

from __future__ import annotations

import numpy as np
import tree

from acme_ext.data import Dataset
from acme_ext.data.episodes import present_values
from acme_ext.ope.target import loose_ends

_MOST_GAPS = 0.002
_MOST_BEYOND = 0.1
_WIDEST = 4096  # A wider array is an image, which holds no clock.


def refusal(log: Dataset, discount: float, horizon: int | None) -> str | None:
    """Returns why any value would be wrong, and what to do instead."""
    if reason := flaw(log):
        return f"No value from this log would be right. {reason}"
    if horizon is None and _is_endless(log, discount):
        return (
            "With discount 1 the sum of rewards has no end, since no episode of the log terminates. "
            "Give --horizon, or a --discount below 1."
        )
    if (share := share_beyond_the_clock(log, discount, horizon)) > _MOST_BEYOND:
        return (
            "Part of the observation is a clock: it moves on at every step, and episodes are cut at its last reading. "
            f"The log cannot tell what happens after that, though it would have {share:.0%} of the weight. Give "
            f"--horizon={log.episode_lengths.max()} or less, or if the clock does not matter, leave it out of the "
            "observation."
        )
    return None


def refusal_with_memory(log: Dataset, discount: float, horizon: int | None) -> str | None:
    """Returns why a policy that remembers cannot be valued. Q is no function of the observation alone for it."""
    if log.num_actions is None or has_gaps(log):
        return "That takes importance sampling, and so discrete actions and whole episodes. Use `rollout`."
    cut = log.last_rows[log.truncated & (log.episode_lengths < (horizon or np.inf))]
    beyond = discount * present_values(log.steps, discount, None, log.step_discounts)[cut].sum() / log.num_episodes
    if beyond > 0.01:
        return f"It can be followed only as far as the log goes. Give --horizon={log.steps[cut].min() + 1} or less."
    return None


def flaw(log: Dataset) -> str | None:
    """Returns what the reader found that spoils every value."""
    return next((problem.message for problem in log.reading.problems if problem.spoils_values), None)


def needs_horizon(log: Dataset, discount: float) -> bool:
    """Returns whether the log tells a value only over a number of steps."""
    return _is_endless(log, discount) or share_beyond_the_clock(log, discount, None) > _MOST_BEYOND


def has_gaps(log: Dataset) -> bool:
    """Returns whether so many steps are missing within episodes that their sums of rewards are off."""
    counted = sum(problem.count for problem in log.reading.problems if problem.kind == "step_gap")
    return max(counted, len(loose_ends(log)) - log.num_episodes) > _MOST_GAPS * log.num_transitions


def share_beyond_the_clock(log: Dataset, discount: float, horizon: int | None) -> float:
    """Returns the discounted chance that an episode outlasts the last reading of a column that only ever moves on."""
    steps = log.steps
    last = log.last_rows
    earlier = np.flatnonzero(steps > 0) - 1
    beyond = np.zeros(log.num_episodes, bool)
    for leaf in tree.flatten(log.observations):
        if leaf[0].size <= _WIDEST and earlier.size:
            values = leaf.reshape(len(leaf), -1)
            for moves_on, end in ((np.greater, np.max), (np.less, np.min)):
                clocks = values[:, moves_on(values[earlier + 1], values[earlier]).all(0)]
                beyond |= (clocks[last] == end(clocks, axis=0)).any(1)
    rows = last[beyond & log.truncated & (log.episode_lengths < (horizon or np.inf))]
    # Kaplan and Meier's estimate, since most episodes may have been cut sooner.
    at_risk = np.bincount(steps)
    ended = np.bincount(steps[last[log.terminated]], minlength=len(at_risk))
    leaving = ended + np.bincount(steps[rows], minlength=len(at_risk))
    alive = np.cumprod(np.append(1, 1 - leaving / at_risk))[:-1]
    worth = discount * log.discounts[rows] * present_values(steps, discount, None, log.step_discounts)[rows]
    return float(np.sum(worth * (alive / at_risk)[steps[rows]]))


def _is_endless(log: Dataset, discount: float) -> bool:
    return discount == 1 and bool(log.discounts.min() == 1)
