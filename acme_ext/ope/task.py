"""What an estimator is asked: a log, a policy, a discount and a horizon."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from dm_env import specs
from scipy import special

from acme_ext.data import Dataset
from acme_ext.data.completion import complete
from acme_ext.data.frozen import Nest
from acme_ext.data.stream import DatasetStream, in_memory
from acme_ext.errors import InputError
from acme_ext.ope.cache import Cache
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.logger import logging_policy
from acme_ext.ope.options import FitOptions, Monitor
from acme_ext.ope.recurrences import sums_to_go
from acme_ext.ope.target import Target, choices
from acme_ext.policies import Policy, load_policy
from acme_ext.policies.loading import PolicySpec

FOLDS = 3

_FEWEST_UNITS = 20
_MOST_GROUPS = 4096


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
      sources: The row whose outcome each row has `[N]`. An error in that outcome is the source's.
      num_logged: How many episodes are not just one cut step. They come first.
      stream: The whole log, if `log` is only a sample of its episodes.
      origin: The task of which this is a further question.
    """

    log: Dataset
    policy: Policy
    discount: float
    horizon: int | None
    options: FitOptions
    action_spec: specs.BoundedArray
    sources: np.ndarray
    num_logged: int
    stream: DatasetStream | None
    origin: EvaluationTask | None = None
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
        sample = in_memory(log)
        completed = complete(sample, discount)
        return cls(
            log=completed.log,
            policy=load_policy(policy).for_log(log.schema),
            discount=discount,
            horizon=horizon,
            options=FitOptions(**options),
            action_spec=log.action_spec,
            sources=completed.sources,
            num_logged=sample.num_episodes,
            stream=log if isinstance(log, DatasetStream) and sample.num_episodes < log.num_episodes else None,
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
        return dataclasses.replace(self, **changes, log_cache=cache, origin=self.origin or self)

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
        assert self.stream is not None
        for number, part in enumerate(self.stream.parts(), start=1):
            log, sources = complete(part, self.discount, spare=self.stream.sample)
            seed = int(np.random.default_rng([self.options.seed, number]).integers(2**31))
            changes: dict[str, Any] = {"log": log, "sources": sources, "num_logged": part.num_episodes, "stream": None}
            task = dataclasses.replace(
                self, **changes, options=dataclasses.replace(self.options, seed=seed), log_cache=Cache(), origin=None
            )
            logging_policy.share(self, task)
            yield task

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
            return logging_policy.fitted(self).choices(observations, rng)
        return choices(self.policy, observations, self.action_spec, int(rng.integers(2**31)), once=True)

    @property
    def carry(self) -> np.ndarray:
        """What the future after each row is worth `[N]`: γ, or 0 where an episode terminates."""
        return self.discount * self.log.discounts.astype(np.float64)

    @property
    def counted(self) -> np.ndarray:
        """Whether each row lies within the horizon `[N]`."""
        return self.log.steps < (self.horizon or np.inf)

    # The independent parts of the log, over which errors are summed.

    @property
    def has_few_episodes(self) -> bool:
        """Whether there are too few for their spread to measure an error."""
        return self.log.num_episodes < _FEWEST_UNITS

    @functools.cached_property
    def units(self) -> np.ndarray:
        """The independent part of the log that each row is in `[N]`.

        That is its episode, or a stretch of one if they are few. A stream's episodes are dealt into groups.
        """
        log = self.log
        if self.stream is not None:
            return self.stream.sampled_episodes[log.episode_indices % self.num_logged] % self.num_units
        if not self.has_few_episodes:
            return log.episode_indices
        return np.cumsum(log.steps % math.ceil(log.num_transitions / _FEWEST_UNITS) == 0) - 1

    @property
    def num_units(self) -> int:
        return self.units[-1] + 1 if self.stream is None else min(self.stream.num_episodes, _MOST_GROUPS)

    def folds(self, count: int = FOLDS) -> np.ndarray:
        """Deals the rows into parts `[N]`, a unit at a time."""
        return np.random.default_rng(0).permutation(self.num_units)[self.units[self.sources]] % count

    def by_row(self, terms: np.ndarray) -> np.ndarray:
        """Returns each unit's share `[U]` of the mean of `terms` `[N]`."""
        return np.bincount(self.units[self.sources], terms, self.num_units) / len(terms)

    def by_episode(self, shares: np.ndarray) -> np.ndarray:
        """Takes the episodes' shares of an error `[E]` to those of the units `[U]`."""
        return np.bincount(self.units[self.log.first_rows], shares, self.num_units)

    def mean(self, values: np.ndarray) -> Measurement:
        """Returns the mean of one number for each episode `[E]`, with the error of having sampled those episodes."""
        values, count = np.asarray(values, float), self.log.num_episodes
        if values.shape != (count,):
            raise InputError(f"task.mean got shape {values.shape}. Give one number for each of the {count} episodes.")
        influence = self.by_episode((values - values.mean()) / count)
        if self.has_few_episodes and count > 1:  # The units are then more than the episodes, and would flatter them.
            influence *= (
                math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / special.stdtrit(2 * count, 0.975)
            )
        return Measurement(float(values.mean()), influence)

    # The sizes of things, so that no setting depends on the units.

    @functools.cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the most that the logged rewards could add up to, if an episode may end at any step."""
        steps = (self.horizon or math.inf) if self.log.discounts.any() else 1
        carry = min(1.0, self.discount * (1 if self.log.step_discounts is None else self.log.step_discounts.max()))
        longest = steps if carry == 1 else (1 - carry**steps) / (1 - carry)
        rewards = self.log.rewards if self.stream is None else self.stream.reward_range
        low, high = float(np.min(rewards)), float(np.max(rewards))
        return low * longest if low < 0 else low, high * longest if high > 0 else high

    @functools.cached_property
    def reach(self) -> float:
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
