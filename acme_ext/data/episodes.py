"""Divides steps into episodes and decides how each one ended. Every format passes through here."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data import chains, ends, order, sequence
from acme_ext.data.coding import Coding
from acme_ext.data.dataset import Dataset, Reading
from acme_ext.data.frozen import Nest, map_nest, seal
from acme_ext.data.notes import Notes, count
from acme_ext.data.roles import Roles
from acme_ext.data.steps import Steps, find_starts, read_steps, restarts
from acme_ext.data.table import Table
from acme_ext.errors import InputError


def read_table(table: Table, roles: Roles, coding: Coding, notes: Notes) -> tuple[Steps, Reading]:
    """Returns a table's steps, and which of its columns were used for what."""
    steps, used = read_steps(table, roles, coding), {name for names in roles.values() for name in names}
    if steps.has_flags and not steps.is_numbered and steps.next_observations is None:
        joints = np.array(table.file_ends, int)
        if (joints := joints[~steps.flagged[joints]]).size:
            message = (
                f"No end flag is set in {table.locate(joints[0])}, the last of its file, so that episode was read as "
                "going on in the next file. If it does not, set `truncated` in that row, or add an episode column."
            )
            notes.problem("open_file_end", joints, table.locate, message)
    return steps, Reading(tuple(roles.items()), tuple(name for name in table.columns if name not in used))


def assemble(steps: Steps, time_limit: int | None, reading: Reading, notes: Notes) -> Dataset:
    """Returns the episodes that the steps form. The dataset takes over their arrays."""
    if steps.time is None and (clock := dict(reading.columns).get("time")):
        notes.add(f"Column {clock[0]!r} is not all numbers or dates such as 2024-01-31 09:30, so it orders no rows.")
    if not (steps.has_flags or steps.is_numbered or time_limit):
        steps = _as_decisions(steps, notes)
    else:
        steps = sequence.fold_closing_rows(sequence.drop_copies(order.in_order(steps, notes), notes), notes)
    last = _last_rows(steps, time_limit, notes)
    gaps = sequence.check(steps, last, notes)
    terminated = (ends.by_flags if steps.has_flags else ends.by_length)(steps, last, time_limit, notes)
    return _transitions(steps, last, terminated, gaps, reading, notes)


def finished_rows(table: Table, roles: Roles, time_limit: int | None) -> int:
    """Returns how many leading rows surely form whole episodes if more may follow, each episode's rows together."""
    marks_cuts = roles.keys() & {"episode", "episode_start", "step", "truncated", "done"}
    if not (table.num_rows and (marks_cuts or time_limit or "terminated" in roles)):
        return table.num_rows
    rows, starts = find_starts(table, roles)
    if not rows.size:
        return 0
    start = np.flatnonzero(starts)[-1]
    if time_limit and not marks_cuts:  # Nothing in such a log marks the time limit.
        start += (len(rows) - 1 - start) // time_limit * time_limit
    return int(rows[start]) if start else 0


def _as_decisions(steps: Steps, notes: Notes) -> Steps:
    """Reads a log that marks no episodes as one-step decisions."""
    message = (
        "The log has no episode column and no end flags, so each row was read as a one-step decision. "
        "If rows follow on from each other, pass --columns=episode=NAME or --columns=terminated=NAME."
    )
    if steps.next_observations is not None and 2 * (linked := (~chains.breaks(steps)).sum()) > len(steps.rewards):
        message += (
            f" They seem to: {count(linked, 'next observation')} equal the following row. With --time_limit=N, "
            "an episode ends after N steps, or where they differ."
        )
    notes.warn(message)
    return dataclasses.replace(steps, terminated=np.ones(len(steps.rewards), bool))


def _last_rows(steps: Steps, time_limit: int | None, notes: Notes) -> np.ndarray:
    """Returns the row at which each episode ends `[E]`."""
    if steps.episode is not None:
        stops = np.diff(steps.episode) != 0
    elif steps.step is not None:
        stops = steps.flagged[:-1] | restarts(steps.step)
    else:
        # Where nothing marks the time limit, a run of rows may hold several episodes.
        limit = time_limit if steps.truncated is None and steps.done is None else None
        marked = steps.flagged[:-1]
        stops = _cut(marked | sequence.find_resets(steps, _cut(marked, limit), notes), limit)
    last = np.flatnonzero(np.append(stops, True))
    lengths = np.diff(last, prepend=-1)
    if time_limit and lengths.max() > time_limit:
        raise InputError(
            f"--time_limit is {time_limit}, but the episode that ends in {steps.locate(last[lengths.argmax()])} has "
            f"{lengths.max()} steps. Give the limit under which the log was written."
        )
    return last


def _cut(stops: np.ndarray, limit: int | None) -> np.ndarray:
    """Adds a stop after every `limit` rows without one."""
    if limit is None:
        return stops
    taken = np.arange(1, len(stops) + 1)
    return stops | ((taken - np.maximum.accumulate(taken * stops)) % limit == 0)


def _transitions(
    steps: Steps, last: np.ndarray, terminated: np.ndarray, gaps: np.ndarray, reading: Reading, notes: Notes
) -> Dataset:
    """Builds the dataset, taking next observations from the following rows where the log has none."""
    lengths = np.diff(last, prepend=-1)
    rows: slice | np.ndarray = slice(None)
    following, tail_rewards = steps.next_observations, None
    if following is None:
        successors = np.arange(1, len(steps.rewards) + 1)
        successors[last] = last  # No estimate reads the state after a true end.
        has_tail = ~terminated if steps.closed is None else ~terminated & ~steps.closed[last]
        if (unknown := np.append(last[has_tail], gaps)).size:
            rows = np.delete(np.arange(len(successors)), unknown)
            lengths = lengths - np.bincount(np.searchsorted(last, unknown), minlength=len(last))
            kept = lengths > 0
            _report_tails(steps, last[has_tail & kept], last[~kept], kept.any(), notes)
            tail_rewards = np.where(has_tail, steps.rewards[last], 0)[kept] if has_tail.any() else None
            lengths, terminated = lengths[kept], terminated[kept]
        following = map_nest(lambda leaf: leaf[successors[rows]], steps.observations)
        if steps.closed is not None:
            for leaf, final in zip(tree.flatten(following), tree.flatten(steps.final_observations), strict=True):
                leaf[steps.closed[rows]] = final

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
        observation_labels=steps.observation_labels,
        tail_rewards=tail_rewards,
        reading=dataclasses.replace(reading, notes=tuple(notes.messages), problems=tuple(notes.problems)),
    )


def _report_tails(steps: Steps, tails: np.ndarray, alone: np.ndarray, any_left: bool, notes: Notes) -> None:
    """Says which rows are no transitions: the last of each truncated episode, some of them its only row."""
    if not any_left:
        raise InputError(
            "The log holds no transition: every episode is one truncated row with no next observation. Add next "
            "observations, or if each row is a whole episode, a `terminated` column of ones."
        )
    if len(tails):
        notes.add(
            "The log has no next observations, so the last row of "
            f"{count(len(tails), 'truncated episode')} only supplies the final state. "
            "Its reward counts towards returns, but it is not a transition."
        )
    if len(alone):
        message = (
            f"Left out {count(len(alone), 'truncated episode')} of one row, the first in {steps.locate(alone[0])}: "
            "with no next observation, such a row is not a transition. Add next observations to keep it."
        )
        notes.problem("no_transition", alone, steps.locate, message)
