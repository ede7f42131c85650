"""Divides steps into episodes and decides how each one ended. Every format passes through here."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.data.dataset import Dataset, Reading
from acme_ext.data.frozen import Nest, map_nest, seal
from acme_ext.data.notes import Notes, count
from acme_ext.data.roles import Roles
from acme_ext.data.steps import Steps, find_ends
from acme_ext.data.table import Table
from acme_ext.errors import InputError

_REUSED_IDS = (
    "If episode ids are used again, add a column that tells them apart (--columns=episode=NAME,NAME), "
    "or go by the order of the rows (--columns=episode=)."
)


def assemble(steps: Steps, time_limit: int | None, reading: Reading, notes: Notes) -> Dataset:
    """Returns the episodes that the steps form. The dataset takes over their arrays."""
    steps = _in_order(steps, notes)
    flags = [flag for flag in (steps.terminated, steps.truncated, steps.done) if flag is not None]
    if not flags and steps.episode is None and steps.step is None and time_limit is None:
        notes.warn(
            "The log has no episode column and no end flags, so each row was read as a one-step decision. "
            "If rows follow on from each other, pass --columns=episode=NAME or --columns=terminated=NAME."
        )
        flags = [np.ones(len(steps.rewards), bool)]
        steps = dataclasses.replace(steps, terminated=flags[0])
    flagged = np.any(flags, axis=0) if flags else np.zeros(len(steps.rewards), bool)
    last = _last_rows(steps, flagged, time_limit)
    _check_sequence(steps, flagged, last, notes)
    terminated = _terminated(steps, last, time_limit, notes) if flags else _unflagged(steps, last, time_limit, notes)
    return _transitions(steps, last, terminated, reading, notes)


def finished_rows(table: Table, roles: Roles, time_limit: int | None) -> int:
    """Returns how many leading rows surely form whole episodes if more may follow, each episode's rows together."""
    if not table.num_rows:
        return 0
    ends = np.flatnonzero(find_ends(table, roles))
    finished = int(ends[-1]) + 1 if ends.size else 0
    if roles.keys() & {"episode", "episode_start", "step", "truncated", "done"}:
        return finished
    if time_limit is not None:  # Nothing in such a log marks the time limit.
        return table.num_rows - (table.num_rows - finished) % time_limit
    return finished if "terminated" in roles else table.num_rows


def _in_order(steps: Steps, notes: Notes) -> Steps:
    """Sorts rows by episode, and within an episode by step."""
    if steps.episode is None:
        return steps
    advance = np.diff(steps.episode)
    if (advance >= 0).all() and (steps.step is None or (np.diff(steps.step)[advance == 0] >= 0).all()):
        return steps
    order = np.lexsort((steps.episode,) if steps.step is None else (steps.step, steps.episode))
    if steps.step is None and np.count_nonzero(advance) > steps.episode.max():
        notes.warn(
            "The rows of different episodes are mixed, and there is no step column, so each episode's rows were "
            "taken in the log's order. If that is not their order in time, pass --columns=step=NAME."
        )
    arrays = {
        name: map_nest(lambda leaf: leaf[order], value)
        for name, value in vars(steps).items()
        if isinstance(value, np.ndarray | dict)
    }
    actions = steps.actions._replace(values=steps.actions.values[order])
    locate = steps.locate
    return Steps(**arrays, actions=actions, locate=lambda row: locate(order[row]))


