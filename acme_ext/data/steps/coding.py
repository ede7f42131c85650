"""The decisions that depend on all of a column's values, so that every part of a log is read alike."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping

from acme_ext.data.notes import Notes, listing
from acme_ext.data.steps import actions
from acme_ext.data.steps.categories import Tally, check_spelling
from acme_ext.data.tables.roles import Roles
from acme_ext.data.tables.table import Path, Table, spell
from acme_ext.errors import InputError

_MOST_CATEGORIES = 256
_FEW_CATEGORIES = 20  # Beyond this, values that seldom recur are ids or free text.


@dataclasses.dataclass(frozen=True)
class Coding:
    """How a log's values become numbers.

    Attributes:
      num_actions: The number of discrete actions, or `None` for continuous ones.
      action_labels: What the log calls each discrete action, where that is not its number.
      categories: The sorted values of each text column, or text in a dict, of the observation and the next one.
    """

    num_actions: int | None = None
    action_labels: actions.Labels | None = None
    categories: Mapping[Path, tuple[str, ...]] = dataclasses.field(default_factory=dict)

    @classmethod
    def survey(
        cls, tables: Iterable[Table], roles: Roles, action_type: str | None, num_actions: int | None, notes: Notes
    ) -> Coding:
        """Returns the coding of the log that the tables make up, after one pass in bounded memory."""
        now, following = roles["observation"], roles.get("next_observation", ())
        owners = {name: name for name in (*now, *following)}
        if len(now) == len(following):
            owners.update(zip(following, now, strict=True))
        taken = actions.Survey(action_type, num_actions)
        tallies: dict[Path, Tally] = collections.defaultdict(Tally)
        for table in tables:
            if table.num_rows:
                taken.add(table, roles["action"])
            for name, owner in owners.items():
                for path, column in table.leaves(name):
                    tallies[(owner, *path[1:])].add(column)
        found = {path: _categories(path, tally, notes) for path, tally in tallies.items() if tally.holds_categories()}
        categories = {(name, *path[1:]): found[path] for path in found for name in owners if owners[name] == path[0]}
        return cls(*taken.decide(notes), categories)


def _categories(path: Path, tally: Tally, notes: Notes) -> tuple[str, ...]:
    labels = tally.labels()
    rare = len(labels) > _FEW_CATEGORIES and 2 * len(labels) > tally.word_cells + tally.number_cells
    if rare or len(labels) > _MOST_CATEGORIES:
        raise InputError(
            f"Column {spell(path)!r} holds text with too many different values to be categories, such as "
            f"{listing(label[:40] for label in labels[:3])}. At most {_MOST_CATEGORIES} are read, and they must recur. "
            "Turn it into numbers, or leave it out with --columns=observation=NAME,NAME."
        )
    check_spelling(labels, f"Column {spell(path)!r}")
    notes.add(
        f"Column {spell(path)!r} holds categories, so a policy sees one column of 0 or 1 for each, "
        f"in this order: {listing(labels)}."
    )
    return labels
