"""A target policy, run over the log once and kept as arrays."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import threading
from collections.abc import Callable

import numpy as np
import tree
from dm_env import specs

from acme_ext.data import Dataset
from acme_ext.data.continuity import breaks
from acme_ext.data.frozen import Nest
from acme_ext.data.truncation import matching
from acme_ext.ope import chunks
from acme_ext.policies import Policy

_ONE_AT_A_TIME = threading.Lock()  # Estimators run on several threads, which a user's policy may not expect.


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """What a policy does in each logged state: probabilities `[N, A]`, or M samples `[N, M, K]`.

    Attributes:
      choices: In each row's observation.
      next_choices: In each row's next observation.
      is_logged: Whether this is the policy that wrote the log, whose choices are the logged actions.
      in_log_only: Whether it has no answer for other observations, as a column of the log has none.
    """

    choices: np.ndarray
    next_choices: np.ndarray
    is_logged: bool = False
    in_log_only: bool = False

    @classmethod
    def run(cls, policy: Policy, log: Dataset, seed: int = 0, action_spec: specs.BoundedArray | None = None) -> Target:
        """Runs `policy` on each observation, and on each next observation that is not just the following row."""
        count = log.num_transitions
        policy = policy.for_log(log.schema)
        spec = action_spec or log.action_spec
        # A terminal state may hold anything, and what the policy would do there plays no part.
        unseen = np.flatnonzero(~_leads_to_next_row(log) & (log.discounts > 0))
        with _ONE_AT_A_TIME:
            found = policy.along(log, spec, seed)
        if found is not None:
            following = np.roll(found, -1, axis=0)
            if unseen.size:  # It is known only in the log's rows, so the likest of those stands in.
                asked = matching.flat(chunks.take(log.next_observations, unseen))
                categories = log.schema.category_columns(log.observations)
                following[unseen] = found[
                    matching.nearest(matching.flat(log.observations), asked, categories=categories)
                ]
            return cls(found, following, in_log_only=True)
        states = tree.map_structure(functools.partial(_Joined, rows=unseen), log.observations, log.next_observations)
        found = choices(policy, states, spec, seed)
        following = np.roll(found[:count], -1, axis=0)
        following[unseen] = found[count:]
        return cls(found[:count], following)

    @classmethod
    def logged(cls, log: Dataset, model: Callable[[Nest], np.ndarray]) -> Target:
        """Takes the logged actions, and asks `model` for those that would have followed the `loose_ends`."""
        found = log.actions[:, None]
        if log.num_actions:
            found = (found == np.arange(log.num_actions)).astype(np.float32)
        following = np.roll(found, -1, axis=0)
        rows = loose_ends(log)
        if (rows := rows[log.discounts[rows] > 0]).size:
            following[rows] = model(chunks.take(log.next_observations, rows))
        return cls(found, following, is_logged=True)

    def fingerprint(self, log: Dataset) -> str:
        """Returns a short digest, which changes if the policy does, or the log that it was run on."""
        arrays = log.fingerprint().encode(), *(x.tobytes() for x in (self.choices, self.next_choices, log.discounts))
        return hashlib.sha256(b"".join(arrays)).hexdigest()[:12]


def choices(
    policy: Policy, observations: Nest, action_spec: specs.BoundedArray, seed: int, once: bool = False
) -> np.ndarray:
    """Returns the policy's `distribution`."""
    with _ONE_AT_A_TIME:
        return policy.distribution(observations, action_spec, seed=seed, once=once)


def expected(function: Callable[[Nest, np.ndarray], np.ndarray], observations: Nest, choices: np.ndarray) -> np.ndarray:
    """Returns the mean over a policy's choices of a function that takes probabilities, or one continuous action."""
    if choices.ndim == 2:
        return function(observations, choices)
    values = (function(observations, sample) for sample in choices.swapaxes(0, 1))
    return functools.reduce(np.add, values) / np.float32(choices.shape[1])


def loose_ends(log: Dataset) -> np.ndarray:
    """Returns the rows that lead to no logged step: the last of each episode, and those before a gap."""
    return np.union1d(log.last_rows, np.flatnonzero(breaks(log.observations, log.next_observations)))


class _Joined:
    """All rows of one array and then some rows of another, read a slice at a time so that the log is not copied."""

    def __init__(self, first: np.ndarray, second: np.ndarray, rows: np.ndarray) -> None:
        self._first = first
        self._second = second
        self._rows = rows
        self.shape = (len(first) + len(rows), *first.shape[1:])
        self.dtype = first.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop = (max(0, edge - len(self._first)) for edge in rows.indices(len(self))[:2])
        return np.concatenate([self._first[rows], self._second[self._rows[start:stop]]])


def _equal(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one == other) | (np.isnan(one) & np.isnan(other)) if one.dtype.kind == "f" else one == other


def _leads_to_next_row(log: Dataset) -> np.ndarray:
    """Whether each row's next observation is the following row's observation. The first row follows the last."""

    def same(pair: tuple[Nest, Nest]) -> np.ndarray:
        equal = tree.map_structure(lambda one, other: _equal(one, other).reshape(len(one), -1).all(1), *pair)
        return np.all(tree.flatten(equal), axis=0)

    following = tree.map_structure(lambda leaf: _Joined(leaf[1:], leaf, np.zeros(1, int)), log.observations)
    return chunks.apply(same, (following, log.next_observations))
