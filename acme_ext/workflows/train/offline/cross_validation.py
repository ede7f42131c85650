"""How `auto` chooses: each candidate learns from one half of the episodes, and is valued on the other, both ways."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acme_ext._utils import files
from acme_ext.agents import Algorithm, algorithms
from acme_ext.agents.algorithms.auto import Auto
from acme_ext.agents.algorithms.constant import Constant
from acme_ext.agents.algorithms.fpi import FPI
from acme_ext.agents.algorithms.fqi import FQI
from acme_ext.agents.algorithms.from_scores import FromScores
from acme_ext.agents.algorithms.tree import Tree
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.errors import DivergenceError, InputError
from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.assessment import assess
from acme_ext.ope.auto import q_choice
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.request import Request
from acme_ext.policies import Policy, load_policy
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.runtime.threads import Workers
from acme_ext.workflows.train.offline.fitting import train_offline
from acme_ext.workflows.train.offline.groups import Groups
from acme_ext.workflows.train.offline.policy_iteration import LimitError, PolicyIteration, as_policy
from acme_ext.workflows.train.offline.selection import Selection, Trial
from acme_ext.workflows.train.run import Run


class _Score(NamedTuple):
    gain: Measurement | None
    warnings: tuple[str, ...]
    is_beyond_tables: bool = False  # Whether no fit for tables comes near the Q of a candidate that was trained.


def configured(auto: Auto, trial: Trial) -> Algorithm:
    """Returns the algorithm of a trial. A network takes the run's `steps`, which may have grown since."""
    found = algorithms.configure(algorithms.find(trial.algorithm), trial.settings, online=False)
    return dataclasses.replace(found, steps=auto.steps) if "batch_size" in trial.settings else found


def select(
    auto: Auto, log: Dataset | DatasetStream, horizon: int | None, incumbent: Trial | None, progress: bool
) -> Selection:
    """Values each candidate on episodes and clusters that it has not seen. Of a large log, it uses the sample.

    Networks take minutes, so they are tried only where the Q functions for tables fail their test in both halves,
    or where one is the `incumbent`, an earlier run's choice. What was learned from a Q that fails is then in doubt.
    """
    sample = in_memory(log)
    halves = _Halves(auto, log, horizon, progress)
    tried = auto.for_tables(sample)
    scores = halves.scores(tried)
    networks = auto.networks(sample)
    has_incumbent = incumbent is not None and any(each.name == incumbent.algorithm for each in networks)
    need_networks = any(score.is_beyond_tables for score in scores)
    if networks and need_networks:
        scores = [
            _doubted(score) if isinstance(x, FromScores) else score for x, score in zip(tried, scores, strict=True)
        ]
    if networks and (not tried or has_incumbent or need_networks):
        tried += networks
        scores += halves.scores(networks)
    if not any(score.gain for score in scores):
        raise halves.failure()
    trials = tuple(map(_trial, tried, scores))
    ranks = [0 if isinstance(each, Constant) else place for place, each in enumerate(tried)]
    ranks = [-1 if incumbent and x.label == incumbent.label else rank for x, rank in zip(trials, ranks, strict=True)]
    return Selection(trials, _choice(scores, ranks))


def _doubted(score: _Score) -> _Score:
    return score._replace(warnings=(*score.warnings, "poor_fit"))