def _last_rows(steps: Steps, flagged: np.ndarray, time_limit: int | None) -> np.ndarray:
    """Returns the row at which each episode ends `[E]`."""
    if steps.episode is not None:
        ends = np.diff(steps.episode) != 0
    elif steps.step is not None:
        ends = flagged[:-1] | (np.diff(steps.step) <= 0)
    else:
        ends = flagged[:-1]
    last = np.flatnonzero(np.append(ends, True))
    if time_limit is None:
        return last
    lengths = np.diff(last, prepend=-1)
    if steps.episode is None and steps.step is None and steps.truncated is None and steps.done is None:
        # Nothing in such a log marks the time limit, so a run of rows may hold several episodes.
        taken = np.arange(len(flagged)) - np.repeat(last - lengths, lengths)
        return np.union1d(last, np.flatnonzero(taken % time_limit == 0))
    if lengths.max() > time_limit:
        raise InputError(
            f"--time_limit is {time_limit}, but the episode that ends in {steps.locate(last[lengths.argmax()])} has "
            f"{lengths.max()} steps. Give the limit under which the log was written."
        )
    return last


def _check_sequence(steps: Steps, flagged: np.ndarray, last: np.ndarray, notes: Notes) -> None:
    """Checks that each row of an episode follows on from the row before."""
    inner = np.ones(len(flagged), bool)
    inner[last] = False
    if steps.step is not None:
        strides = np.diff(steps.step, append=steps.step[-1])
        if (repeats := np.flatnonzero(inner & (strides == 0))).size:
            row = repeats[0]
            raise InputError(
                f"One episode has the same step twice, in {steps.locate(row)} and {steps.locate(row + 1)}. "
                f"Remove the row if it is a repeat. {_REUSED_IDS}"
            )
    if (early := np.flatnonzero(inner & flagged)).size:
        raise InputError(
            f"An end flag is set in {steps.locate(early[0])}, but the episode goes on in "
            f"{steps.locate(early[0] + 1)}. Set flags on an episode's last row only. {_REUSED_IDS}"
        )
    if steps.step is None or (steps.step % 1).any() or not (strides[inner] == 1).any():
        return  # The column does not count steps.
    if (gaps := np.flatnonzero(inner & (strides != 1))).size:
        row = gaps[0]
        gap = f"The step jumps from {steps.step[row]:.0f} to {steps.step[row + 1]:.0f} in {steps.locate(row + 1)}"
        if steps.next_observations is None:
            raise InputError(
                f"{gap}, so the step before has no next observation. Restore the missing rows, or if none is "
                "missing, go by the order of the rows with --columns=step=."
            )
        notes.warn(f"{gap} ({count(len(gaps), 'gap')} in all). Returns lack the missing rewards.")
    first = np.append(0, last[:-1] + 1)
    late = first[steps.step[first] > steps.step.min()]
    if 0 < 2 * len(late) <= len(first) and steps.step.min() <= 1:
        notes.warn(
            f"The first steps of {count(len(late), 'episode')} are missing: one starts at step "
            f"{steps.step[late[0]]:.0f} in {steps.locate(late[0])}. Such rows still count as starting states."
        )


