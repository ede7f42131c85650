"""What every estimator is, and what those that fit a Q function share."""

from __future__ import annotations

import abc
import dataclasses
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from acme_ext.errors import InputError, suggest
from acme_ext.ope.diagnostics import coverage, held_out, history
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference import bias, score
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.logger import support
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.task import EvaluationTask

_Q = TypeVar("_Q", bound=FittedQ)


class Estimator(abc.ABC):
    """Turns a task into a value, with each episode's influence on it. It may be called from several threads at once.

    Attributes:
      name: One word, by which reports call it.
      title: What that stands for.
      follows_episodes: Whether it reweights whole episodes. Only such an estimator can value a policy with a memory.
      values_logger: Whether it should also value the logging policy, with which the others are compared. Otherwise
        `auto` does that.
      grid: The values that `tune` tries for each setting, unless it is given others. A setting that was changed
        is left out.
    """

    name: str
    title = ""
    follows_episodes = False
    values_logger = False
    grid: Mapping[str, Sequence[Any]] = types.MappingProxyType({})

    def unsuited(self, task: EvaluationTask) -> str | None:
        """Says in a sentence why the estimator cannot answer this task, if it cannot."""
        return None

    @abc.abstractmethod
    def estimate(self, task: EvaluationTask) -> Measurement:
        """Returns the policy's value."""

    @property
    def spec(self) -> str:
        """Its name and settings, as the command line has them."""
        return self.name

    def get_settings(self) -> dict[str, Any]:
        """Returns the value of each of its settings, for the results."""
        return {}

    def with_settings(self, **settings: Any) -> Self:
        """Returns one like it with other settings."""
        if settings:
            raise InputError(f"{self.name} has no settings. Derive it from NetworkEstimator, whose fields are those.")
        return self

    def held_out_loss(self, task: EvaluationTask, part: EvaluationTask) -> float:
        """Fits the task, and returns the loss of that fit on another `part` of the same log. `tune` goes by this."""
        if (q := self.q_function(task)) is None:
            raise InputError(f"{self.name} fits no Q function by which to judge it. Give it `held_out_loss`.")
        return held_out.bellman_loss(task, part, q.on(part).residuals)

    def explain(self, task: EvaluationTask) -> str:
        """Says how it came to its answer."""
        return "It was asked for."

    def view(self, task: EvaluationTask) -> EvaluationTask:
        """Returns the task with the state and the actions that its answer takes, for the checks and the bounds."""
        return support.with_settings_as_choices(task)

    def findings(self, task: EvaluationTask) -> list[str]:
        """Returns what its answer takes from earlier rows and from the date, a sentence for each thing."""
        return []

    def builds_on(self, task: EvaluationTask) -> str | None:
        """Names the estimator whose fit this one starts from, and of which it is therefore no check."""
        return None

    def q_function(self, task: EvaluationTask) -> FittedQ | None:
        """Returns the Q function on which the estimate rests, if any. The checks of the answer look at it."""
        return None

    def reweights_episodes(self, task: EvaluationTask) -> bool:
        """Whether its answer to this task rests on weights along whole episodes."""
        return self.follows_episodes

    def is_quick(self, task: EvaluationTask) -> bool:
        """Whether, having answered this task, it would answer one like it in a second or two."""
        return False

    def can_accuse(self, task: EvaluationTask) -> bool:
        """Whether its interval is sound enough to count against another estimator's."""
        return not self.reweights_episodes(task) or coverage.can_reweight(task)

    def diagnose(self, task: EvaluationTask) -> Iterator[Caveat]:
        """Yields what went amiss in its own fit, and any history that it should have allowed for."""
        if (q := self.q_function(task)) is not None:
            yield from q.caveats
        if self.takes_features_for_state(task) and (caveat := history.check(self.view(task), self.name)):
            yield caveat

    def takes_features_for_state(self, task: EvaluationTask) -> bool:
        """Whether it does so untested. Weights along whole episodes need no state, unless they were fitted."""
        return not (self.reweights_episodes(task) and task.log.action_probs is not None)


@dataclasses.dataclass(kw_only=True)
class Configurable(Estimator):
    """Its settings are its fields, so two with other settings and names can run side by side."""

    name: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise InputError(f"{type(self).__name__} has the name {self.name!r}. Give one word, such as 'my_method'.")
        self.grid = {name: values for name, values in self.grid.items() if name not in self.changed_settings}

    def get_settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "name"}

    @property
    def changed_settings(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return {x.name: value for x in dataclasses.fields(self) if (value := getattr(self, x.name)) != x.default}

    @property
    def spec(self) -> str:
        changed = (f"{key}={_spell(value)}" for key, value in self.changed_settings.items())
        return ":".join([type(self).name, *changed])

    def with_settings(self, **settings: Any) -> Self:
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := [key for key in settings if key not in known]:
            close = suggest(unknown[0], known)
            remedy = f"Did you mean {close}?" if close else f"Choose from {', '.join(known)}."
            raise InputError(f"{self.name} has no setting {unknown[0]!r}. {remedy}")
        return dataclasses.replace(self, **settings)

    def is_quick(self, task: EvaluationTask) -> bool:
        return (q := self.q_function(task)) is None or q.is_quick


class DirectMethod(Configurable, Generic[_Q]):
    """Fits Q, and answers with its mean over the start states. The doubly robust score only checks that for bias."""

    @abc.abstractmethod
    def fit(self, task: EvaluationTask) -> _Q:
        """Returns the policy's Q function."""

    def q_function(self, task: EvaluationTask) -> _Q:
        return task.policy_cache.get((FittedQ, type(self), self.spec), lambda: self.fit(task))

    def on_sample(self, task: EvaluationTask) -> Measurement:
        """Returns the estimate from `task.log` alone."""
        q = self.q_function(task)
        return bias.around(q.on_log.value, task, q)

    def estimate(self, task: EvaluationTask) -> Measurement:
        """On a large log, the score over every episode is one Newton step toward the solution on all of them."""
        q = self.q_function(task)
        found = self.on_sample(task)
        if task.stream is None or not q.extends:
            return found
        whole = score.score_on_stream(task, q)
        return dataclasses.replace(found, value=whole.value, influence=whole.influence)


def _spell(value: object) -> str:
    """Commas part the estimators on a command line, so widths are written as 64x32."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
