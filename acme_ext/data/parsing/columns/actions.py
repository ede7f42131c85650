"""Whether a log's actions are discrete or continuous, and what number each discrete one has."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from acme_ext.data import limits
from acme_ext.data.notes import Notes, count, listing
from acme_ext.data.parsing.columns import categories, features
from acme_ext.data.schema import Label
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Table
from acme_ext.errors import InputError

Labels = tuple[Label, ...]

_MANY_ACTIONS = 100  # With more than this, whole numbers may well be amounts.


class Survey:
    """Gathers what decides the reading of actions, a part of the log at a time. Blanks are passed over."""

    def __init__(self, action_type: str | None, num_actions: int | None):
        self._type = "discrete" if num_actions is not None else action_type
        self._num_actions = num_actions
        self._text = categories.Tally()
        self._numbers: set[int | float] = set()
        self._width = 1
        self._whole = True
        self._slip: InputError | None = None
        self._choices: list[Survey] = []  # One for each of several choices a step.

    def add(self, table: Table, names: Sequence[str]) -> None:
        """Takes in the action columns of some rows."""
        if self._type == "continuous":
            return
        are_names = len(names) > 1 and any(_holds_words(table.columns[name]) for name in names)
        if (self._type == "discrete" or are_names or self._choices) and len(choices := _choices(table, names)) > 1:
            self._choices = self._choices or [Survey("discrete", None) for _ in choices]
            for survey, choice in zip(self._choices, choices, strict=True):
                survey.add(choice, list(choice.columns))
            return
        if len(names) == 1 and not isinstance(column := table.columns[names[0]], Mapping):
            self._text.add(column)
        try:
            values = _numbers(table, names)
        except InputError as error:  # It is no slip if the actions turn out to be names.
            self._slip = self._slip or error
            return
        self._width = max(self._width, values.shape[1])
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
            self._whole &= bool((values == np.floor(values)).all())
        if (self._whole or self._type == "discrete") and len(self._numbers) <= limits.MOST_ACTIONS:
            self._numbers.update(np.unique(values)[: limits.MOST_ACTIONS + 1].tolist())

    def decide(self, notes: Notes) -> Labels | None:
        """Returns the label of each action, if they are discrete. Several choices make one for each combination."""
        if self._choices:
            each = [survey.decide(Notes()) or () for survey in self._choices]
            limits.check_actions(math.prod(map(len, each)))
            notes.add(
                f"Each action is {len(each)} choices. Their combinations are numbered with the last running fastest."
            )
            return tuple(itertools.product(*each))
        # One word among numbers is a slip, unless the actions are said to be names.
        if self._text.words and (self._type == "discrete" or not self._text.number_cells):
            if self._text.number_cells:
                self._text.numerals |= {f"{value:g}" for value in self._numbers}
            categories.check_spelling(self._text.labels(), "The action column")
            return _from_labels(self._text.labels(), self._num_actions, notes)
        if self._slip:
            raise self._slip
        if self._type == "continuous" or (self._type is None and not self._whole) or not self._numbers:
            return None
        if self._width > 1:
            notes.warn(
                f"Each action is {self._width} whole numbers, which were read as continuous. Confirm that with "
                "--action_type=continuous, or pass --action_type=discrete if each is a choice."
            )
            return None
        labels = tuple(int(value) if self._whole else float(value) for value in sorted(self._numbers))
        return _from_numbers(labels, self._type, self._num_actions, notes)


def read(table: Table, names: Sequence[str], labels: Labels | None) -> np.ndarray:
    """Returns the actions `[N, K]`, with each label replaced by its number. A blank is NaN."""
    if labels and isinstance(labels[0], tuple):
        each = [tuple(dict.fromkeys(own)) for own in zip(*labels, strict=True)]
        places = [read(x, list(x.columns), own) for x, own in zip(_choices(table, names), each, strict=True)]
        return sum(place * math.prod(map(len, each[index + 1 :])) for index, place in enumerate(places)) + np.zeros(1)
    if labels and isinstance(labels[0], str):
        texts = [str(label) for label in labels]
        return table.map(names[0], lambda _, column: categories.number(column, texts))[:, None]
    values = _numbers(table, names)
    if not labels:
        return values
    if (wrong := np.flatnonzero(np.isfinite(values) & ~np.isin(values, labels))).size:
        raise table.refuse(wrong[0], names[0], f"holds {values[wrong[0], 0]:g}", f"The actions are {listing(labels)}.")
    return np.where(np.isfinite(values), np.searchsorted(labels, values), values)


def _choices(table: Table, names: Sequence[str]) -> list[Table]:
    """Returns a table of one column for each choice in a step."""
    columns = {name: table.columns[name] for name in names}
    if len(names) == 1 and not _holds_words(columns[names[0]]):
        with contextlib.suppress(InputError):  # Reading it as one choice names the cell.
            columns = {f"{names[0]}[{index}]": column for index, column in enumerate(_numbers(table, names).T)}
    return [dataclasses.replace(table, columns={name: column}) for name, column in columns.items()]


def _holds_words(column: Column) -> bool:
    return categories.holds_text(column) and not cells.look_numeric(cells.plain(column[:64])).all()


def _numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    values = features.gather(table, names, {})
    if isinstance(values, Mapping):
        raise table.refuse(0, names[0], "holds a nested action", "An action is a number, a name or a list of numbers.")
    return values.reshape(table.num_rows, -1)


def _from_numbers(
    labels: tuple[int | float, ...], action_type: str | None, num_actions: int | None, notes: Notes
) -> Labels:
    """Reads sorted numbers. Whole ones are discrete only where no other reading is likely."""
    limits.check_actions(len(labels))
    size = num_actions or int(labels[-1]) + 1
    fits = isinstance(labels[0], int) and labels[0] >= 0 and labels[-1] < size
    if fits and (num_actions is not None or (labels[0] == 0 and 2 * len(labels) > size)):
        limits.check_actions(size)
        if len(labels) < size and num_actions is None:
            notes.warn(
                f"The actions were read as 0..{size - 1}, though the log never takes "
                f"{listing(sorted(set(range(size)).difference(labels)))}. Confirm that with --num_actions={size}, "
                f"or count only those taken with --num_actions={len(labels)}."
            )
        elif size > _MANY_ACTIONS and action_type is None:
            notes.warn(f"The log was read as having {size} discrete actions. Pass --action_type to say if it does.")
        return tuple(range(size))
    if action_type is None:
        from_zero = "--num_actions=N if they are some of 0..N-1, " if fits else ""
        raise InputError(
            f"The actions are the whole numbers {listing(labels)}, which do not count up from 0. Pass {from_zero}"
            "--action_type=discrete if they name all the choices, or --action_type=continuous if they are amounts."
        )
    return _from_labels(labels, num_actions, notes)


def _from_labels(labels: Labels, num_actions: int | None, notes: Notes) -> Labels:
    """Numbers actions by the rank of their labels."""
    limits.check_actions(len(labels))
    if num_actions not in (None, len(labels)):
        raise InputError(
            f"--num_actions is {num_actions}, but the log has {count(len(labels), 'action')}, not all of them in "
            f"0..{num_actions - 1}: {listing(labels)}. Correct the option or the log."
        )
    notes.add(f"The actions {listing(labels)} were numbered 0..{len(labels) - 1}. Probabilities go in that order.")
    return labels
