"""The value of the policy in the log's own empirical decision process, also known as certainty equivalence."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree
from scipy import sparse
from scipy.sparse import linalg

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log
from acme_ext.ope.estimators.common.base import DirectMethod
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_MOST_LONE_ROWS = 0.1
_MOST_STATES = 20_000
_LONGEST_HORIZON = 2000


@dataclasses.dataclass(kw_only=True)
class Tabular(DirectMethod["_Process"]):
    """Every distinct observation is a state. An action never tried in one has the outcome of those that were."""

    name: str = "tabular"
    title = "the log's own empirical decision process"
    values_logger = True

    def unsuited(self, task: EvaluationTask) -> str | None:
        if task.log.num_actions is None:
            return "It needs discrete actions."
        if task.log.sample_weights is not None:
            return "It takes no sample weights."
        if (task.horizon or 0) > _LONGEST_HORIZON:
            return f"It counts at most {_LONGEST_HORIZON:,} steps."
        states = _states(task)[0]
        visits = np.bincount(states)
        units_seen = np.bincount(np.unique(states * len(task.units) + task.units.of_rows) // len(task.units))
        if (share := visits[units_seen == 1].sum() / visits.sum()) > _MOST_LONE_ROWS:
            return f"It needs states that recur, but {share:.0%} of the rows have one that no other episode has."
        return f"It holds at most {_MOST_STATES:,} states." if len(visits) > _MOST_STATES else None

    def fit(self, task: EvaluationTask) -> _Process:
        return _Process(task)


class _Process(FittedQ):
    """The states are those of the log, and then one that stands for all that were reached but never left.

    Attributes:
      extrapolation_bound: What the value would gain if each untried action were as much better as actions differ.
    """

    def __init__(self, task: EvaluationTask) -> None:
        log = task.log
        rows = np.arange(task.log.num_transitions)
        self._task = task
        self._carry = task.carry
        (self._now, self._next) = _states(task)
        visits = np.bincount(self._now)
        # The logger's choice of action is part of the luck of its own episodes.
        self._taken = np.unique(self._now * (log.num_actions or 1) + log.actions, return_inverse=True)[1]
        self._pairs = self._now if task.policy.is_logged else self._taken
        self._tries = np.bincount(self._pairs)[self._pairs]
        members = sparse.csr_array((1 / visits[self._now], (self._now, rows)))
        chances = 1 if task.policy.is_logged else (members @ task.target.choices)[self._now, log.actions]
        tried = chances / self._tries
        untried = np.maximum(0, 1 - np.bincount(self._now, tried))
        # How much each row counts toward the value of each state.
        own = sparse.csr_array((tried + (untried / visits)[self._now], (self._now, rows)))
        self._weights = sparse.vstack([own, sparse.csr_array(np.full((1, len(rows)), 1 / len(rows)))], "csr")
        self._arrivals = sparse.csr_array((self._carry, (rows, self._next)), (len(rows), len(visits) + 1))
        self._start = np.bincount(self._now[log.first_rows], minlength=len(visits) + 1) / log.num_episodes

        values, occupancies = self._solve() if task.horizon is None else self._count_down(task.horizon)
        # The value of each row's next state, with as many steps left as that row's episode has.
        left = 0 if task.horizon is None else np.maximum(task.horizon - 1 - log.steps, 0)
        residuals, errors, ratios = np.zeros((3, len(rows)))
        for steps, (following, occupancy) in enumerate(zip(values, occupancies[::-1], strict=False)):
            weights = len(rows) * (occupancy @ self._weights)
            (plain, inflated) = self._residuals(following)
            residuals = np.where(left == steps, plain, residuals)
            errors = errors + weights * inflated
            ratios = ratios + weights
        advantages = log.rewards + self._carry * values[-1][self._next] - values[-1][self._now]
        spread = np.sqrt(max(0.0, np.mean(advantages**2) - np.mean(self._residuals(values[-1])[1] ** 2)))
        self.extrapolation_bound = float(occupancies.sum(0) @ np.append(untried * spread, task.scale))
        last = log.last_rows
        q = QOnLog(
            start_values=values[-1][self._now[log.first_rows]],
            final_values=values[np.broadcast_to(left, rows.shape)[last], self._next[last]],
            residuals=residuals,
            density_ratios=ratios,
            errors=errors,
            outflow=1 - float(occupancies[:, -1].sum() / occupancies.sum()),
        )
        super().__init__([q])

    @property
    def fit_variance(self) -> tuple[float, float]:
        return self.extrapolation_bound**2, np.inf

    def _solve(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns V and the discounted occupancy, each `[1, S]`. A policy that never ends gets a huge value."""
        moves = self._weights @ self._arrivals
        factors = linalg.splu(sparse.csc_array((1 + 1e-12) * sparse.identity(moves.shape[0]) - moves))
        return factors.solve(self._weights @ self._task.log.rewards)[None], factors.solve(self._start, "T")[None]

    def _count_down(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns V by the number of steps left `[H + 1, S]`, and the discounted occupancy of each step `[H, S]`."""
        moves, rewards = self._weights @ self._arrivals, self._weights @ self._task.log.rewards
        values = [np.zeros(len(rewards))]
        occupancies = [self._start]
        for _ in range(horizon):
            values.append(rewards + moves @ values[-1])
            occupancies.append(occupancies[-1] @ moves)
        return np.array(values), np.array(occupancies[:-1])

    def _residuals(self, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns δ, and each row's luck at its true size. An action tried once is compared with its state's others."""
        outcomes = self._task.log.rewards + self._carry * following[self._next]
        plain, by_pair, by_state = (
            outcomes - (np.bincount(x, outcomes) / np.bincount(x))[x] for x in (self._taken, self._pairs, self._now)
        )
        return plain, np.where(
            self._tries > 1, by_pair * np.sqrt(self._tries / np.maximum(1, self._tries - 1)), by_state
        )


@of_the_rows
@per_log
def _states(task: EvaluationTask) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the observations, and the next ones. Those that no row starts from all get the next number."""
    numbers: dict[int, int] = {}
    now = [numbers.setdefault(key, len(numbers)) for key in _keys(task.log.observations)]
    return np.array(now), np.array([numbers.get(key, len(numbers)) for key in _keys(task.log.next_observations)])


def _keys(observations: Nest) -> list[int]:
    def hashes(part: Nest) -> np.ndarray:
        flat = np.hstack([leaf.reshape(len(leaf), -1) for leaf in tree.flatten(part)], dtype=float) + 0.0  # No -0.
        return np.array([hash(row.tobytes()) for row in np.where(np.isnan(flat), np.inf, flat)])

    return chunks.apply(hashes, observations).tolist()
