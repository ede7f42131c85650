"""Runs an estimator once for a task, and checks what one from outside the package returns."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import math
import numbers
from collections.abc import Iterator

import numpy as np

from acme_ext._utils import source
from acme_ext.errors import InputError
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.task import EvaluationTask


def measure(task: EvaluationTask, estimator: Estimator) -> Measurement:
    """Returns the estimator's answer."""
    run = estimator.estimate if registry.is_built_in(estimator) else lambda task: _checked(task, estimator)
    return task.policy_cache.get((Measurement, type(estimator), estimator.spec), lambda: run(task))


@contextlib.contextmanager
def blaming(estimator: Estimator) -> Iterator[None]:
    """Reports an exception in a user's estimator as bad input, with its place in their code."""
    try:
        yield
    except (InputError, concurrent.futures.CancelledError):
        raise
    except Exception as error:
        if registry.is_built_in(estimator):
            raise
        raise InputError(f"Estimator {estimator.name!r} failed: {source.describe_exception(error)}") from error


def _checked(task: EvaluationTask, estimator: Estimator) -> Measurement:
    label = f"Estimator {estimator.name!r}"
    with blaming(estimator):
        found = estimator.estimate(task)
    if not isinstance(found, Measurement):
        raise InputError(
            f"{label} returned a {type(found).__name__}. Return a Measurement, such as task.mean(episode_values)."
        )
    influence = np.asarray(found.influence, float)
    if influence.shape != (len(task.units),):
        if influence.shape != (task.log.num_episodes,):
            raise InputError(
                f"{label} returned an influence of shape {influence.shape}. Give one number for each of the "
                f"{task.log.num_episodes} episodes, or use task.mean or task.by_row."
            )
        influence = task.by_episode(influence)
    parts = found.value, found.fit_variance, influence.sum()
    if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in parts) or found.fit_variance < 0:
        raise InputError(
            f"{label} returned the value {found.value} with a fit_variance of {found.fit_variance}. Those and each "
            "influence must be finite numbers, and the variance must not be negative."
        )
    return dataclasses.replace(found, value=float(found.value), influence=influence)
