"""What an estimator is asked: a log, a policy, a discount and a horizon."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from dm_env import specs
from scipy import special

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.storage.stream import DatasetStream, in_memory
from acme_ext.data.truncation.completion import complete
from acme_ext.errors import InputError
from acme_ext.ope.cache import Cache
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.nuisances.logger import models
from acme_ext.ope.options import FitOptions, Monitor
from acme_ext.ope.recurrences import sums_to_go
from acme_ext.ope.target import Target, choices
from acme_ext.ope.units import Units
from acme_ext.policies import Policy, load_policy
from acme_ext.policies.loading import PolicySpec

FOLDS = 3

Change = Callable[["EvaluationTask"], tuple[Dataset, Target]]
"""Returns a task's log and target in another form, with the same rows and rewards."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class EvaluationTask:
    """Asks for a policy's expected sum of discounted rewards from the log's start states.

    Attributes:
      log: N whole transitions in E episodes: cut steps have been completed. Of a large log, it is a sample.
      policy: The policy. `target` has its actions on the log.
      discount: γ. What follows a row is worth `discount * log.discounts`.
      horizon: The number of steps that count, or None for all.
      options: The seed, and how networks are trained.
      action_spec: That of the whole log.
      units: The log's independent parts.
      num_logged: How many episodes are not just one cut step. They come first.
      stream: The whole log, if `log` is only a sample of its episodes.
      origin: The task of which this is a further question.
      segment_of: The task on the whole log, if this one's is a segment, and each row's place there.
      memory: Further columns of the state, which only the nuisances for tables see.
      recast_from: The task of which this is another form, and the change that made it.
    """

    log: Dataset
    policy: Policy
    discount: float
    horizon: int | None
    options: FitOptions
    action_spec: specs.BoundedArray
    units: Units
    num_logged: int
    stream: DatasetStream | None
    origin: EvaluationTask | None = None
    segment_of: tuple[EvaluationTask, np.ndarray] | None = None
    memory: Memory | None = None
    recast_from: tuple[EvaluationTask, Change] | None = None
    log_cache: Cache = dataclasses.field(default_factory=Cache, repr=False)
    policy_cache: Cache = dataclasses.field(default_factory=Cache, init=False, repr=False)

    @classmethod
    def create(
        cls,
        log: Dataset | DatasetStream,
        policy: PolicySpec = "logged",
        *,
        discount: float = 0.99,
        horizon: int | None = None,
        **options: Any,
    ) -> EvaluationTask:
        """Takes a log from `load_dataset`, anything that `load_policy` reads, and fields of `FitOptions`."""
        sample, fitting = in_memory(log), FitOptions(**options)
        whole, sources = complete(sample, discount)
        stream = log if isinstance(log, DatasetStream) and sample.num_episodes < log.num_episodes else None
        if stream is None:
            units = Units.of_log(whole, sources, fitting.seed)
        else:
            units = Units.of_part(whole, sources, stream.sampled_episodes, stream, fitting.seed)
        return cls(
            log=whole,
            policy=load_policy(policy).for_log(log.schema),
            discount=discount,
            horizon=horizon,
            options=fitting,
            action_spec=log.action_spec,
            units=units,
            num_logged=sample.num_episodes,
            stream=stream,
        )

    def for_policy(self, policy: Policy, **options: Any) -> EvaluationTask:
        """Asks the same of another policy, with other `FitOptions`. What was fitted to the log alone is shared."""
        origin = self.origin if self.origin is None or policy is self.policy else self.origin.for_policy(policy)
        return dataclasses.replace(
            self, policy=policy, options=dataclasses.replace(self.options, **options), origin=origin
        )

    def asking(self, key: Hashable, **changes: Any) -> EvaluationTask:
        """Asks about the same rows and policy with other rewards or another horizon, which `key` tells apart."""
        cache = self.log_cache.get((EvaluationTask, key), Cache)
        origin = self.origin or self
        return self._derived(key, lambda: dataclasses.replace(self, **changes, log_cache=cache, origin=origin))

    def recast(self, change: Change) -> EvaluationTask:
        """Asks the same of the log in another form, such as one whose few prices are discrete actions."""

        def make() -> EvaluationTask:
            log, target = change(self)
            task = dataclasses.replace(
                self,
                log=self.log_cache.get((Dataset, change), lambda: log),
                origin=self.origin and self.origin.recast(change),
                recast_from=(self, change),
                log_cache=self.log_cache.get((EvaluationTask, change), Cache),
            )
            task.policy_cache.get(Target, lambda: target)
            return task

        return self._derived(change, make)

    def remembering(self, memory: Memory) -> EvaluationTask:
        """Asks the same with more columns in the state. Of a large log, it asks about the sample."""

        def make() -> EvaluationTask:
            cache = self.log_cache.get((EvaluationTask, memory), Cache)
            task = dataclasses.replace(self, memory=memory, stream=None, origin=None, log_cache=cache)
            task.policy_cache.get(Target, lambda: self.target)
            return task

        return self._derived(memory, make)

    def _derived(self, key: Hashable, make: Callable[[], EvaluationTask]) -> EvaluationTask:
        """Makes a task once, so that its fits are kept, and gives it this one's options."""
        task = self.policy_cache.get((EvaluationTask, key), make)
        return dataclasses.replace(task, options=self.options)._sharing(task.policy_cache)

    def for_logger(self) -> EvaluationTask:
        """Asks the same of the logging policy, for brief fits. All policies on the log share those."""
        options = {"brief": True, "steps": None, "warm_start": False, "directory": None, "monitor": Monitor()}
        task = self.for_policy(load_policy("logged"), **options)
        return task._sharing(self.log_cache.get(("logged", self.horizon), Cache))

    def with_options(self, **options: Any) -> EvaluationTask:
        """Returns the same task, with all that has been fitted, to be saved or watched in another way."""
        return self.for_policy(self.policy, **options)._sharing(self.policy_cache)

    def _sharing(self, policy_cache: Cache) -> EvaluationTask:
        object.__setattr__(self, "policy_cache", policy_cache)
        return self

    def parts(self) -> Iterator[EvaluationTask]:
        """Asks the same of each part of the stream in turn."""
        for part in self._parts():
            models.share(self, part)
            yield part

    def _parts(self) -> Iterator[EvaluationTask]:
        assert self.stream is not None
        if self.recast_from is not None:
            whole, change = self.recast_from
            yield from (part.recast(change) for part in whole.parts())
            return
        seen = 0
        for number, part in enumerate(self.stream.parts(), start=1):
            log, sources = complete(part, self.discount, spare=self.stream.sample)
            numbers = seen + np.arange(part.num_episodes)
            seen += part.num_episodes
            seed = int(np.random.default_rng([self.options.seed, number]).integers(2**31))
            yield dataclasses.replace(
                self,
                log=log,
                units=Units.of_part(log, sources, numbers, self.stream, self.options.seed),
                num_logged=part.num_episodes,
                stream=None,
                options=dataclasses.replace(self.options, seed=seed),
                origin=None,
                log_cache=Cache(),
            )

    @property
    def target(self) -> Target:
        """The policy's actions on the log. It runs once."""
        if self.origin is not None:
            return self.origin.target
        if self.policy.is_logged:
            return self.policy_cache.get(Target, lambda: Target.logged(self.log, self.act))
        return self.policy_cache.get(
            Target, lambda: Target.run(self.policy, self.log, self.options.seed, self.action_spec)
        )

    def act(self, observations: Nest, seed: int = 0) -> np.ndarray:
        """Returns what the policy does in any other states: probabilities `[B, A]`, or one draw `[B, 1, K]`."""
        rng = np.random.default_rng([self.options.seed, seed])
        if self.policy.is_logged:
            return models.logging_policy(self).choices(observations, rng)
        return choices(self.policy, observations, self.action_spec, int(rng.integers(2**31)), once=True)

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
        values, count = np.asarray(values, float), self.log.num_episodes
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
