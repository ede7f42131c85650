"""Lists of numbers as JSON, Python, NumPy and PyTorch print them. Nothing is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from acme_ext.data import limits

WRAPPER = r"(?:\w{1,9}\.){0,2}(?:array|tensor|u?int\d+|float\d+)\("
"""The start of `array([1, 2])` or `np.float32(1)`, in lower case."""

_KEYWORD = r"(?:dtype|device|shape|requires_grad)=(?:\([\d, ]*\)|[\w.]+|'[^']*')"
_TOKEN = re.compile(rf"{WRAPPER}|{_KEYWORD}|[^\s,\[\]()]+|[^\s,]")
_CLOSERS = {"[": "]", "(": ")"}
_WORDS = {"true": 1.0, "false": 0.0, "none": np.nan, "null": np.nan, "np.true_": 1.0, "np.false_": 0.0}


def parse(text: str) -> np.ndarray:
    """Returns the float64 array that a cell in lower case spells. A `ValueError` says what it holds instead."""
    if re.search(r"[\[,]\s*,", text):
        raise ValueError("holds a list with a number missing")
    tokens = iter(_TOKEN.findall(text))
    try:
        value = _value(next(tokens), tokens, 1)
    except StopIteration:
        raise ValueError("holds a list that is not closed") from None
    if extra := next(tokens, None):
        raise ValueError(f"holds {extra[:60]!r} after the end of its value")
    try:
        return np.array(value, np.float64)
    except ValueError:
        raise ValueError("holds lists of several lengths") from None


def _value(token: str, tokens: Iterator[str], depth: int) -> Any:
    if token[-1] not in _CLOSERS:
        return _number(token.strip("'\""))
    if depth > limits.DEEPEST_NESTING:
        raise ValueError(f"is nested more than {limits.DEEPEST_NESTING} levels deep")
    wrapped = len(token) > 1
    items = []
    while (item := next(tokens)) != _CLOSERS[token[-1]]:
        if not (wrapped and "=" in item):
            items.append(_value(item, tokens, depth + 1))
    if wrapped and len(items) != 1:
        raise ValueError(f"holds {token}...) around {len(items)} values, not one")
    return items[0] if wrapped else items


def _number(word: str) -> float:
    try:
        return float(word.replace("_", " "))  # To Python, `1_000` is a number.
    except ValueError:
        if word in _WORDS:
            return _WORDS[word]
    if word == "...":
        raise ValueError("holds an array printed with '...' in place of most numbers. Save them all, with tolist()")
    raise ValueError(f"holds {word[:60]!r}, which is not a number")
