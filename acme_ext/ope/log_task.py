"""The part of a task that no policy changes: the log, the discount and the horizon, and the sizes that follow."""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np
from dm_env import specs
from scipy import special

from acme_ext.data import Dataset
from acme_ext.data.storage.stream import DatasetStream
from acme_ext.errors import InputError
from acme_ext.ope.cache import Cache
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.options import FitOptions
from acme_ext.ope.recurrences import sums_to_go
from acme_ext.ope.units import Units

FOLDS = 3


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class LogTask:
    """All that a fit to the log alone may look at.

    Attributes:
      log: N whole transitions in E episodes: cut steps have been completed. Of a large log, it is a sample.
      discount: γ. What follows a row is worth `discount * log.discounts`.
      horizon: The number of steps that count, or None for all.
      options: The seed, and how networks are trained.
      action_spec: That of the whole log.
      units: The log's independent parts.
      num_logged: How many episodes are not just one cut step. They come first.
      stream: The whole log, if `log` is only a sample of its episodes.
      origin: The task of which this is a further question.
      memory: Further columns of the state, which only the nuisances for tables see.
    """

    log: Dataset
    discount: float
    horizon: int | None
    options: FitOptions
    action_spec: specs.BoundedArray
    units: Units
    num_logged: int
    stream: DatasetStream | None
    origin: LogTask | None = None
    memory: Memory | None = None
    log_cache: Cache = dataclasses.field(default_factory=Cache, repr=False)

    @property
    def carry(self) -> np.ndarray:
        """What the future after each row is worth `[N]`: γ, or 0 where an episode terminates."""
        return self.discount * self.log.discounts.astype(np.float64)

    @property
    def counted(self) -> np.ndarray:
        """Whether each row lies within the horizon `[N]`."""
        return self.log.steps < (self.horizon or np.inf)

    @property
    def outlasts_the_log(self) -> bool:
        """Whether steps count that come later than any which was logged."""
        return bool(self.log.truncated.any() and self.log.episode_lengths.max() < (self.horizon or np.inf))

    # Errors are summed over the units.

    def folds(self, count: int = FOLDS) -> np.ndarray:
        """Deals the rows into parts `[N]`, a unit at a time, as the seed decides."""
        return self.units.order[self.units.of_rows] % count

    def by_row(self, terms: np.ndarray) -> np.ndarray:
        """Returns each unit's share `[U]` of the mean of `terms` `[N]`."""
        return self.units.sums(terms) / len(terms)

    def by_episode(self, shares: np.ndarray) -> np.ndarray:
        """Takes the episodes' shares of an error `[E]` to those of the units `[U]`."""
        return np.bincount(self.units.of_episodes, shares, len(self.units))

    def mean(self, values: np.ndarray) -> Measurement:
        """Returns the mean of one number for each episode `[E]`, by their sample weights, with its sampling error."""
        values = np.asarray(values, float)
        count = self.log.num_episodes
        if values.shape != (count,):
            raise InputError(f"task.mean got shape {values.shape}. Give one number for each of the {count} episodes.")
        weights = self.units.start_weights
        mean = float(weights @ values / count)
        influence = self.by_episode(weights * (values - mean) / count)
        if self.units.are_stretches and count > 1:  # The units are then more than the episodes, and would flatter them.
            influence *= (
                math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / special.stdtrit(2 * count, 0.975)
            )
        return Measurement(mean, influence)

    # The sizes of things, so that no setting depends on the units.

    @functools.cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the most that the logged rewards could add up to, if an episode may end at any step."""
        low, high = self.return_range(np.array(self.horizon or math.inf))
        return float(low), float(high)

    def return_range(self, steps_left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the same for each of these numbers of steps. A reward that only ends episodes can come only once."""
        log = self.log
        steps = steps_left if log.discounts.any() else np.ones_like(steps_left)
        carry = min(1.0, self.discount * (1 if log.step_discounts is None else float(log.step_discounts.max())))
        before_the_last = steps - 1.0 if carry == 1 else (1 - carry ** (steps - 1.0)) / (1 - carry)
        rewards = log.rewards if self.stream is None else np.array(self.stream.reward_range)
        passing = rewards[log.discounts > 0] if self.stream is None and log.discounts.any() else rewards

        def most(sign: int) -> np.ndarray:
            last, repeated = np.max(sign * rewards), np.max(sign * passing)
            longest = (repeated * before_the_last if repeated else 0) + carry ** (steps - 1.0) * last
            return np.maximum(last, longest)

        return -most(-1), most(1)

    @functools.cached_property
    def effective_horizon(self) -> float:
        """Roughly how many steps ahead rewards matter."""
        carry = self.discount * (1 if self.log.step_discounts is None else self.log.step_discounts.mean())
        if carry < 1:
            return min(1 / (1 - carry), self.horizon or math.inf)
        return self.horizon or 2 * self.log.num_transitions / self.log.terminated.sum()

    @functools.cached_property
    def offset(self) -> float:
        """A typical value of Q."""
        return float(self.log.rewards.sum() / np.sum(1 - self.mean_carry))

    @functools.cached_property
    def scale(self) -> float:
        """The spread of the returns that follow the logged steps."""
        carry = self.mean_carry
        centred = self.log.rewards - self.offset * (1 - carry)
        carry[self.log.last_rows] = 0
        cut_short = 1 - np.sum(1 - self.carry) / np.sum(1 - self.mean_carry)  # Q falls to 0 as the horizon nears.
        spread = math.hypot(sums_to_go(centred, carry).std(), 0.3 * cut_short * self.offset)
        return max(spread, 1e-6 * abs(self.offset)) or 1.0

    @property
    def mean_carry(self) -> np.ndarray:
        """`carry`, with the horizon taken for a chance of ending at each step."""
        return self.carry * (1 - 1 / (self.horizon or math.inf))

    @property
    def tolerance(self) -> float:
        """A difference in value that is too small to warn about."""
        return 0.02 * self.scale + self.rounding

    @property
    def rounding(self) -> float:
        """A difference in value that the arithmetic alone could make."""
        return 1e-3 * self.scale + 1e-5 * abs(self.offset)