def _terminated(steps: Steps, last: np.ndarray, time_limit: int | None, notes: Notes) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`, going by the log's flags."""
    terminated, truncated, done = (
        np.zeros(len(last), bool) if flag is None else flag[last]
        for flag in (steps.terminated, steps.truncated, steps.done)
    )
    lengths = np.diff(last, prepend=-1)
    at_limit = lengths == (time_limit or 0)
    if (open_ended := last[~(terminated | truncated | done | at_limit)]).size:
        notes.warn(
            f"No end flag is set for {count(len(open_ended), 'episode')} of {len(last):,}, the first in "
            f"{steps.locate(open_ended[0])}, so they were read as truncated. Set `terminated` or `truncated` "
            "on the last row of each, or pass --time_limit=N if they stop after N steps."
        )
    if steps.terminated is None:
        terminated = done & ~truncated
    flags_tell = steps.truncated is not None or (steps.terminated is not None and steps.done is not None)
    if flags_tell or (steps.done is None and (at_limit & ~terminated).any()):
        if kept := int((terminated & at_limit).sum()):
            notes.add(f"The log marks {count(kept, 'episode')} of {time_limit} steps as terminated; that was kept.")
        return terminated
    longest = int(lengths.max())
    piled = int((terminated & (lengths == longest)).sum())
    if time_limit is not None and at_limit.any():
        notes.add(f"Read {count(at_limit.sum(), 'episode')} of {time_limit} steps as truncated by the time limit.")
    elif steps.done is not None and longest > 1 and piled >= max(2, min(5, len(last) / 2), len(last) / 50):
        notes.warn(
            f"{piled:,} of {len(last):,} episodes end after exactly {longest} steps, the greatest length, and were "
            f"read as terminated. If that is a time limit, pass --time_limit={longest}. "
            "If they truly end there, pass --columns=terminated=NAME with the name of the end flag."
        )
    return terminated & ~at_limit


def _unflagged(steps: Steps, last: np.ndarray, time_limit: int | None, notes: Notes) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`, in a log with no flags."""
    if time_limit is None:
        notes.warn(
            "The log has no end flags, so every episode was read as truncated, with rewards still to come. Mark true "
            "ends with --columns=terminated=NAME, or pass --time_limit=N: episodes shorter than N then terminate."
        )
        return np.zeros(len(last), bool)
    terminated = np.diff(last, prepend=-1) < time_limit
    if steps.episode is None and steps.step is None:
        notes.add(f"The log has no episode column and no end flags, so it was cut after every {time_limit} rows.")
        return np.zeros(len(last), bool)
    notes.add(
        f"The log has no end flags. Read {count(terminated.sum(), 'episode')} of under {time_limit} steps "
        "as terminated, and the others as truncated."
    )
    return terminated


def _transitions(steps: Steps, last: np.ndarray, terminated: np.ndarray, reading: Reading, notes: Notes) -> Dataset:
    """Builds the dataset, taking next observations from the following rows where the log has none."""
    lengths = np.diff(last, prepend=-1)
    rows: slice | np.ndarray = slice(None)
    following, tail_rewards = steps.next_observations, None
    if following is None:
        successors = np.arange(1, len(steps.rewards) + 1)
        successors[last] = last  # No estimate reads the state after a true end.
        if not terminated.all():
            rows = np.delete(np.arange(len(successors)), last[~terminated])
            lengths = lengths - ~terminated
            kept = lengths > 0
            _report_tails(steps, last[~terminated], last[~kept], notes)
            tail_rewards = np.where(terminated, 0, steps.rewards[last])[kept]
            lengths, terminated = lengths[kept], terminated[kept]
        following = map_nest(lambda leaf: leaf[successors[rows]], steps.observations)

    def take(nest: Nest) -> Nest:
        return None if nest is None else map_nest(lambda leaf: seal(leaf[rows]), nest)

    return Dataset(
        observations=take(steps.observations),
        actions=take(steps.actions.values),
        rewards=take(steps.rewards),
        next_observations=map_nest(seal, following),
        episode_lengths=lengths,
        terminated=terminated,
        action_probs=take(steps.action_probs),
        num_actions=steps.actions.num_actions,
        action_labels=steps.actions.labels,
        tail_rewards=tail_rewards,
        reading=dataclasses.replace(reading, notes=tuple(notes.messages)),
    )


def _report_tails(steps: Steps, tails: np.ndarray, alone: np.ndarray, notes: Notes) -> None:
    """Says which rows are no transitions: the last of each truncated episode, some of them its only row."""
    if len(alone) == len(steps.rewards):
        raise InputError(
            "The log holds no transition: every episode is one truncated row with no next observation. Add next "
            "observations, or if each row is a whole episode, a `terminated` column of ones."
        )
    if len(tails) > len(alone):
        notes.add(
            "The log has no next observations, so the last row of "
            f"{count(len(tails) - len(alone), 'truncated episode')} only supplies the final state. "
            "Its reward counts towards returns, but it is not a transition."
        )
    if len(alone):
        notes.warn(
            f"Left out {count(len(alone), 'truncated episode')} of one row, the first in {steps.locate(alone[0])}: "
            "with no next observation, such a row is not a transition. Add next observations to keep it."
        )
