"""The decisions that depend on all of a column's values, so that every part of a log is read alike."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping

import numpy as np

from acme_ext.data import limits
from acme_ext.data.dataset import Dataset
from acme_ext.data.episodes import Reading
from acme_ext.data.notes import Notes, listing
from acme_ext.data.options import Options
from acme_ext.data.parsing.columns import actions, blanks, clock, features, legal
from acme_ext.data.parsing.columns.calendar import Calendar, holds_days
from acme_ext.data.parsing.columns.categories import MOST_TALLIED, Tally, check_spelling
from acme_ext.data.parsing.columns.counters import Counters
from acme_ext.data.parsing.roles import propensity
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import normalize
from acme_ext.data.schema import BLANK, Feature, Label, Schema
from acme_ext.data.tables.table import Path, Table, spell
from acme_ext.data.truncation.cuts import Timeline
from acme_ext.errors import InputError

_HEAD_ROWS = 1024
_AMOUNT = re.compile(r"[-+(]?[$€£¥]?\s?\d[\d.,]*\s?([-)%$€£¥]|°?[a-z/]+|°[CF])|[-+]?[$€£¥]\s?[\d.,]+|[-+]?\d+\.\d+")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?:\d\d)([ T:].*)?")


@dataclasses.dataclass(frozen=True)
class Coding:
    """How a log's values become numbers.

    Attributes:
      schema: What the numbers stand for.
      categories: The sorted values of each text column, or text in a dict, of the observation and the next one.
      dates: How the dates are spelt.
      calendar: What tells the time of each step, where no time orders the rows.
      treated: The one of two actions whose chance the log gives in every row, if it is not that of the action taken.
      extra_dates: How each further column of dates is spelt.
    """

    schema: Schema
    categories: Mapping[Path, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    dates: clock.Spelling = dataclasses.field(default_factory=clock.Spelling)
    calendar: Calendar | None = None
    treated: int | None = None
    extra_dates: Mapping[str, clock.Spelling] = dataclasses.field(default_factory=dict)

    @property
    def num_actions(self) -> int | None:
        return None if self.schema.actions is None else len(self.schema.actions)

    @property
    def action_labels(self) -> tuple[Label, ...] | None:
        """What the log calls each discrete action, where that is not its number."""
        return None if self.schema.actions == tuple(range(self.num_actions or 0)) else self.schema.actions

    @classmethod
    def survey(cls, tables: Iterable[Table], columns: ColumnRoles, options: Options, notes: Notes) -> Coding:
        """Returns the coding of the log that the tables make up, after one pass in bounded memory."""
        now, following = (columns.roles.get(role, ()) for role in ("observation", "next_observation"))
        owners = {name: name for name in (*now, *following)}
        if len(now) == len(following):
            owners.update(zip(following, now, strict=True))
        taken = actions.Survey(options.action_type, options.num_actions)
        dates = clock.Spelling(options.date_format)
        clocks = [name for role in columns.clocks for name in columns.roles[role]]
        tallies: dict[Path, Tally] = collections.defaultdict(Tally)
        extras = {name: Tally() for name in columns.roles.get("extra", ())}
        gappy = set()
        head = None
        counters = Counters(columns)
        calendar = None
        extra_dates: dict[str, clock.Spelling] = {}
        chances = _chances(columns)
        for table in (table for table in tables if table.num_rows):
            head = head or table.slice(0, _HEAD_ROWS, [name for names in columns.roles.values() for name in names])
            if calendar is None:
                calendar = Calendar(table, columns, options.date_format)
                extra_dates = {x: clock.Spelling(options.date_format) for x in extras if holds_days(table, x)}
            calendar.add(table)
            if chances:
                chances.add(table, np.flatnonzero(~blanks.closing_rows(table, columns)))
            for name, tally in extras.items():
                extra_dates.get(name, tally).add(table.columns[name])
            taken.add(table, columns.roles["action"])
            for name in clocks:
                dates.add(table.columns[name])
            for name, owner in owners.items():
                for path, column in table.leaves(name):
                    before = (tally := tallies[(owner, *path[1:])]).blanks
                    tally.add(column)
                    if name in now and tally.blanks > before:  # A blank next observation only says that it is unknown.
                        gappy.add(path)
                    if name in now and tally.holds_codes():
                        counters.add(table, path, column)
        if empty := [spell(path) for path in gappy if tallies[path].blanks == tallies[path].total]:
            raise InputError(
                f"Every cell of {listing(sorted(empty))} is blank. Fill them in, or choose the features with "
                "--columns=observation=NAME,NAME. Formulas have no values until a spreadsheet has saved them."
            )
        for name, spelling in {", ".join(clocks): dates, **extra_dates}.items():
            spelling.check(name)
        found = {
            path: _categories(path, tally, path in gappy, notes)
            for path, tally in tallies.items()
            if tally.holds_categories() or (tally.holds_codes() and tally.recurs() and path not in counters)
        }
        categories = {(name, *path[1:]): found[path] for path in found for name in owners if owners[name] == path[0]}
        if head is None or calendar is None:
            raise InputError("The log is empty. It needs at least one row, for one step.")
        spellings = {path: tally.labels() for path, tally in tallies.items() if _is_spelt(tally, head.typed)}
        schema = Schema(
            features.describe(head, now, categories, spellings),
            options.action_labels or taken.decide(notes),
            columns.roles["action"],
            extras=tuple((name, tally.labels() if tally.words else None) for name, tally in extras.items()),
            dates=tuple(extra_dates),
        )
        calendar.decide(notes)
        treated = None
        if chances:
            settle = chances.treated if "treatment_prob" in columns else chances.decide
            treated = settle(schema.actions, notes)
        return cls(_with_legal_columns(schema, head, columns), categories, dates, calendar, treated, extra_dates)

    def dataset(self, line: Timeline, reading: Reading) -> Dataset:
        """Returns the episodes, with the names of what the numbers stand for."""
        return Dataset(
            **line.separated(),
            num_actions=self.num_actions,
            action_labels=self.action_labels,
            observation_labels=self.schema.observation_labels,
            schema=self.schema,
            reading=reading,
        )


def _chances(columns: ColumnRoles) -> propensity.Survey | None:
    """Returns a survey of the column that is the chance of one fixed action, or by its name alone may be."""
    names = columns.roles.get("treatment_prob", ())
    if not names and "action_prob" not in columns.given:
        spellings = [name.replace("_", "") for name in propensity.NAMES]
        names = tuple(x for x in columns.roles.get("action_prob", ()) if normalize(x).replace("_", "") in spellings)
    weights = columns.roles.get("sample_weight", ())
    return propensity.Survey(names[0], columns.roles["action"], weights) if names else None


def _is_spelt(tally: Tally, typed: bool) -> bool:
    """Returns whether a column of numbers is text to its user: `yes` and `no`, or codes such as `007`."""
    if tally.words:
        return not tally.numerals
    is_code = typed or any(re.match(r"0\d", text) for text in tally.numerals)
    return is_code and len(tally.numerals) <= MOST_TALLIED and not any(text[0] in "[({" for text in tally.numerals)


def _with_legal_columns(schema: Schema, head: Table, columns: ColumnRoles) -> Schema:
    if not (names := columns.roles.get("legal_actions")):
        return schema
    if schema.actions is None:
        raise InputError(
            "Only discrete actions can be legal or not. Pass --action_type=discrete, or --columns=legal_actions=."
        )
    by_name = legal.lists_names(
        head, names, schema.actions, actions.read(head, schema.action_columns, schema.actions)[:, 0]
    )
    return dataclasses.replace(schema, legal_columns=names, lists_legal_names=by_name)


def _categories(path: Path, tally: Tally, has_blanks: bool, notes: Notes) -> tuple[str, ...]:
    labels = tally.labels()
    if not tally.recurs():
        raise InputError(
            f"Column {spell(path)!r} holds text with too many different values to be categories, such as "
            f"{listing(label[:40] for label in labels[:3])}. At most {limits.MOST_CATEGORIES:,} are read, and they "
            "must recur. Turn it into numbers, or leave it out with --columns=observation=NAME,NAME."
        )
    if Feature.of_categories(path, (), labels).is_coded:
        amounts = [label for label in labels if _AMOUNT.fullmatch(label) or _DATE.fullmatch(label)]
        if 2 * len(amounts) > len(labels):
            raise InputError(
                f"Column {spell(path)!r} holds amounts or dates as text, such as {listing(amounts[:3])}. "
                "Turn it into numbers, or leave it out with --columns=observation=NAME,NAME."
            )
    check_spelling(labels, f"Column {spell(path)!r}")
    labels += (BLANK,) * (has_blanks and BLANK not in labels)
    remedy = "" if tally.holds_categories() else " If they are amounts, write them without leading zeros."
    notes.add(
        f"Column {spell(path)!r} holds categories, so a policy sees one column of 0 or 1 for each, "
        f"in this order: {listing(labels)}.{remedy}"
    )
    return labels
