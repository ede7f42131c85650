"""The summaries that are tried. Each offers regressors for a held-out test and, if it passes, columns of the state."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from acme_ext.ope.nuisances.features import levels
from acme_ext.ope.nuisances.features.columns import FARTHEST, Columns, Ramps, curved_columns
from acme_ext.ope.nuisances.features.encoding import encoded, encoding_of
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.nuisances.history.memory import Memory, shifted
from acme_ext.ope.recurrences import sums_so_far
from acme_ext.ope.task import EvaluationTask

LONGEST_LAG = 8

_RATES = (0.5, 0.7, 0.9)  # Half-lives of 1, 2 and 7 steps.
_MOST_ACTIONS = 4
_MOST_COLUMNS, _MOST_BENT = 10, 4
_PRIOR_STEPS = 3  # A running mean is shrunk as if the noise had three times the variance of the lasting differences.
_IN_STEP = 0.999  # A correlation that only episodes which all start together give.
_CYCLES = {"time of year": 365.25, "day of the week": 7.0, "time of day": 1.0}


class Rows:
    """What the summaries are made of.

    Attributes:
      log: The log.
      steps: Each row's step `[N]`.
      weights: Its sample weight `[N]`.
      actions: Flags for the commonest actions, or the first few continuous ones, standardised `[N, A]`.
      contrasts: Those without the one that the others imply `[N, A - 1]`.
      columns: The quantities that go most with the reward, and ramps along the first few `[N, D]`.
    """

    def __init__(self, task: EvaluationTask) -> None:
        self.log = log = task.log
        self.steps = log.steps
        self.weights = task.units.weights
        if log.num_actions:
            counts = np.bincount(log.actions)
            self._commonest = np.argsort(-counts, kind="stable")[: min(_MOST_ACTIONS, np.count_nonzero(counts))]
            self.actions = (log.actions[:, None] == self._commonest).astype(np.float32)
            self.contrasts = self.actions[:, 1:] if self.actions.sum(1).all() else self.actions
        else:
            self.actions = self.contrasts = Columns(log.actions)(log.actions)[:, :_MOST_ACTIONS]
        columns = encoded(task, encoding_of(task))[0].quantities.clip(-FARTHEST, FARTHEST)
        relevance = abs((log.rewards - log.rewards.mean()) @ columns) / (columns.std(0) + 1e-9)
        columns = columns[:, np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS]]
        self.columns = np.hstack([columns, Ramps(columns, curved_columns(columns)[:_MOST_BENT], 4)(columns)])

    def action_name(self, place: int) -> str:
        """Returns what the log calls a column of `actions`."""
        labels = self.log.schema.actions
        return "the action" if labels is None else repr(labels[self._commonest[place]])

    def means_of_the_others(self, groups: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns the mean of the values `[N]` in each row's group, without the row's own episode."""
        groups = np.unique(groups, return_inverse=True)[1]
        own = np.unique(groups * self.log.num_episodes + self.log.episode_indices, return_inverse=True)[1]
        sums, counts = (
            np.bincount(groups, x)[groups] - np.bincount(own, x)[own] for x in (self.weights * values, self.weights)
        )
        return (sums + values.mean()) / (counts + 1)

    def by_action(self, values: np.ndarray) -> np.ndarray:
        """Returns the columns `[N, _]`, and then those again for each contrast of the row's own action."""
        return np.hstack([values, _products(self.contrasts, values)])


