"""A log as estimators and learners take it: nothing but whole transitions, each with a discount of its own.

Whether a step is cut does not depend on where it led. So a cut step went where other steps went that had the same
observation and action and did not terminate either, and it borrows its next observation from one of those.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import tree

from acme_ext.data.continuity import logged_next_actions
from acme_ext.data.episodes import Episodes
from acme_ext.data.frozen import Nest, map_nest, seal, take
from acme_ext.data.truncation import matching
from acme_ext.data.truncation.cuts import CutSteps
from acme_ext.errors import InputError

_Log = TypeVar("_Log", bound=Episodes)

_MOST_DONORS = 200_000
_MOST_NUMBERS = 2**24


class Completed(NamedTuple, Generic[_Log]):
    """A log with no cut steps or durations.

    Attributes:
      log: The episodes, and after them one for each cut step that was alone.
      sources: The row whose outcome each row has `[N]`: its own, or the one that it borrowed from.
    """

    log: _Log
    sources: np.ndarray


def complete(log: _Log, discount: float | None = None, spare: _Log | None = None) -> Completed[_Log]:
    """Makes transitions of the cut steps, and discounts of the durations.

    Args:
      log: Any log.
      discount: The γ by which each step's discount will be multiplied. Only a log with durations needs it.
      spare: A log to borrow from, if no step of this one shows where an episode goes on.
    """
    sources = np.arange(log.num_transitions)
    lender = log if spare is None or log.num_transitions > log.terminated.sum() else spare
    if log.cut_steps is not None:
        following, donors = _borrow(log.cut_steps, lender, _donors(lender))
        line = log.timeline()
        tree.map_structure(
            lambda leaf, own: leaf.__setitem__(line.cut, own), line.arrays["next_observations"], following
        )
        sources = np.arange(len(line.cut))
        if lender is not spare:
            sources[line.cut] = np.flatnonzero(~line.cut)[donors]
        arrays = map_nest(seal, line.arrays)
        log = dataclasses.replace(
            log, **arrays, episode_lengths=line.lengths, terminated=line.terminated, cut_steps=None
        )
    if log.durations is not None:
        if discount is None:
            raise InputError(
                "The log's steps differ in duration, so their discounts depend on the learner's. Pass discount=."
            )
        own = (discount or 1) ** (log.durations - 1) * (1 if log.step_discounts is None else log.step_discounts)
        log = dataclasses.replace(log, step_discounts=own, durations=None)
    return Completed(log, sources)


def borrow_again(log: Episodes, cut_rows: np.ndarray, further: np.ndarray) -> Nest:
    """Returns a completed log's next observations, with lenders that are alike in `further` columns `[N, M]` too."""
    arrays = {name: take(getattr(log, name), cut_rows) for name in ("observations", "actions", "rewards")}
    cut = CutSteps(episodes=log.episode_indices[cut_rows], **arrays)
    rows = np.setdiff1d(_donors(log), cut_rows)
    borrowed, _ = _borrow(cut, log, rows, (further[rows], further[cut_rows]))
    following = map_nest(np.array, log.next_observations)
    tree.map_structure(lambda leaf, own: leaf.__setitem__(cut_rows, own), following, borrowed)
    return following


def transitions(
    log: Episodes, discount: float | None = None, spare: Episodes | None = None, next_actions: bool = False
) -> tuple[Any, ...]:
    """Returns a completed log as the fields of an `acme.types.Transition`, whose import is slow."""
    log = complete(log, discount, spare).log
    fields = log.observations, log.actions, log.rewards.astype(np.float32), log.discounts, log.next_observations
    return (*fields, logged_next_actions(log)) if next_actions else fields


def _donors(log: Episodes) -> np.ndarray:
    """Returns the rows that went on, or as many as are worth searching."""
    rows = np.delete(np.arange(log.num_transitions), log.last_rows[log.terminated])
    if not rows.size:
        raise InputError(
            "No row of the log shows where an episode goes on to: every one terminates or is cut. Add next "
            "observations, or if each row is a whole episode, set `terminated` on all of them."
        )
    width = sum(leaf[0].size for leaf in tree.flatten(log.observations))
    most = min(_MOST_DONORS, max(256, _MOST_NUMBERS // width))
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _borrow(
    cut: CutSteps, log: Episodes, rows: np.ndarray, further: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[Nest, np.ndarray]:
    """Returns a next observation for each cut step, and which of the log's `rows` it came from.

    Those rows and the cut steps may have `further` columns in which to be alike.
    """

    def causes(steps: CutSteps | Episodes, rows: np.ndarray | slice) -> np.ndarray:
        arrays = steps.observations, None if log.num_actions else steps.actions, steps.durations
        return matching.flat([take(array, rows) for array in arrays])

    known = causes(log, rows)
    asked = causes(cut, slice(None))
    if further is not None:
        known, asked = np.hstack([known, further[0]]), np.hstack([asked, further[1]])
    kinds = (log.actions[rows], cut.actions) if log.num_actions else None
    episodes = log.episode_indices[rows], np.where(cut.alone, np.arange(len(cut)), cut.episodes)
    categories = log.schema.category_columns(log.observations)
    matches = matching.nearest(known, asked, kinds, episodes, categories)
    values = matching.adjusted(known, matching.flat(take(log.next_observations, rows)), asked, matches, categories)
    like = tree.flatten(cut.observations)
    parts = np.split(values, np.cumsum([leaf[0].size for leaf in like])[:-1], axis=1)
    leaves = [part.reshape(leaf.shape) for part, leaf in zip(parts, like, strict=True)]
    return tree.unflatten_as(cut.observations, leaves), rows[matches]