class _Halves:
    def __init__(self, auto: Auto, log: Dataset | DatasetStream, horizon: int | None, progress: bool) -> None:
        sample = in_memory(log)
        groups = Groups.of(sample)
        if groups.size < 2:
            raise InputError(f"Only one {groups.noun} is left to train on, and auto needs two. Lower --held_out.")
        sides = np.random.default_rng([auto.seed, 1]).permutation(groups.size)[groups.of_episodes] % 2
        self._progress = progress
        self._workers = Workers()
        self._logs = list(sample.select_each([sides == 0, sides == 1]))
        self._missed_limits: list[LimitError] = []

        def task(half: Dataset, **options: Any) -> EvaluationTask:
            options |= {"seed": auto.seed, "monitor": self._workers.monitor, "brief": True}
            made = EvaluationTask.create(half, discount=auto.discount, horizon=horizon, **options)
            return dataclasses.replace(made, action_spec=log.action_spec)

        self._tasks = [task(half) for half in self._logs]
        tables = self._logs if auto.for_tables(sample) else []
        self._searches = [PolicyIteration(task(half, history="none"), auto.limits) for half in tables]

    def scores(self, tried: Sequence[Algorithm]) -> list[_Score]:
        """Returns each candidate's gain over the logging policy."""
        with progress_bar("choosing", 2 * len(tried), self._progress and bool(tried)) as bar:

            def score(algorithm: Algorithm, side: int) -> _Score:
                found = self._score(algorithm, side)
                bar.update(1)
                return found

            found = self._workers.run([functools.partial(score, each, side) for each in tried for side in range(2)])
        return [_pooled(*pair) for pair in zip(found[::2], found[1::2], strict=True)]

    def failure(self) -> Exception:
        """Says why no candidate has a score."""
        if self._missed_limits:
            return min(self._missed_limits, key=lambda error: error.excess)
        return DivergenceError("Every candidate diverged. Look for extreme values in the data, or lower the rate.")

    def _score(self, algorithm: Algorithm, side: int) -> _Score:
        try:
            policy = self._trained(algorithm, 1 - side)
        except DivergenceError:
            return _Score(None, ("diverged",))
        except LimitError as error:
            self._missed_limits.append(error)
            return _Score(None, ("over_limit",))
        task = self._tasks[side]
        found = assess(task.for_policy(policy.for_log(task.log.schema)), Request())
        is_beyond = isinstance(algorithm, Tree | FQI | FPI) and q_choice.is_beyond_tables(found.view or task)
        gain = found.answer - assess(task.for_logger(), Request()).answer
        return _Score(gain, tuple(caveat.code for caveat in found.grave_caveats), is_beyond)

    def _trained(self, algorithm: Algorithm, side: int) -> Policy:
        log = self._logs[side]
        if isinstance(algorithm, Constant) and algorithm.action is not None and not algorithm.limits:
            return as_policy(algorithm.fixed(log.schema), log.schema)
        if isinstance(algorithm, FromScores):
            return as_policy(self._searches[side].run(algorithm).forest, log.schema)
        return load_policy(train_offline(Run(None, algorithm.steps), algorithm, log, self._workers.stop_if_asked))


def _pooled(one: _Score, other: _Score) -> _Score:
    warnings = tuple(dict.fromkeys(one.warnings + other.warnings))
    if one.gain is None or other.gain is None:
        return _Score(None, warnings)
    value = (one.gain.value + other.gain.value) / 2
    influence = np.append(one.gain.influence, other.gain.influence) / 2
    bias = (one.gain.fit_variance + other.gain.fit_variance) / 2  # The two fits are likely to err in the same way.
    return _Score(Measurement(value, influence, bias), warnings, one.is_beyond_tables and other.is_beyond_tables)


def _choice(scores: Sequence[_Score], ranks: Sequence[int]) -> int:
    """Returns the simplest candidate, by its rank, that is within one standard error of the best (Breiman et al. 1984).

    The best has the highest gain less its standard error.
    """
    gains = {place: score.gain for place, score in enumerate(scores) if score.gain is not None}
    gains = {place: gain for place, gain in gains.items() if not scores[place].warnings} or gains
    floors = {place: x.value - (x.sampling_variance + x.fit_variance) ** 0.5 for place, x in gains.items()}
    best = max(floors, key=floors.__getitem__)
    near = [x for x in gains if floors[best] - floors[x] <= (gains[best] - gains[x]).sampling_variance ** 0.5]
    return min(near, key=lambda place: (ranks[place], -floors[place]))


def _trial(algorithm: Algorithm, score: _Score) -> Trial:
    estimate = None if score.gain is None else Estimate(float(score.gain.value), score.gain.interval())
    return Trial(algorithm.name, files.jsonable(algorithm.settings(online=False)), estimate, score.warnings)
