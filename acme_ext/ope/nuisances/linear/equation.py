"""The Bellman equation or the flow equation, with features that grow while held-out rows call for more."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence

import numpy as np

from acme_ext.ope.nuisances.linear.design import Design, Term
from acme_ext.ope.nuisances.linear.level_effects import LevelEffects, LevelSearch, Residuals
from acme_ext.ope.nuisances.linear.system import System

_ROUNDS = 3
_MOST_NEGATIVE = 0.1


class Equation:
    """A solution for given features.

    Attributes:
      design: The features.
      system: Their equations.
      steady: Each fold's solution `[K, F]`, with any horizon taken for a chance of ending at each step.
    """

    def __init__(self, design: Design, mass: np.ndarray, transfer: np.ndarray, rewards: np.ndarray | None) -> None:
        """Takes what a `System` does."""
        self.design = design
        self._mass = mass
        self._transfer = transfer
        self._rewards = rewards
        self._staying = transfer * (1 - 1 / (design.task.horizon or np.inf))
        design.task.options.monitor.advance("drl", 0.5)
        self.system = System(design, mass, transfer, rewards)
        self.steady = self.system.fixed_point()

    def with_level_effects(self) -> Equation:
        """Returns the solution with those of every category whose levels surely differ.

        A level's mean residual holds part of what the basis should have explained, such as the effect of the action
        that is usual there. So the effects are fitted again on what the new solution leaves, and all their versions
        are features. That is backfitting, which the solve accelerates: n rounds settle n - 1 such confusions.
        """
        search = LevelSearch(self.design, self._mass, self._staying)
        best = self
        for _ in range(_ROUNDS):
            found = (search.fit(family, best._residuals(family)) for family in search.families)
            if not (terms := list(filter(None, found))):
                break
            other = best.with_terms(terms)
            if other._negative_share > self._negative_share + _MOST_NEGATIVE:
                break
            best = other
        return best

    def with_terms(self, terms: Sequence[Term]) -> Equation:
        """Returns the solution with more features."""
        design = copy.copy(self.design)
        for term in terms:
            design.add(term)
        return Equation(design, self._mass, self._transfer, self._rewards)

    @property
    def _negative_share(self) -> float:
        """A ratio is never negative. One that turns so has followed a count beyond the levels that were logged."""
        ratios = self._mass * self._fitted[0]
        return 0.0 if self._rewards is not None else float(-ratios[ratios < 0].sum() / max(abs(ratios).sum(), 1e-300))

    @functools.cached_property
    def _fitted(self) -> np.ndarray:
        """The solution in each row and in its next state `[2, N]`, by the fit that has not seen the row."""
        found = np.zeros((2, len(self._mass)))
        for fold, rows, now, following in self.design.blocks():
            found[:, rows] = now @ self.steady[fold], following @ self.steady[fold]
        return found

    def _residuals(self, family: LevelEffects) -> Residuals:
        """Returns what is left of the equation without the family's own terms."""
        design = self.design
        log = self.design.task.log
        is_own = np.array([family.is_like(term) for term in design.terms], bool)
        weights = self.steady[:, len(design.groups) - len(is_own) :][:, is_own]
        now, following = self._fitted - np.sum(design.columns[..., is_own] * weights[design.folds.of_rows], axis=2)
        if self._rewards is not None:
            return Residuals(self._mass * (self._rewards - now) + self._staying * following)
        starts = design.task.units.start_weights * log.num_transitions / log.num_episodes
        return Residuals(-self._mass * now, self._staying * now, starts)
