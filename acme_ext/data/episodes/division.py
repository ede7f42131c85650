"""Divides steps into episodes and decides how each one ended. Every format passes through here, whole or in parts."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data.dataset import Dataset, Reading
from acme_ext.data.episodes import chains, ends, lookalikes, order, sequence
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.frozen import Nest, map_nest, seal
from acme_ext.data.steps import boundaries
from acme_ext.data.steps.coding import Coding
from acme_ext.data.steps.conversion import Steps, finished_steps, read_steps
from acme_ext.data.steps.plan import Plan
from acme_ext.data.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Episodes:
    """Steps in order, and how they divide.

    Attributes:
      steps: N steps.
      last: The row at which each episode ends `[E]`.
      terminated: Whether each came to a true end `[E]`.
      unknown: The rows that are no transitions, because the log does not say where they led.
    """

    steps: Steps
    last: np.ndarray
    terminated: np.ndarray
    unknown: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        """Each episode's number of transitions `[E]`, which may be 0."""
        lost = np.bincount(np.searchsorted(self.last, self.unknown), minlength=len(self.last))
        return np.diff(self.last, prepend=-1) - lost

    def as_dataset(self, reading: Reading) -> Dataset:
        """Hands the arrays over, taking next observations from the following rows where the log has none."""
        steps, last, lengths = self.steps, self.last, self.lengths
        rows = np.delete(np.arange(len(steps.rewards)), self.unknown) if self.unknown.size else slice(None)
        following = steps.next_observations
        if following is None:
            successors = np.arange(1, len(steps.rewards) + 1)
            successors[last] = last  # No estimate reads the state after a true end.
            following = map_nest(lambda leaf: leaf[successors[rows]], steps.observations)
            if steps.closed is not None:
                for leaf, final in zip(tree.flatten(following), tree.flatten(steps.final_observations), strict=True):
                    leaf[steps.closed[rows]] = final
        tails = None if steps.tail_rewards is None else steps.tail_rewards[last]
        if (has_tail := np.isin(last, self.unknown)).any():
            own = np.where(has_tail, steps.rewards[last], 0)
            tails = own if tails is None else tails + own

        def take(nest: Nest) -> Nest:
            return None if nest is None else map_nest(lambda leaf: seal(leaf[rows]), nest)

        return Dataset(
            observations=take(steps.observations),
            actions=take(steps.actions.values),
            rewards=take(steps.rewards),
            next_observations=map_nest(seal, following),
            episode_lengths=lengths[lengths > 0],
            terminated=self.terminated[lengths > 0],
            action_probs=take(steps.action_probs),
            num_actions=steps.actions.num_actions,
            action_labels=steps.actions.labels,
            observation_labels=steps.observation_labels,
            tail_rewards=None if tails is None else tails[lengths > 0],
            reading=reading,
        )


def read_table(table: Table, plan: Plan, coding: Coding, evidence: Evidence, *, by_id: bool) -> Steps:
    """Returns a table's steps. Episodes are numbered in the order of their ids, or else of their first rows."""
    evidence.sums["empty"] += table.empty_rows
    evidence.files.update(table.files)
    steps = read_steps(table, plan.roles, coding, by_id)
    evidence.sums["unread_time"] += "time" in plan.roles and steps.time is None
    lookalikes.gather(table, steps, plan, evidence)
    return steps


def divide(steps: Steps, plan: Plan, evidence: Evidence) -> Episodes:
    """Returns the episodes that the steps form. Whether they are fit to use is for `verdicts` to say."""
    if plan.is_decisions:
        evidence.sums["linked"] += 0 if steps.next_observations is None else int((~chains.breaks(steps)).sum())
        evidence.sums["pairs"] += len(steps.rewards) - 1
        steps = dataclasses.replace(steps, terminated=np.ones(len(steps.rewards), bool))
    else:
        steps = sequence.fold_closing_rows(sequence.drop_copies(order.in_order(steps, evidence), evidence), evidence)
    stops = boundaries.stops(steps.episode, steps.step, steps.flagged, plan.unmarked_limit)
    if not steps.is_numbered and (resets := sequence.find_resets(steps, stops, evidence)) is not None:
        stops = boundaries.cut(steps.flagged[:-1] | resets, plan.unmarked_limit)
    last = np.flatnonzero(np.append(stops, True))
    gaps = sequence.check(steps, last, evidence)
    terminated = ends.read(steps, last, plan, evidence)
    if steps.next_observations is not None:
        tails = gaps = np.zeros(0, int)
    else:
        tails = last[~terminated if steps.closed is None else ~terminated & ~steps.closed[last]]
    episodes = Episodes(steps, last, terminated, np.append(tails, gaps))
    alone = last[episodes.lengths == 0]
    evidence.add("no_transition", alone, steps.locate)
    evidence.sums.update(
        steps=len(steps.rewards),
        transitions=len(steps.rewards) - len(episodes.unknown),
        tails=len(tails) - int(np.isin(tails, alone).sum()),
    )
    return episodes


def finished_rows(table: Table, plan: Plan) -> int:
    """Returns how many leading rows surely form whole episodes if more may follow, each episode's rows together."""
    if plan.is_decisions or not table.num_rows:
        return table.num_rows
    return finished_steps(table, plan.roles, plan.unmarked_limit)