@dataclasses.dataclass(frozen=True, eq=False)
class Summary(abc.ABC):
    """One thing that the features may lack.

    Attributes:
      rows: What it is made of.
    """

    rows: Rows

    follows_actions = False
    """Whether another policy would move it far from its logged values."""

    least_z_score = 3.7
    """It must help by so many standard errors. Of about 100 tests, one log in a hundred then gets a false finding."""

    @property
    def trend(self) -> np.ndarray | None:
        """Its readings `[N]`, if they run on beyond the log."""
        return None

    @abc.abstractmethod
    def probes(self) -> np.ndarray:
        """Returns the regressors `[N, P]` by which it may predict a row's outcome."""

    @abc.abstractmethod
    def memory(self, coefficients: np.ndarray) -> Memory:
        """Returns its columns of the state, given the probes' coefficients for each outcome they predict `[P, O]`."""

    @abc.abstractmethod
    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        """Says what was found, given what the probes predict and their coefficients for it `[P]`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Lag(Summary):
    """The state holds what each of the last rows will add to the outcome when its turn comes.

    Attributes:
      lag: How many steps later a row has its effect.
    """

    lag: int

    @abc.abstractmethod
    def causes(self) -> np.ndarray:
        """Returns what each row passes on `[N, P]`."""

    def probes(self) -> np.ndarray:
        return shifted(self.causes(), self.rows.steps, self.lag)

    def memory(self, coefficients: np.ndarray) -> Memory:
        return self._queue(self.causes() @ coefficients)

    def _queue(self, values: np.ndarray) -> Memory:
        return Memory.after(np.hstack([shifted(values, self.rows.steps, x) for x in range(self.lag)]), self.rows.steps)

    @property
    def _delay(self) -> str:
        return "on the next step" if self.lag == 1 else f"{self.lag} steps later"


class LaggedFeatures(Lag):
    """Earlier values of the features."""

    def causes(self) -> np.ndarray:
        return self.rows.columns

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        return f"The features still bear on {outcome} {self._delay}."


class LaggedAction(Lag):
    """An effect that comes late, and may depend on the features at the time of the action."""

    follows_actions = True

    def causes(self) -> np.ndarray:
        return np.hstack([self.rows.actions, self.rows.by_action(self.rows.columns)])

    def memory(self, coefficients: np.ndarray) -> Memory:
        """The actions themselves are there too, so that the score corrects any error in their fitted effects."""
        return Memory.join([super().memory(coefficients), self._queue(self.rows.contrasts)])

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        rows = self.rows
        effects = self.causes() @ coefficients
        if rows.log.num_actions is None:
            return f"An action goes on changing {outcome} {self._delay}."
        means = effects @ rows.actions / rows.actions.sum(0)
        best, worst = (rows.action_name(place) for place in (int(means.argmax()), int(means.argmin())))
        return f"{best} adds {np.ptp(means):.2g} more than {worst} to {outcome} {self._delay}."


class RepeatedAction(Lag):
    """What an action does depends on which came before it."""

    follows_actions = True

    def causes(self) -> np.ndarray:
        return self.rows.actions

    def probes(self) -> np.ndarray:
        return self.rows.by_action(super().probes())

    def memory(self, coefficients: np.ndarray) -> Memory:
        return self._queue(self.causes())

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        return f"An action changes what another does to {outcome} {self._delay}."


@dataclasses.dataclass(frozen=True, eq=False)
class Exposure(Summary):
    """A decaying count of one action, or of all the others: fatigue, or habit.

    Attributes:
      action: A column of `rows.actions`.
      is_others: Whether it counts the steps without that action.
      rate: What is left of the count after a step.
    """

    action: int
    is_others: bool
    rate: float
    follows_actions = True

    def probes(self) -> np.ndarray:
        return self.rows.by_action(_ramps(self._count.now, 4))

    def memory(self, coefficients: np.ndarray) -> Memory:
        return self._count

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        name = f"{'anything but ' * self.is_others}{self.rows.action_name(self.action)}"
        fading = _fading(self.rate)
        return f"Repeating {name} builds up, as fatigue or habit does, and changes {outcome}. {fading}"

    @property
    def _count(self) -> Memory:
        taken = self.rows.actions[:, self.action].astype(float)
        steps = self.rows.steps
        return Memory.after(
            sums_so_far(1 - taken if self.is_others else taken, self.rate * (steps > 0)), steps, curved=True
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Luck(Summary):
    """A mean of the episode's earlier reward residuals. One of the rewards would take an action's effect for luck.

    Attributes:
      residuals: What the features, the action and the other summaries leave of each reward `[N]`.
      rate: What a residual counts for after a step. With 1, the mean is shrunk, and the state also says by how much.
    """

    residuals: np.ndarray
    rate: float

    def probes(self) -> np.ndarray:
        return self.rows.by_action(self._mean.now)

    def memory(self, coefficients: np.ndarray) -> Memory:
        return self._mean

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        if self.rate == 1:
            return f"Episodes differ for good in a way that no feature shows: their earlier rewards foretell {outcome}."
        return f"Good and bad spells last: recent rewards foretell {outcome}. {_fading(self.rate)}"

    @functools.cached_property
    def _mean(self) -> Memory:
        steps = self.rows.steps
        sums = sums_so_far(self.residuals, self.rate * (steps > 0))
        if self.rate < 1:
            return Memory.after(sums, steps, curved=True)
        return Memory.after(
            np.column_stack([sums, steps + 1]) / (steps + 1 + _PRIOR_STEPS)[:, None], steps, curved=True
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Clock(Summary):
    """The step number or the date. Beyond its last logged reading it stands still.

    Attributes:
      name: What it reads.
      readings: `[N]`.
      next_readings: `[N]`.
    """

    name: str
    readings: np.ndarray
    next_readings: np.ndarray

    @property
    def trend(self) -> np.ndarray | None:
        return self.readings

    def probes(self) -> np.ndarray:
        return self.rows.by_action(_ramps(self.readings[:, None], 12))

    def memory(self, coefficients: np.ndarray) -> Memory:
        return Memory.of(self.readings, self.next_readings.clip(max=self.readings.max()), curved=True, category=True)

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        return f"The {self.name} bears on {outcome}."


@dataclasses.dataclass(frozen=True, eq=False)
class Cycle(Clock):
    """Where the date lies in the year, the week or the day. Unlike a trend, that is known beyond the log.

    Attributes:
      days: Its length.
    """

    days: float

    @property
    def trend(self) -> None:
        return None

    def probes(self) -> np.ndarray:
        return self.rows.by_action(self._waves(self.readings))

    def memory(self, coefficients: np.ndarray) -> Memory:
        return Memory.of(self._waves(self.readings), self._waves(self.next_readings))

    def _waves(self, times: np.ndarray) -> np.ndarray:
        """Three harmonics can give each day of the week its own level."""
        angles = 2 * np.pi / self.days * np.outer(times, [1, 2, 3])
        return np.hstack([np.sin(angles), np.cos(angles)])


@dataclasses.dataclass(frozen=True, eq=False)
class Day(Summary):
    """What all rows of one date share, as on a payday or a holiday.

    Attributes:
      residuals: What is left of each reward `[N]`.
    """

    residuals: np.ndarray

    @property
    def trend(self) -> np.ndarray:
        """Fitted beside the date, it may take over a part of the date's slope."""
        return self._days

    def probes(self) -> np.ndarray:
        return self.rows.means_of_the_others(self._days, self.residuals)[:, None]

    def memory(self, coefficients: np.ndarray) -> Memory:
        return Memory.of(self._days, np.floor(_next_times(self.rows)[0]), category=True)

    @property
    def _days(self) -> np.ndarray:
        return np.floor(np.asarray(self.rows.log.times))

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        return f"Some dates differ from those around them in {outcome}."


