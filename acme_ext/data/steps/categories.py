"""Whether a column of text holds numbers or names, and which names."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column
from acme_ext.errors import InputError

MOST_TALLIED = limits.MOST_ACTIONS
BLANK = "(blank)"
_FLAGS_AND_GAPS = frozenset({"yes", "no", "nan", "inf", "+inf", "-inf", "infinity", "-infinity"})


@dataclasses.dataclass
class Tally:
    """The cells of a column, seen a part at a time. Each set stops growing once it is past `MOST_TALLIED`.

    Attributes:
      words: The distinct texts that do not look like numbers.
      numerals: The distinct texts that do.
      word_cells: How many cells hold words.
      number_cells: How many hold numbers, as text or not.
      total: How many there are, blanks included.
    """

    words: set[str] = dataclasses.field(default_factory=set)
    numerals: set[str] = dataclasses.field(default_factory=set)
    word_cells: int = 0
    number_cells: int = 0
    total: int = 0

    def add(self, column: Column) -> None:
        """Counts the cells."""
        self.total += len(column)
        if not holds_text(column):
            self.number_cells += len(column) - getattr(column, "null_count", 0)
            return
        text = pc.utf8_trim_whitespace(cells.plain(column).drop_null())
        distinct, counts = text.value_counts().flatten()
        numeric = cells.look_numeric(distinct)
        wordy = ~numeric & (cells.numbers(pc.binary_length(distinct)) > 0)
        self.number_cells += int(cells.numbers(counts)[numeric].sum())
        self.word_cells += int(cells.numbers(counts)[wordy].sum())
        for seen, chosen in ((self.words, wordy), (self.numerals, numeric)):
            if len(seen) <= MOST_TALLIED:
                seen.update(distinct.filter(cells.from_numbers(chosen))[: MOST_TALLIED + 1].to_pylist())

    def holds_categories(self) -> bool:
        """Returns whether words prevail. Among numbers, even a common word such as `n/a` is a slip."""
        words = {word for word in self.words if word.casefold() not in _FLAGS_AND_GAPS}
        return self.word_cells > self.number_cells and len(words) > len(self.numerals)

    @property
    def blanks(self) -> int:
        return self.total - self.word_cells - self.number_cells

    def labels(self) -> tuple[str, ...]:
        """Returns the distinct texts in order, with `zone2` before `zone10`."""
        return _in_order(self.words | self.numerals)


def check_spelling(labels: Iterable[str], what: str) -> None:
    """Refuses two names that are probably one, typed in two ways. Single letters, such as `a` and `A`, may differ."""
    seen: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, label) != label:
            raise InputError(f"{what} has both {seen[plain]!r} and {label!r}. Spell them alike, or more unlike.")


def holds_text(column: Column) -> bool:
    """Returns whether a column is strings, one a row."""
    if not isinstance(column, pa.ChunkedArray | pa.Array):
        return False
    return cells.is_text(column.type.value_type if pa.types.is_dictionary(column.type) else column.type)


def number(column: Column, labels: Sequence[str]) -> np.ndarray:
    """Returns the position of each cell among the labels, as a float that is NaN for a blank."""
    column = cells.from_numbers(column) if isinstance(column, np.ndarray) else cells.plain(column)
    if pa.types.is_nested(column.type):
        raise cells.CellError(0, "holds several values, not a name")
    encoded = pc.utf8_trim_whitespace(column.cast(pa.large_string())).dictionary_encode()
    positions = {label: float(position) for position, label in enumerate(labels)} | {"": np.nan}
    known = np.array([*(positions.get(text, -1) for text in encoded.dictionary.to_pylist()), np.nan])
    found = known[np.nan_to_num(cells.numbers(encoded.indices), nan=-1).astype(np.intp)]
    if (unknown := np.flatnonzero(found < 0)).size:
        raise cells.CellError(unknown[0], f"holds {column[int(unknown[0])].as_py()!r}, but names in other rows")
    return found


def one_hot(column: Column, labels: Sequence[str]) -> np.ndarray:
    """Returns float32 `[N, len(labels)]`. A blank is the category `BLANK`, or NaN if that is not among them."""
    positions = number(column, labels)
    if BLANK in labels:
        positions[np.isnan(positions)] = labels.index(BLANK)
    encoded = (positions[:, None] == np.arange(len(labels))).astype(np.float32)
    encoded[np.isnan(positions)] = np.nan
    return encoded


def _in_order(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), text), text)))
