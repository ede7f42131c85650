"""A tree, and its form as JSON."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Split:
    """A question about one column.

    Attributes:
      column: Its place in the matrix.
      threshold: A number answers yes if it is at most this.
      levels: A category answers yes if its position is among these.
      blank: What a blank answers.
    """

    column: int
    threshold: float | None = None
    levels: tuple[int, ...] = ()
    blank: bool = False

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Takes the column's values `[N]`."""
        is_yes = np.isin(values, self.levels) if self.threshold is None else values <= self.threshold
        return np.where(np.isnan(values), self.blank, is_yes)


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A score for each action, and the `share` of the logged rows that end here."""

    scores: tuple[float, ...]
    share: float = 1.0

    @property
    def action(self) -> int:
        return int(np.argmax(self.scores))


@dataclasses.dataclass(frozen=True)
class Branch:
    """A question, and the tree for each answer."""

    split: Split
    yes: Node
    no: Node


Node = Leaf | Branch

Forest = Sequence[Node]
"""Trees whose scores add up. As a policy, it takes the legal action with the highest sum."""


def scores(forest: Forest, matrix: np.ndarray) -> np.ndarray:
    """Returns the sum of the trees' scores for each row `[N, A]`."""
    total = np.zeros((len(matrix), len(next(leaves(forest[0])).scores)))
    for tree in forest:
        for leaf, rows in partition(tree, matrix, np.arange(len(matrix))):
            total[rows] += leaf.scores
    return total


def partition(node: Node, matrix: np.ndarray, rows: np.ndarray) -> Iterator[tuple[Leaf, np.ndarray]]:
    """Yields each leaf, with those of the `rows` that end in it."""
    if isinstance(node, Leaf):
        yield node, rows
        return
    is_yes = node.split.answers(matrix[rows, node.split.column])
    yield from partition(node.yes, matrix, rows[is_yes])
    yield from partition(node.no, matrix, rows[~is_yes])


def leaves(node: Node) -> Iterator[Leaf]:
    """Goes through them, with those that answer yes first."""
    if isinstance(node, Leaf):
        yield node
    else:
        yield from leaves(node.yes)
        yield from leaves(node.no)


def with_one_split_less(node: Node) -> Iterator[Node]:
    """Yields the trees in which one branch has given way to one of its own sides."""
    if isinstance(node, Branch):
        yield from (node.yes, node.no)
        yield from (Branch(node.split, each, node.no) for each in with_one_split_less(node.yes))
        yield from (Branch(node.split, node.yes, each) for each in with_one_split_less(node.no))


def scaled(node: Node, factor: float) -> Node:
    """Returns the tree with all its scores multiplied."""
    if isinstance(node, Leaf):
        return Leaf(tuple(factor * score for score in node.scores), node.share)
    return Branch(node.split, scaled(node.yes, factor), scaled(node.no, factor))


def from_json(fields: Mapping[str, Any]) -> Node:
    """Reads what `dataclasses.asdict` gives, once that has been through JSON."""
    if "scores" in fields:
        return Leaf(tuple(fields["scores"]), fields["share"])
    split = Split(**{**fields["split"], "levels": tuple(fields["split"]["levels"])})
    return Branch(split, from_json(fields["yes"]), from_json(fields["no"]))
