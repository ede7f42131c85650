"""The Bellman equation or the flow equation, with features that grow while held-out rows call for more."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from acme_ext.ope.nuisances.linear.design import Design, Term
from acme_ext.ope.nuisances.linear.level_effects import LevelEffects, LevelSearch, Residuals
from acme_ext.ope.nuisances.linear.system import System

_ROUNDS = 3


class Equation:
    """Solves on the basis, and then adds level effects.

    A level's mean residual holds part of what the basis should have explained, such as the effect of the action that is
    usual there. So the effects are fitted again on what the new solution leaves, and all their versions are features.
    That is backfitting, which the solve accelerates: n rounds settle n - 1 such confusions.

    Attributes:
      design: The features.
      system: Their equations.
      steady: Each fold's solution `[K, F]`, with any horizon taken for a chance of ending at each step.
    """

    def __init__(self, design: Design, mass: np.ndarray, transfer: np.ndarray, rewards: np.ndarray | None) -> None:
        """Takes what a `System` does."""
        self.design, self._mass, self._transfer, self._rewards = design, mass, transfer, rewards
        self._staying = transfer * (1 - 1 / (design.task.horizon or np.inf))
        self._solve()
        search = LevelSearch(design, mass, self._staying)
        for _ in range(_ROUNDS):
            fitted = self._fitted()
            found = (search.fit(family, self._residuals(fitted, family)) for family in search.families)
            if not (terms := list(filter(None, found))):
                break
            self._add(terms)

    def with_term(self, term: Term) -> Equation:
        """Returns the solution with one more feature."""
        other = copy.copy(self)
        other.design = copy.copy(self.design)
        other._add([term])
        return other

    def _add(self, terms: Sequence[Term]) -> None:
        for term in terms:
            self.design.add(term)
        self._solve()

    def _solve(self) -> None:
        self.design.task.options.monitor.advance("drl", 0.5)
        self.system = System(self.design, self._mass, self._transfer, self._rewards)
        self.steady = self.system.fixed_point()

    def _fitted(self) -> np.ndarray:
        """Returns the solution in each row and in its next state `[2, N]`, by the fit that has not seen the row."""
        found = np.zeros((2, len(self._mass)))
        for fold, rows, now, following in self.design.blocks():
            found[:, rows] = now @ self.steady[fold], following @ self.steady[fold]
        return found

    def _residuals(self, fitted: np.ndarray, family: LevelEffects) -> Residuals:
        """Returns what is left of the equation without the family's own terms."""
        design, log = self.design, self.design.task.log
        is_own = np.array([family.is_like(term) for term in design.terms], bool)
        weights = self.steady[:, len(design.groups) - len(is_own) :][:, is_own]
        now, following = fitted - np.sum(design.columns[..., is_own] * weights[design.folds.of_rows], axis=2)
        if self._rewards is not None:
            return Residuals(self._mass * (self._rewards - now) + self._staying * following)
        starts = np.full(log.num_episodes, log.num_transitions / log.num_episodes)
        return Residuals(-self._mass * now, self._staying * now, starts)
