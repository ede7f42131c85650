"""A tree as a person reads it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from acme_ext.data.schema import Feature, Schema
from acme_ext.data.tables import cells
from acme_ext.trees.columns import Column, action_text, columns_of
from acme_ext.trees.nodes import Leaf, Node, Split


@dataclasses.dataclass(frozen=True)
class Outline:
    """A node in words.

    Attributes:
      text: The question of a branch, or the action of a leaf.
      share: The share of the rows of its training log that come here.
      yes: What follows where the answer is yes. None for a leaf.
      no: What follows otherwise.
    """

    text: str
    share: float
    yes: Outline | None = None
    no: Outline | None = None

    @classmethod
    def of(cls, node: Node, schema: Schema) -> Outline:
        """Puts a tree into the words of the log that it learned from."""
        if isinstance(node, Leaf):
            return cls(_visible(action_text((schema.actions or ())[node.action])), node.share)
        yes, no = cls.of(node.yes, schema), cls.of(node.no, schema)
        return cls(_question(node.split, columns_of(schema)[node.split.column]), yes.share + no.share, yes, no)

    def __str__(self) -> str:
        return f"Always choose {self.text}." if self.yes is None else "\n".join(self._lines())

    def _lines(self, opening: str = "If") -> Iterator[str]:
        if self.yes is None or self.no is None:
            yield f"choose {self.text} ({self.share:.0%} of rows)."
            return
        yield f"{opening} {self.text}:"
        yield from (f"  {line}" for line in self.yes._lines())
        if self.no.yes is None:
            yield "Otherwise:"
            yield from (f"  {line}" for line in self.no._lines())
        else:
            yield from self.no._lines("Otherwise, if")


def named_values(split: Split, feature: Feature) -> list[str] | None:
    """Returns the texts that answer yes, or None if the column holds numbers."""
    if feature.categories:
        return [feature.categories[level] for level in split.levels]
    if feature.spellings:
        answers = split.answers(cells.numbers(pa.array(feature.spellings)).astype(float))
        return [text for text, is_yes in zip(feature.spellings, answers, strict=True) if is_yes]
    return None


def number_text(number: float) -> str:
    """Returns the shortest decimal that reads back as the same number."""
    return np.format_float_positional(number + 0.0, trim="-")


def _question(split: Split, column: Column) -> str:
    values = named_values(split, column.feature)
    if values is not None:
        answers = [f"\u201c{_visible(value)}\u201d" for value in values]
    elif split.threshold is None:
        answers = []
    else:
        answers = ["false" if column.feature.dtype == "bool" else f"at most {number_text(split.threshold)}"]
    return f"{_visible(column.name)} is {' or '.join(answers + ['blank'] * split.blank)}"


def _visible(text: str) -> str:
    return text if text.isprintable() else repr(text)