class ClusterHabit(Summary):
    """How often a cluster gets each action. It stands for whatever of the cluster the logger went by.

    A cluster's own effect cannot be learned from the other folds, but this can (Arkhangelsky and Imbens 2024).
    """

    least_z_score = 1.0  # There are few clusters to show it, and to add it needlessly does little harm.

    def probes(self) -> np.ndarray:
        return self.rows.by_action(self._shares)

    def memory(self, coefficients: np.ndarray) -> Memory:
        return Memory.of(self._shares, self._shares, curved=True)

    def describe(self, outcome: str, coefficients: np.ndarray) -> str:
        return f"Clusters that are treated differently also differ in {outcome}."

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        rows = self.rows
        clusters = np.unique(np.asarray(self.rows.log.clusters), return_inverse=True)[1]
        sums = np.column_stack([np.bincount(clusters, rows.weights * each) for each in rows.contrasts.T])
        return (sums / np.bincount(clusters, rows.weights)[:, None])[clusters]


def of_the_log(rows: Rows) -> Iterator[Summary]:
    """Yields all that need no residuals."""
    longest = int(rows.steps.max())
    if _has_habits(rows):
        yield ClusterHabit(rows)
    for lag in range(1, min(longest, LONGEST_LAG) + 1):
        yield from (kind(rows, lag) for kind in (LaggedFeatures, LaggedAction, RepeatedAction))
    for action in range(rows.actions.shape[1] if longest > 1 else 0):
        for is_others in (False, True) if rows.log.num_actions and rows.actions.shape[1] > 2 else (False,):
            yield from (Exposure(rows, action, is_others, rate) for rate in _RATES)
    if (times := rows.log.times) is not None and np.ptp(times) > 0:
        next_times, gap = _next_times(rows)
        for name, days in _CYCLES.items():
            if 3 * gap < days < 1.25 * np.ptp(times) and np.ptp(times % days) > 0:
                yield Cycle(rows, name, times, next_times, days)
        if longest and abs(np.corrcoef(times, rows.steps)[0, 1]) > _IN_STEP:
            yield Clock(rows, "date or the step number", times, next_times)
            return
        yield Clock(rows, "date", times, next_times)
    if longest:
        yield Clock(rows, "step number", rows.steps, rows.steps + 1)


def of_the_residuals(rows: Rows, residuals: np.ndarray) -> list[Summary]:
    """Returns those that do, given what is left of each reward `[N]`."""
    found: list[Summary] = [Luck(rows, residuals, rate) for rate in (1.0, *_RATES) if rows.steps.any()]
    return found if rows.log.times is None else [*found, Day(rows, residuals)]


def _next_times(rows: Rows) -> tuple[np.ndarray, float]:
    """Returns the time of each row's next step `[N]`, and the usual gap between steps."""
    times = np.asarray(rows.log.times)
    goes_on = np.roll(rows.steps, -1) > 0
    gap = float(np.median((np.roll(times, -1) - times)[goes_on])) if goes_on.any() else 0.0
    return np.where(goes_on, np.roll(times, -1), times + gap), gap


def _has_habits(rows: Rows) -> bool:
    """Whether clusters differ in their actions, short of each having just one. Logged probabilities undo either."""
    log = rows.log
    if log.clusters is None or log.action_probs is not None or not rows.contrasts.size:
        return False
    clusters = np.unique(log.clusters, return_inverse=True)[1]
    actions = rows.contrasts[:, 0].astype(float)
    within = np.var(actions - (np.bincount(clusters, actions) / np.bincount(clusters))[clusters])
    return bool(
        within > 0
        and levels.spread_of_rows(log.episode_indices, clusters, actions - actions.mean()).z_score > SURE_OF_SEVERAL
    )


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _ramps(column: np.ndarray, count: int) -> np.ndarray:
    return Ramps(column, np.zeros(1, int), count)(column)


def _fading(rate: float) -> str:
    return f"That fades by half in about {round(np.log(0.5) / np.log(rate))} steps.".replace("1 steps", "one step")
