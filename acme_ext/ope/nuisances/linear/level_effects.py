"""A shrunk effect for each level of a category, fitted to what a linear solution leaves unexplained."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from acme_ext.ope.nuisances.features import levels
from acme_ext.ope.nuisances.features.encoding import Encoded, drift, encoding_of
from acme_ext.ope.nuisances.folds import SURE
from acme_ext.ope.nuisances.linear.design import Design, Points

_MOST_CELLS = 2**20  # Levels times actions.


@dataclasses.dataclass(frozen=True, eq=False)
class Residuals:
    """What is left of an equation, as amounts at the points of a design. Summed over any level, they should be 0.

    Attributes:
      now: At the logged rows `[N]`.
      following: At their next states `[N]`. Only a density ratio has these,
      starts: and these, at the first states `[E]`.
    """

    now: np.ndarray
    following: np.ndarray | None = None
    starts: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class LevelEffects:
    """A `Term`.

    Attributes:
      category: Which of the encoding's categories this is, or None for the one in which all states are alike.
      count: The number of its levels.
      actions: The number of actions, if each has its own effect at each level, or else 1.
      effects: Those of each fold `[K, L·actions]`.
    """

    category: int | None
    count: int
    actions: int
    effects: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    @property
    def size(self) -> int:
        return self.actions * self.count

    def is_like(self, term: object) -> bool:
        """Whether that is another fit of the same effects."""
        return isinstance(term, LevelEffects) and (term.category, term.actions) == (self.category, self.actions)

    def levels(self, states: Encoded) -> np.ndarray:
        """Returns each one's level `[B]`."""
        return np.zeros(len(states.levels), int) if self.category is None else states.levels[:, self.category]

    def cells(self, states: Encoded, actions: np.ndarray) -> np.ndarray:
        """Returns the places in `effects` of M actions in each state `[B, M]`."""
        own = actions if self.actions > 1 else np.zeros(actions.shape[:2], int)
        return self.levels(states)[:, None] * self.actions + own

    def __call__(self, states: Encoded, actions: np.ndarray, fold: int) -> np.ndarray:
        return self.effects[fold, self.cells(states, actions)]


class LevelSearch:
    """Tests whether the levels of a category differ, and if so fits their effects.

    Attributes:
      families: Each category alone and with the action, with no effects yet.
    """

    def __init__(self, design: Design, mass: np.ndarray, transfer: np.ndarray) -> None:
        """Takes the weights of the equation's rows."""
        self._design = design
        self._mass = mass
        self._transfer = transfer
        encoding = encoding_of(design.task)
        lasting = encoding.categories_without(drift(design.task) != 0)  # The others run out of levels.
        sizes = {None: 1} | {place: encoding.sizes[place] for place in lasting}
        counts = sorted({1, (design.with_actions and design.task.log.num_actions) or 1})
        families = (LevelEffects(category, size, count) for category, size in sizes.items() for count in counts)
        self.families = [each for each in families if 1 < each.size <= _MOST_CELLS]

    def fit(self, family: LevelEffects, residuals: Residuals) -> LevelEffects | None:
        """Returns the effects, if they surely differ."""
        design = self._design
        units = self._design.task.units
        by_unit = levels.indicators(units.of_rows, len(units)).T
        now = self._indicators(family, design.now)
        sums = by_unit @ (now * residuals.now[:, None])
        if residuals.following is not None and residuals.starts is not None:
            sums += by_unit @ (self._indicators(family, design.following) * residuals.following[:, None])
            by_start = levels.indicators(units.of_episodes, len(units)).T
            sums += by_start @ (self._indicators(family, design.starts) * residuals.starts[:, None])
        spread = levels.spread(sums, by_unit @ (now * self._mass[:, None]))
        if spread.z_score < SURE:
            return None
        effects = self._solve(family, sums, spread.prior_mass, is_flow=residuals.following is not None)
        return dataclasses.replace(family, effects=effects)

    def _indicators(self, term: LevelEffects, points: Points) -> sparse.csr_array:
        actions, shares = points.draws
        return levels.indicators(term.cells(points.states, actions), term.size, shares)

    def _solve(self, term: LevelEffects, sums: sparse.sparray, prior_mass: float, is_flow: bool) -> np.ndarray:
        """Solves the same equation as the basis does, with an indicator for each level as the features.

        The prior is some more rows at each level, whose residuals are 0. They stay in their level as often as the
        category's rows do, and otherwise go where that level's own rows go. A plain ridge would end them, and so shrink
        an effect again at every step that it is passed back.
        """
        design = self._design
        folds = self._design.folds
        now, following = (self._indicators(term, points) for points in (design.now, design.following))
        here, there = (term.levels(points.states) for points in (design.now, design.following))
        unit_folds = design.task.units.order % folds.count
        rights = folds.others((levels.indicators(unit_folds, folds.count).T @ sums).toarray())
        effects = np.zeros((folds.count, term.size))
        for fold in folds:
            rows = folds.training(fold)
            masses = self._mass[rows] @ now[rows]
            transfer = self._transfer[rows]
            moves = (here != there)[rows]
            leaving = max(1 - transfer[~moves].sum() / max(masses.sum(), 1e-300), 1e-3)
            diagonal = masses + leaving * prior_mass
            growth = np.where(moves, now[rows] @ (diagonal / np.maximum(masses, 1e-9)), 1)
            onward = (now[rows] * (transfer * growth)[:, None]).T @ following[rows]
            matrix = sparse.diags_array(diagonal) - (onward.T if is_flow else onward)
            jacobi = sparse.diags_array(1 / diagonal)
            effects[fold] = linalg.gmres(matrix, rights[fold], rtol=1e-5, restart=50, maxiter=4, M=jacobi)[0]
        return effects
