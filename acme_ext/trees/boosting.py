"""Each action's advantage as a sum of small trees: the DR-learner (Kennedy 2023), started from the fitted Q.

The trees are this package's own, so that they can be carried into a snapshot with their blanks and categories.
"""

from __future__ import annotations

import numpy as np

from acme_ext.trees import nodes
from acme_ext.trees.bins import BinnedTable
from acme_ext.trees.nodes import Branch, Forest, Leaf, Node
from acme_ext.trees.outcomes import Outcomes

_DEPTH = 3
_RATE = 0.3
_MOST_ROUNDS = 40
_PATIENCE = 4
_HALVINGS = 30


def advantages(table: BinnedTable, outcomes: Outcomes, which: int = 0) -> Forest:
    """Regresses one of the outcomes on the columns.

    The first trees follow Q, which has no noise. Further ones follow the doubly robust scores, for as long as that
    helps in the watched rows.
    """
    targets = [each[:, :, which] for each in (outcomes.direct, outcomes.robust)]
    targets = [each - each.mean(1, keepdims=True) for each in targets]
    weights = (outcomes.weights + outcomes.weights.mean()) / 2  # The next policy goes to other states too.
    trained = np.flatnonzero(~outcomes.is_watched)
    watched = outcomes.is_watched

    def loss(misses: np.ndarray) -> float:
        return float(weights[watched] @ np.square(misses[watched]).sum(1))

    forest: list[Node] = [Leaf(tuple(np.average(targets[0], 0, weights).tolist()))]
    for target in targets:
        misses = target - nodes.scores(forest, table.matrix)
        losses = [loss(misses)]
        added: list[Node] = []
        while len(added) < min(_MOST_ROUNDS, int(np.argmin(losses)) + _PATIENCE):
            added.append(_tree(table, trained, misses, weights, _DEPTH))
            misses -= nodes.scores(added[-1:], table.matrix)
            losses.append(loss(misses))
        forest += added[: np.argmin(losses)]
    return forest


def greedy_forest(table: BinnedTable, outcomes: Outcomes) -> Forest:
    """Returns the advantages in the reward, less those in each limited column at the price that keeps its limit."""
    forests = [advantages(table, outcomes, which) for which in range(1 + len(outcomes.room))]
    fitted = np.stack([nodes.scores(each, table.matrix) for each in forests], axis=2)
    prices = outcomes.prices(lambda prices: (fitted @ np.append(1, -prices)).argmax(1), _HALVINGS)
    factors = zip(forests, [1.0, *(-prices).tolist()], strict=True)
    return [nodes.scaled(tree, factor) for forest, factor in factors if factor for tree in forest]


def _tree(table: BinnedTable, rows: np.ndarray, misses: np.ndarray, weights: np.ndarray, depth: int) -> Node:
    """Returns a step toward the weighted least-squares fit of `misses` `[N, A]`."""
    terms = weights[rows, None] * np.column_stack([np.ones(len(rows)), misses[rows]])
    whole = terms.sum(0)
    by_noise = (
        2 / np.pi * np.square(terms[:, 1:]).sum() / whole[0]
    )  # What one more category explains if it has no effect.
    best = None
    most = _explained(whole)
    for column, (counts, sums) in enumerate(table.histograms(rows, terms) if depth else ()):
        if len(masks := table.splits(column, counts, sums[:, 1:])):
            yes = masks @ sums
            explained = _explained(yes) + _explained(whole - yes) - table.freedom(column, rows) * by_noise
            if explained.max() > most:
                best = table.columns[column].split(column, masks[explained.argmax()])
                most = explained.max()
    if best is None:
        return Leaf(tuple((_RATE * whole[1:] / whole[0]).tolist()))
    return Branch(best, *(_tree(table, side, misses, weights, depth - 1) for side in table.sides(best, rows)))


def _explained(sums: np.ndarray) -> np.ndarray:
    """Takes a sum of weights and then the weighted sums of the targets to what their means explain."""
    return np.square(sums[..., 1:]).sum(-1) / sums[..., 0]
