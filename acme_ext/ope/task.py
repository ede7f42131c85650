"""What an estimator is asked: a log, a policy, a discount and a horizon."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.storage.stream import DatasetStream, in_memory
from acme_ext.data.truncation.completion import complete
from acme_ext.ope.cache import Cache
from acme_ext.ope.log_task import LogTask
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.nuisances.logger import models
from acme_ext.ope.options import FitOptions, Monitor
from acme_ext.ope.target import Target, choices
from acme_ext.ope.units import Units
from acme_ext.policies import Policy, load_policy
from acme_ext.policies.loading import PolicySpec

Change = Callable[["EvaluationTask"], tuple[Dataset, Target]]
"""Returns a task's log and target in another form, with the same rows and rewards."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class EvaluationTask(LogTask):
    """Asks for a policy's expected sum of discounted rewards from the log's start states.

    Attributes:
      policy: The policy. `target` has its actions on the log.
      segment_of: The task on the whole log, if this one's is a segment, and each row's place there.
      recast_from: The task of which this is another form, and the change that made it.
    """

    policy: Policy
    origin: EvaluationTask | None = None
    segment_of: tuple[EvaluationTask, np.ndarray] | None = None
    recast_from: tuple[EvaluationTask, Change] | None = None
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
        fitting = FitOptions(**options)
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
