"""The shallow tree whose actions have the highest sum of doubly robust scores (Athey and Wager 2021).

It is grown with a look two levels ahead, which finds a pair of columns that matter only together. Each node is then
fitted again with the rest held fixed (Carreira-Perpiñán and Tavallali 2018), and what luck could explain is pruned.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from acme_ext.trees import nodes
from acme_ext.trees.bins import BinnedTable
from acme_ext.trees.nodes import Branch, Leaf, Node, Split
from acme_ext.trees.outcomes import Outcomes

_COLUMNS_AHEAD = 10  # Looking ahead costs the square of this.
_SPLITS_AHEAD = 24  # Of each column. Refitting then tries them all.
_SWEEPS = 2
_HALVINGS = 8
_FALSE_SPLITS = 0.05


def best_tree(table: BinnedTable, outcomes: Outcomes, depth: int) -> Node:
    """Returns the best that keeps within the room. If none is found, it is one that spends about the least.

    A split that a limit needs cannot just be pruned, even if noise chose it. So under limits each depth is tried, and
    has to surely beat the shallower ones.
    """
    values = outcomes.weights[:, None, None] * outcomes.robust
    rows = np.arange(len(values))
    room = outcomes.room
    search = _Search(table, values)

    def priced(prices: np.ndarray) -> _Search:
        return _Search(table, values @ np.append(1, -prices)[:, None])

    def of_depth(depth: int) -> Node:
        prices = outcomes.prices(
            lambda x: nodes.scores([priced(x).grow(rows, depth)], table.matrix).argmax(1), _HALVINGS
        )
        tree = priced(prices).grow(rows, depth)
        for _ in range(_SWEEPS):
            tree = search.refit(tree, rows, depth, room)
        if _fits(search.total(tree, rows), room):
            return search.simplify(search.prune(tree, rows, room), rows, room)
        return priced(prices).prune(tree, rows, np.zeros(0))

    best, *deeper = map(of_depth, range(min(1, depth), depth + 1) if len(room) else [depth])
    for tree in deeper:
        if _fits(search.total(tree, rows), room):
            is_needed = not _fits(search.total(best, rows), room)
            best = tree if is_needed or search.surely_beats(tree, best, rows) else best
    return search.finish(best, rows)


class _Search:
    """Takes what each action adds in each row `[N, A, 1 + K]`. `room` `[K]` is what the given rows may spend."""

    def __init__(self, table: BinnedTable, values: np.ndarray) -> None:
        self._table = table
        self._values = _on_a_grid(values)
        self._gains = self._values[:, :, 0]
        self._leaves = [Leaf(tuple(scores)) for scores in np.eye(values.shape[1]).tolist()]

    def total(self, node: Node, rows: np.ndarray) -> np.ndarray:
        """Returns what the tree earns and spends in these rows `[1 + K]`."""
        return self._earned(node, rows).sum(0)

    def grow(self, rows: np.ndarray, depth: int) -> Node:
        """Returns a tree for the reward alone."""
        split = self._best_root(rows, depth) if depth else None
        if split is None:
            return self._leaves[int(self._gains[rows].sum(0).argmax())]
        return Branch(split, *(self.grow(side, depth - 1) for side in self._table.sides(split, rows)))

    def refit(self, node: Node, rows: np.ndarray, depth: int, room: np.ndarray) -> Node:
        """Gives each node in turn the best question or action that the room allows."""
        if isinstance(node, Leaf):
            others = [leaf for leaf in self._leaves if leaf != node] if depth > 0 else []
            rivals = [*self._leaves, *(self._best_branch(leaf, node, rows, room) for leaf in others)]
        else:
            rivals = [self._best_branch(node.yes, node.no, rows, room)]
        totals = {each: self.total(each, rows) for each in (node, *rivals) if each is not None}
        allowed = (each for each in totals if _fits(totals[each], room))
        node = max(allowed, key=lambda each: totals[each][0] - self._flattery(each, rows), default=node)
        if isinstance(node, Leaf):
            return node
        yes_rows, no_rows = self._table.sides(node.split, rows)
        yes = self.refit(node.yes, yes_rows, depth - 1, room - self.total(node.no, no_rows)[1:])
        no = self.refit(node.no, no_rows, depth - 1, room - self.total(yes, yes_rows)[1:])
        return Branch(node.split, yes, no)

    def prune(self, node: Node, rows: np.ndarray, room: np.ndarray) -> Node:
        """Puts a leaf or one of its own subtrees in the place of each branch that does not surely beat it."""
        if isinstance(node, Leaf):
            return node
        yes_rows, no_rows = self._table.sides(node.split, rows)
        yes = self.prune(node.yes, yes_rows, room - self.total(node.no, no_rows)[1:])
        no = self.prune(node.no, no_rows, room - self.total(yes, yes_rows)[1:])
        branch = Branch(node.split, yes, no)
        earned = self._earned(branch, rows)
        room = np.maximum(room, earned.sum(0)[1:])  # Rounding must not rule out an equal tree.
        for simpler in (self._leaves, [yes, no]):
            allowed = [each for each in simpler if _fits(self.total(each, rows), room)]
            if best := max(allowed, key=lambda each: self.total(each, rows)[0], default=None):
                lead = earned[:, 0] - self._earned(best, rows)[:, 0]
                if lead.sum() <= self._luck(self._table.freedom(node.split.column, rows)) * np.linalg.norm(lead):
                    return self.prune(best, rows, room)
        return branch

    def simplify(self, tree: Node, rows: np.ndarray, room: np.ndarray) -> Node:
        """Drops a split wherever moving the others does about as well."""
        simpler = [self.refit(each, rows, 0, room) for each in nodes.with_one_split_less(tree)]
        allowed = [each for each in simpler if _fits(self.total(each, rows), room)]
        best = max(allowed, key=lambda each: self.total(each, rows)[0], default=None)
        return tree if best is None or self.surely_beats(tree, best, rows) else self.simplify(best, rows, room)

    def surely_beats(self, tree: Node, other: Node, rows: np.ndarray) -> bool:
        """Whether its lead is more than luck could give, with a share of luck for each further leaf."""
        lead = self._earned(tree, rows)[:, 0] - self._earned(other, rows)[:, 0]
        further = max(1, len(list(nodes.leaves(tree))) - len(list(nodes.leaves(other))))
        return bool(lead.sum() > self._luck() * math.sqrt(further) * np.linalg.norm(lead))

    def finish(self, node: Node, rows: np.ndarray) -> Node:
        """Gives each leaf its share of the rows, and ranks its other actions for where its own is not legal."""
        if isinstance(node, Branch):
            yes_rows, no_rows = self._table.sides(node.split, rows)
            return Branch(node.split, self.finish(node.yes, yes_rows), self.finish(node.no, no_rows))
        totals = self._gains[rows].sum(0)
        totals[node.action] = np.inf
        return Leaf(tuple(np.argsort(np.argsort(totals)).astype(float).tolist()), len(rows) / len(self._gains))

    def _earned(self, node: Node, rows: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(self._gains), int)
        for leaf, own in nodes.partition(node, self._table.matrix, rows):
            actions[own] = leaf.action
        return self._values[rows, actions[rows]]

    def _luck(self, levels: int = 0) -> float:
        """Returns the z-score that the best of all splits may reach on noise. Sorting L levels adds √(L/π)."""
        columns = max(1, len(self._table.columns))
        return float(special.ndtri(1 - _FALSE_SPLITS / columns)) + math.sqrt(levels / math.pi)

    def _flattery(self, node: Node, rows: np.ndarray) -> float:
        """Returns the optimism of the node's own split."""
        if isinstance(node, Leaf):
            return 0.0
        lead = self._earned(node.yes, rows)[:, 0] - self._earned(node.no, rows)[:, 0]
        return _optimism(self._table.freedom(node.split.column, rows), float(np.linalg.norm(lead)))

    def _best_branch(self, one: Node, other: Node, rows: np.ndarray, room: np.ndarray) -> Branch | None:
        """Returns the best way to share the rows between two trees."""
        ones, others = self._earned(one, rows), self._earned(other, rows)
        noise = float(np.linalg.norm(ones[:, 0] - others[:, 0]))
        best = None
        most = -np.inf
        for column, (counts, sums) in enumerate(self._table.histograms(rows, ones - others)):
            if not len(masks := self._table.splits(column, counts, sums[:, :1])):
                continue
            moved = masks @ sums
            optimism = _optimism(self._table.freedom(column, rows), noise)
            for yes, no, totals in ((one, other, others.sum(0) + moved), (other, one, ones.sum(0) - moved)):
                gains = np.where(_fits(totals, room), totals[:, 0] - optimism, -np.inf)
                if gains.max() > most:
                    most = gains.max()
                    best = Branch(self._table.columns[column].split(column, masks[gains.argmax()]), yes, no)
        return best

    def _best_root(self, rows: np.ndarray, depth: int) -> Split | None:
        """Returns the first split of the best tree of one level, or of two if there is room for those."""
        gains = self._gains[rows]
        histograms = self._table.histograms(rows, gains)
        masks = {column: self._table.splits(column, *each) for column, each in enumerate(histograms)}
        masks = {column: each for column, each in masks.items() if len(each)}
        noise = math.sqrt(2 * np.var(gains, axis=1, ddof=min(1, gains.shape[1] - 1)).sum())
        optimism = {column: _optimism(self._table.freedom(column, rows), noise) for column in masks}
        if depth == 1:
            worth = {column: _best_leaves(each, histograms[column][1]) for column, each in masks.items()}
        else:
            ranked = sorted(masks, key=lambda column: -_heterogeneity(masks[column], *histograms[column]))
            masks = {column: _thinned(masks[column]) for column in ranked[:_COLUMNS_AHEAD]}
            worth = {column: self._two_levels(column, masks, rows, optimism) for column in masks}
        if not worth:
            return None
        column = max(worth, key=lambda each: worth[each].max() - optimism[each])
        return self._table.columns[column].split(column, masks[column][worth[column].argmax()])

    def _two_levels(
        self, root: int, masks: dict[int, np.ndarray], rows: np.ndarray, optimism: dict[int, float]
    ) -> np.ndarray:
        """Returns what each of a column's splits is worth `[C]`, once both of its sides are split again."""
        sides = np.vstack([masks[root], ~masks[root]])
        shares = sides @ np.bincount(self._table.bins[rows, root], minlength=sides.shape[1]) / len(rows)
        best = np.full(len(sides), -np.inf)
        for column, below in masks.items():
            shape = sides.shape[1], below.shape[1]
            pairs = self._table.bins[rows, root] * shape[1] + self._table.bins[rows, column]
            sums = np.stack([np.bincount(pairs, each, math.prod(shape)) for each in self._gains[rows].T], axis=1)
            by_side = np.tensordot(sides, sums.reshape(*shape, -1), 1)
            best = np.maximum(best, _best_leaves(below, by_side).max(1) - optimism[column] * np.sqrt(shares))
        return best.reshape(2, -1).sum(0)


