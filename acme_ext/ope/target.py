"""A target policy, run over the log once and kept as arrays."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import TYPE_CHECKING

import numpy as np
import tree
from dm_env import specs

from acme_ext.data import Dataset, matching
from acme_ext.data.continuity import breaks
from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.policies import Policy

if TYPE_CHECKING:
    from acme_ext.ope.logging_policy import LoggingPolicy


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """What a policy does in each logged state: probabilities `[N, A]`, or M samples `[N, M, K]`.

    Attributes:
      choices: In each row's observation.
      next_choices: In each row's next observation.
      is_logged: Whether this is the policy that wrote the log, whose choices are the logged actions.
      remembers: Whether the choices depend on the episode's earlier rows too.
    """

    choices: np.ndarray
    next_choices: np.ndarray
    is_logged: bool = False
    remembers: bool = False

    @classmethod
    def run(cls, policy: Policy, log: Dataset, seed: int = 0, action_spec: specs.BoundedArray | None = None) -> Target:
        """Runs `policy` on each observation, and on each next observation that is not just the following row."""
        count, policy, spec = log.num_transitions, policy.for_log(log.schema), action_spec or log.action_spec
        # A terminal state may hold anything, and what the policy would do there plays no part.
        unseen = np.flatnonzero(~_leads_to_next_row(log) & (log.discounts > 0))
        if (choices := policy.along(log, spec, seed)) is not None:
            next_choices = np.roll(choices, -1, axis=0)
            if unseen.size:  # It is known only in the log's rows, so the likest of those stands in.
                asked = matching.flat(chunks.take(log.next_observations, unseen))
                next_choices[unseen] = choices[matching.nearest(matching.flat(log.observations), asked)]
            return cls(choices, next_choices, remembers=policy.remembers)
        states = tree.map_structure(functools.partial(_Joined, rows=unseen), log.observations, log.next_observations)
        choices = policy.distribution(states, spec, seed=seed)
        next_choices = np.roll(choices[:count], -1, axis=0)
        next_choices[unseen] = choices[count:]
        return cls(choices[:count], next_choices)

    @classmethod
    def logged(cls, log: Dataset, model: LoggingPolicy, seed: int = 0) -> Target:
        """Takes the logged actions, and asks `model` for those that would have followed the `loose_ends`."""
        rows = loose_ends(log)
        final = chunks.take(log.next_observations, rows)
        if log.num_actions:
            choices, last = np.eye(log.num_actions, dtype=np.float32)[log.actions], model.probabilities(final)
        else:
            drawn = np.random.default_rng(seed).normal(*model.gaussian(final))
            choices, last = log.actions[:, None], drawn.clip(log.actions.min(0), log.actions.max(0))[:, None]
        next_choices = np.roll(choices, -1, axis=0)
        next_choices[rows] = np.nan_to_num(last)
        return cls(choices, next_choices, is_logged=True)

    def fingerprint(self, discounts: np.ndarray | None = None) -> str:
        """Returns a short digest, which changes if the policy does, or the steps' own discounts."""
        arrays = (x.tobytes() for x in (self.choices, self.next_choices, discounts) if x is not None)
        return hashlib.sha256(b"".join(arrays)).hexdigest()[:12]


def loose_ends(log: Dataset) -> np.ndarray:
    """Returns the rows that lead to no logged step: the last of each episode, and those before a gap."""
    return np.union1d(log.last_rows, np.flatnonzero(breaks(log.observations, log.next_observations)))


class _Joined:
    """All rows of one array and then some rows of another, read a slice at a time so that the log is not copied."""

    def __init__(self, first: np.ndarray, second: np.ndarray, rows: np.ndarray) -> None:
        self._first, self._second, self._rows = first, second, rows
        self.shape, self.dtype = (len(first) + len(rows), *first.shape[1:]), first.dtype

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
