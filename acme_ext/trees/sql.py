"""A tree as one SQL expression. Names and values from the log stay names and values, whatever they hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from acme_ext.data.schema import BLANK, Label, Schema
from acme_ext.errors import InputError, check_choice
from acme_ext.trees.columns import Column, action_text, columns_of
from acme_ext.trees.nodes import Branch, Leaf, Node, Split
from acme_ext.trees.words import named_values, number_text

Dialect = Literal["sqlite", "postgresql", "duckdb"]

_FLAGS = {"false": 0.0, "0": 0.0, "true": 1.0, "1": 1.0}


def expression(tree: Node, schema: Schema, dialect: Dialect) -> str:
    """Returns a CASE over the log's columns, whose value is the action."""
    check_choice("dialect", dialect, Dialect)
    if schema.legal_columns:
        raise InputError(
            "This policy falls back on another action where its own is not legal, which its SQL would not do. "
            "Use recommend, or train it on a log without legal_actions."
        )
    columns = columns_of(schema)
    labels = schema.actions or ()

    def lines(node: Node) -> Iterator[str]:
        if isinstance(node, Leaf):
            yield _action(labels[node.action], dialect)
            return
        yield "CASE"
        while isinstance(node, Branch):
            yield from clause(f"WHEN {_condition(node.split, columns[node.split.column], dialect)} THEN", node.yes)
            node = node.no
        yield from clause("ELSE", node)
        yield "END"

    def clause(opening: str, node: Node) -> Iterator[str]:
        first, *rest = lines(node)
        return (f"  {line}" for line in (f"{opening} {first}", *rest))

    return "\n".join(lines(tree))


def _condition(split: Split, column: Column, dialect: Dialect) -> str:
    """A comparison with NULL is not true, so a blank goes to ELSE unless it is asked for."""
    if not column.is_plain:
        raise InputError(
            f"The tree asks about {column.name}, which lies inside a list or a dict. "
            "Give it a column of its own, and train again."
        )
    feature = column.feature
    name = _identifier(column.name, dialect)
    text = f"TRIM(CAST({name} AS TEXT))"
    blanks = [f"{name} IS NULL", f"{text} = ''"]
    if feature.categories:
        are_codes = all(label.isdecimal() or label == BLANK for label in feature.categories)
        test = _among(name if are_codes else text, named_values(split, feature) or [], dialect)
    elif feature.spellings or feature.dtype == "bool":  # A database may hold a flag as a word, a boolean or a number.
        words = [each.lower() for each in named_values(split, feature) or []]
        words += [word for word, value in _FLAGS.items() if split.answers(np.array(value))]
        test = _among(f"LOWER({text})", list(dict.fromkeys(words)), dialect)
    else:
        if dialect == "sqlite":  # Any column may hold numbers as text, as all do that came from a CSV file.
            name = f"CAST(NULLIF({name}, '') AS REAL)"
        is_nan = [] if dialect == "sqlite" else [f"CAST({name} AS DOUBLE PRECISION) = 'NaN'"]
        blanks = [f"{name} IS NULL", *is_nan]
        test = None if split.threshold is None else f"{name} <= {number_text(split.threshold)}"
    return " OR ".join(filter(None, [test, *blanks * split.blank]))


def _among(subject: str, values: Sequence[str], dialect: Dialect) -> str | None:
    return f"{subject} IN ({', '.join(_text(value, dialect) for value in values)})" if values else None


def _action(label: Label, dialect: Dialect) -> str:
    return _text(action_text(label), dialect) if isinstance(label, str | tuple) else repr(label)


def _identifier(name: str, dialect: Dialect) -> str:
    """SQLite takes a name in double quotes for a text if there is no such column, so it gets backticks."""
    return _quoted(name, "`" if dialect == "sqlite" else '"')


def _text(value: str, dialect: Dialect) -> str:
    """What a backslash means in PostgreSQL's plain strings depends on a setting. In an E string it does not."""
    if dialect == "postgresql" and "\\" in value:
        return "E" + _quoted(value.replace("\\", "\\\\"), "'")
    return _quoted(value, "'")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise InputError(f"{text!r} holds a NUL character, which SQL cannot write. Remove it, and train again.")
    return quote + text.replace(quote, 2 * quote) + quote
