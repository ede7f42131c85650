"""How `auto` chooses: each candidate learns from one half of the episodes, and is valued on the other, both ways."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acme_ext._utils import files
from acme_ext.agents import Algorithm, algorithms
from acme_ext.agents.algorithms.auto import Auto
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.errors import DivergenceError, InputError
from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.assessment import assess
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.request import Request
from acme_ext.policies import load_policy
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.runtime.threads import Workers
from acme_ext.workflows.train.offline.fitting import train_offline
from acme_ext.workflows.train.offline.groups import Groups
from acme_ext.workflows.train.offline.selection import Selection, Trial
from acme_ext.workflows.train.run import Run


class _Score(NamedTuple):
    gain: Measurement | None
    warnings: tuple[str, ...]


def candidates(auto: Auto, log: Dataset, incumbent: Trial | None) -> list[Algorithm]:
    """Returns those of `auto`, with an earlier run's choice first."""
    found = auto.candidates(log)
    return sorted(found, key=lambda each: incumbent is None or _trial(each).label != incumbent.label)


def configured(auto: Auto, trial: Trial) -> Algorithm:
    """Returns the algorithm of a trial. A network takes the run's `steps`, which may have grown since."""
    found = algorithms.configure(algorithms.find(trial.algorithm), trial.settings, online=False)
    return dataclasses.replace(found, steps=auto.steps) if "batch_size" in trial.settings else found


def select(tried: Sequence[Algorithm], log: Dataset | DatasetStream, horizon: int | None, progress: bool) -> Selection:
    """Values each candidate on episodes and clusters that it has not seen. Of a large log, it uses the sample."""
    sample, seed, workers = in_memory(log), tried[0].seed, Workers()
    groups = Groups.of(sample)
    if groups.size < 2:
        raise InputError(f"Only one {groups.noun} is left to train on, and auto needs two. Lower --held_out.")
    sides = np.random.default_rng([seed, 1]).permutation(groups.size)[groups.of_episodes] % 2
    halves = list(sample.select_each([sides == 0, sides == 1]))
    options = {"discount": tried[0].discount, "horizon": horizon, "seed": seed, "monitor": workers.monitor}
    tasks = [EvaluationTask.create(half, **options, brief=True) for half in halves]  # type: ignore[arg-type]
    tasks = [dataclasses.replace(task, action_spec=log.action_spec) for task in tasks]

    with progress_bar("choosing", 2 * len(tried), progress) as bar:

        def score(algorithm: Algorithm, side: int) -> _Score:
            task = tasks[side]
            run = Run(None, algorithm.steps)
            try:
                network = train_offline(run, algorithm, halves[1 - side], workers.stop_if_asked)
            except DivergenceError:
                return _Score(None, ("diverged",))
            found = assess(task.for_policy(load_policy(network).for_log(sample.schema)), Request())
            gain = found.answer - assess(task.for_logger(), Request()).answer
            bar.update(1)
            return _Score(gain, tuple(caveat.code for caveat in found.grave_caveats))

        found = workers.run([functools.partial(score, each, side) for each in tried for side in range(2)])
    scores = [_pooled(*pair) for pair in zip(found[::2], found[1::2], strict=True)]
    return Selection(tuple(map(_trial, tried, scores)), _choice(scores))


def _pooled(one: _Score, other: _Score) -> _Score:
    warnings = tuple(dict.fromkeys(one.warnings + other.warnings))
    if one.gain is None or other.gain is None:
        return _Score(None, warnings)
    value, influence = (one.gain.value + other.gain.value) / 2, np.append(one.gain.influence, other.gain.influence) / 2
    bias = (one.gain.fit_variance + other.gain.fit_variance) / 2  # The two fits are likely to err in the same way.
    return _Score(Measurement(value, influence, bias), warnings)


def _choice(scores: Sequence[_Score]) -> int:
    """Ranks by the gain less its standard error, and takes the first that the best does not surely beat."""
    gains = {place: score.gain for place, score in enumerate(scores) if score.gain is not None}
    if not gains:
        raise DivergenceError("Every candidate diverged. Look for extreme values in the data, or lower the rate.")
    gains = {place: gain for place, gain in gains.items() if not scores[place].warnings} or gains
    floors = {place: x.value - (x.sampling_variance + x.fit_variance) ** 0.5 for place, x in gains.items()}
    best = max(floors, key=floors.__getitem__)
    return next(x for x in gains if floors[best] - floors[x] <= 2 * (gains[best] - gains[x]).sampling_variance ** 0.5)


def _trial(algorithm: Algorithm, score: _Score | None = None) -> Trial:
    gain, warnings = score or (None, ())
    estimate = None if gain is None else Estimate(float(gain.value), gain.interval())
    return Trial(algorithm.name, files.jsonable(algorithm.settings(online=False)), estimate, warnings)
