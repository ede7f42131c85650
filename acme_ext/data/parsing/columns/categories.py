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
from acme_ext.data.schema import BLANK, Feature
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column
from acme_ext.errors import InputError

MOST_TALLIED = max(limits.MOST_ACTIONS, limits.MOST_CATEGORIES)
_FEW_CATEGORIES = 20  # Beyond this, values that seldom recur are ids or free text.
_FORMULA_ERROR = re.compile(r"#[A-ZÄÖÜ¡¿]+(/0)?[!?]")
_FLAGS_AND_GAPS = frozenset({"yes", "no", "nan", "inf", "+inf", "-inf", "infinity", "-infinity"})


@dataclasses.dataclass
class Tally:
    """The cells of a column, seen a part at a time. Each set stops growing once it is past `MOST_TALLIED`.

    Attributes:
      words: The distinct texts that do not look like numbers.
      numerals: The distinct texts that do.
      integers: The distinct whole numbers that are not text. A part of a log may hold no code that shows it is one.
      word_cells: How many cells hold words.
      number_cells: How many hold numbers, as text or not.
      total: How many there are, blanks included.
    """

    words: set[str] = dataclasses.field(default_factory=set)
    numerals: set[str] = dataclasses.field(default_factory=set)
    integers: set[int] = dataclasses.field(default_factory=set)
    word_cells: int = 0
    number_cells: int = 0
    total: int = 0

    def add(self, column: Column) -> None:
        """Counts the cells."""
        self.total += len(column)
        if not holds_text(column):
            self.number_cells += len(column) - getattr(column, "null_count", 0)
            if pa.types.is_integer(getattr(column, "type", pa.null())) and len(self.integers) <= MOST_TALLIED:
                self.integers.update(column.unique().drop_null()[: MOST_TALLIED + 1].to_pylist())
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

    def holds_codes(self) -> bool:
        """Returns whether the numbers are all digits, and some have a leading zero, as `01234` has."""
        is_padded = any(re.match(r"0\d", text) for text in self.numerals)
        return is_padded and all(map(str.isdecimal, self.numerals)) and min(self.integers, default=0) >= 0

    def recurs(self) -> bool:
        """Returns whether the values are few enough to be categories, and each occurs twice on average."""
        count = len(self._distinct())
        return count <= _FEW_CATEGORIES or count <= min(limits.MOST_CATEGORIES, (self.total - self.blanks) / 2)

    @property
    def blanks(self) -> int:
        return self.total - self.word_cells - self.number_cells

    def labels(self) -> tuple[str, ...]:
        """Returns the distinct texts in order, with `zone2` before `zone10`."""
        return _in_order(self._distinct())

    def _distinct(self) -> set[str]:
        texts = self.words | self.numerals
        return texts | set(map(str, self.integers)) if texts else texts


def check_spelling(labels: Iterable[str], what: str) -> None:
    """Refuses two names that are probably one, typed in two ways. Single letters, such as `a` and `A`, may differ.

    A spreadsheet's error is no name at all.
    """
    seen: dict[str, str] = {}
    for label in labels:
        if _FORMULA_ERROR.fullmatch(label):
            raise InputError(f"{what} holds {label!r}, the error of a formula. Correct the formula, or clear the cell.")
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


def encode(column: Column, labels: Sequence[str]) -> np.ndarray:
    """Returns the columns of a feature. A blank is the category `BLANK`, or NaN if that is not among the labels."""
    positions = np.nan_to_num(number(column, labels), nan=labels.index(BLANK) if BLANK in labels else -1)
    return Feature.of_categories((), (), labels).columns(positions.astype(np.intp))


def _in_order(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), text), text)))