def _optimism(levels: int, noise: float) -> float:
    """Returns what sorting so many categories gains from noise alone, where the sum over all rows has this noise."""
    return math.sqrt(levels / (2 * math.pi)) * noise


def _on_a_grid(values: np.ndarray) -> np.ndarray:
    """Rounds so that every sum is exact. Equal trees then tie, and the same one wins on any machine."""
    exponents = np.frexp(abs(values).sum((0, 1)))[1]
    step = np.ldexp(1.0, exponents - 50)
    return np.round(values / step) * step


def _fits(totals: np.ndarray, room: np.ndarray) -> np.ndarray:
    return np.all(totals[..., 1:] <= room, axis=-1)


def _best_leaves(masks: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Takes sums `[..., B, A]` to what each split is worth with the best action on both sides `[..., C]`."""
    yes = masks.astype(float) @ sums
    return yes.max(-1) + (sums.sum(-2, keepdims=True) - yes).max(-1)


def _heterogeneity(masks: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> float:
    """Returns the most of the scores' variance that one of these splits explains."""
    shares = masks @ counts / counts.sum()
    contrasts = sums - sums.mean(1, keepdims=True)
    excess = masks @ contrasts - shares[:, None] * contrasts.sum(0)
    return float(np.max(np.square(excess).sum(1) / (shares * (1 - shares))))


def _thinned(masks: np.ndarray) -> np.ndarray:
    return masks[:: math.ceil(len(masks) / _SPLITS_AHEAD)]
