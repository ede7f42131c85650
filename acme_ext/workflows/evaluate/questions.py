"""The questions that follow a value: what else changes, for whom, and how soon. Each is a task of its own."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.notes import listing
from acme_ext.data.truncation.completion import complete
from acme_ext.errors import InputError, check_count
from acme_ext.ope import EvaluationTask
from acme_ext.ope.diagnostics import answerable
from acme_ext.workflows.evaluate import segments

_OUTCOMES = ("action", "action_prob", "treatment_prob", "reward", "terminated", "truncated", "done", "next_observation")
_FLAGS = {"no": 0.0, "false": 0.0, "yes": 1.0, "true": 1.0}
_EARLY_HORIZONS = (4, 12)


class Question(NamedTuple):
    """One more thing to ask about each policy.

    Attributes:
      kind: The attribute of an answer that will hold it.
      key: Its key there.
      ask: Takes a policy's task to its task for this question.
      rivals: How many such questions share the one chance in twenty of a false verdict.
    """

    kind: Literal["metrics", "segments", "horizons"]
    key: str | int
    ask: Callable[[EvaluationTask], EvaluationTask]
    rivals: int = 1


@dataclasses.dataclass(frozen=True)
class Questions:
    """The options of `evaluate` that bear these names."""

    metrics: tuple[str, ...] = ()
    by: str | None = None
    horizons: tuple[int, ...] = ()
    baseline: str | None = None
    quantiles: tuple[float, ...] = ()

    @classmethod
    def parse(
        cls,
        metrics: Sequence[str],
        by: str | None,
        horizons: Sequence[int],
        baseline: str | None,
        quantiles: Sequence[float],
        policies: Collection[str],
    ) -> Questions:
        """Checks what can be checked before the log is read."""
        if baseline is not None and baseline not in policies:
            raise InputError(f"baseline is {baseline!r}, but the policies are {listing(policies)}. Name one of those.")
        metrics = [metrics] if isinstance(metrics, str) else list(metrics)
        if not all(isinstance(name, str) for name in [*metrics, by or ""]):
            raise InputError(f"metrics is {metrics} and by is {by!r}. Give column names: a list of them, and one.")
        steps = {check_count("horizons", each) for each in np.atleast_1d(horizons).tolist()}
        shares = np.atleast_1d(quantiles).tolist()
        if not all(isinstance(each, float) and 0 < each < 1 for each in shares):
            raise InputError(f"quantiles is {shares}. Give shares between 0 and 1, such as 0.1 for the lowest tenth.")
        return cls(tuple(dict.fromkeys(metrics)), by, tuple(sorted(steps)), baseline, tuple(sorted(set(shares))))

    @property
    def columns(self) -> list[str]:
        """Those that must be kept when the log is read."""
        return [*self.metrics, *filter(None, [self.by])]

    def of(self, logged: EvaluationTask, episodes: Dataset) -> list[Question]:
        """Takes the logger's task, and its episodes as they were before their cut steps were completed."""
        for steps in self.horizons:
            if reason := answerable.refusal(logged.log, logged.discount, steps):
                raise InputError(f"horizons has {steps}. {reason}")
        by_segment = [] if self.by is None else _segments(logged, episodes, self.by)
        return [*(metric(logged.log, name) for name in self.metrics), *by_segment, *map(_horizon, self.horizons)]


def early_horizons(task: EvaluationTask) -> list[Question]:
    """Returns those to ask unasked, since the first steps are often clear when the whole is not."""
    longest = min(task.horizon or math.inf, task.effective_horizon, task.log.episode_lengths.max() + 1)
    return [_horizon(steps) for steps in _EARLY_HORIZONS if steps < longest]


def _horizon(steps: int) -> Question:
    return Question("horizons", steps, lambda task: task.asking(("horizon", steps), horizon=steps))


def metric(log: Dataset, name: str) -> Question:
    """Returns the question of a column that is summed as the reward is."""
    values, categories = _column(log, name)
    if name in log.schema.dates:
        raise InputError(f"The column {name!r} holds dates, which cannot be summed. Give one of numbers.")
    if categories is not None:
        if words := [each for each in categories if each.casefold() not in _FLAGS]:
            raise InputError(f"The metric {name!r} holds text, such as {words[0]!r}. Make it numbers, or yes and no.")
        flags = np.array([*(_FLAGS[each.casefold()] for each in categories), np.nan])
        values = flags[np.nan_to_num(values, nan=-1).astype(int)]
    if blanks := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"The metric {name!r} is blank or infinite in {blanks:,} rows. Fill them in, perhaps with 0.")
    paid = dataclasses.replace(log, rewards=values)
    return Question("metrics", name, lambda task: task.asking(("metric", name), log=paid, stream=None))


def _segments(logged: EvaluationTask, episodes: Dataset, name: str) -> list[Question]:
    """Each segment is fitted alone, so it need not be a feature, and no other segment's effect is lent to it."""
    if role := next((role for role, names in episodes.reading.columns if role in _OUTCOMES and name in names), None):
        raise InputError(f"by is {name!r}, the log's {role}. Give a column that is known before the first action.")
    values, categories = _column(episodes, name)
    labels, members = segments.of(name, values[episodes.first_rows], categories, name in episodes.schema.dates)
    numbered = _numbered(episodes)
    places = np.unique(np.asarray(complete(numbered, logged.discount).log.ids), return_index=True)[1]

    def segment(number: int, label: str) -> Question:
        log = numbered.select(members == number)
        if log.clusters is not None and np.ptp(log.clusters) == 0:  # The question is then about that cluster alone.
            log = dataclasses.replace(
                log, clusters=None, cut_steps=log.cut_steps and dataclasses.replace(log.cut_steps, clusters=None)
            )
        own = EvaluationTask.create(log, discount=logged.discount, horizon=logged.horizon, seed=logged.options.seed)
        if reason := answerable.refusal(own.log, own.discount, own.horizon):
            raise InputError(f"by is {name!r}, whose segment {label!r} cannot be valued. {reason}")
        own = dataclasses.replace(own, action_spec=logged.action_spec, segment_of=(logged, places[own.log.ids]))

        def ask(task: EvaluationTask) -> EvaluationTask:
            return dataclasses.replace(own, policy=task.policy, options=task.options)

        return Question("segments", label, ask, len(labels))

    return [segment(number, label) for number, label in enumerate(labels)]


def _numbered(log: Dataset) -> Dataset:
    """Gives each step an id of its own, by which a segment's rows are found again in the whole log."""
    cut = log.cut_steps and dataclasses.replace(log.cut_steps, ids=log.num_transitions + np.arange(len(log.cut_steps)))
    return dataclasses.replace(log, ids=np.arange(log.num_transitions), cut_steps=cut)


def _column(log: Dataset, name: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Returns a column that was kept, or a feature, as one number a row, and what those stand for if it is text."""
    features = {
        each.name: (each, x) for each, x in zip(log.schema.features, log.schema.split(log.observations), strict=True)
    }
    feature, values = features.get(name, (None, np.zeros(0)))
    if feature is not None and (categories := feature.categories):
        positions = feature.positions(values)
        return np.where(positions < 0, np.nan, positions), categories
    if name in dict(log.schema.extras):
        values, categories = log.extras[name], dict(log.schema.extras)[name]
    elif feature is not None:
        categories = None
    else:
        raise InputError(f"The log has not kept a column {name!r}. Load it with columns={{'extra': [{name!r}]}}.")
    if values[0].size > 1:
        raise InputError(f"The column {name!r} holds {values[0].size} numbers a row. Give one that holds one.")
    return values.reshape(-1).astype(float), categories
