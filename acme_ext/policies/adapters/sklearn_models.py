"""Models with scikit-learn's interface as functions of a table. scikit-learn itself is never imported."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.data.schema import Label
from acme_ext.errors import InputError
from acme_ext.policies.adapters import boosters
from acme_ext.policies.io import columns
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.policy import Policy

if TYPE_CHECKING:
    import pandas as pd


def matches(found: Any) -> bool:
    """Returns whether an object predicts, and is no function in its own right."""
    return not callable(found) and (hasattr(found, "predict") or hasattr(found, "predict_proba"))


def as_policy(model: Any, name: str, policy_output: PolicyOutput | None) -> Policy:
    """Returns `predict`, or `predict_proba` if that is asked for or is all there is."""
    model = boosters.as_estimator(model)
    draws = policy_output == "probabilities" or not hasattr(model, "predict")
    if draws and not hasattr(model, "predict_proba"):
        raise InputError(f"Policy {name!r} has no predict_proba. Leave out --policy_output=probabilities.")
    names = boosters.feature_names(model)
    labels = _labels(model)

    def function(table: pd.DataFrame) -> Any:
        features = boosters.with_categories(model, columns.select(table, names) if names else table)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")  # `evaluate` says so once.
            if draws:
                return _joint(model.predict_proba(features))
            predicted = model.predict(features)
        return predicted if labels is None else indices(predicted, labels)

    kind = "probabilities" if draws else policy_output
    policy = Policy(function, name, policy_output=kind, policy_input="table", actions=labels)
    policy.goes_by_position = not names and hasattr(model, "n_features_in_")
    policy.is_classifier = labels is not None and policy_output != "indices"
    return policy


def indices(predicted: Any, classes: Sequence[Label]) -> np.ndarray:
    """Returns the place of each prediction among the classes."""
    places = {label: place for place, label in enumerate(classes)}
    if isinstance(classes[0], tuple):
        return np.array([places[tuple(row)] for row in np.asarray(predicted).tolist()])
    return np.array([places[label] for label in np.ravel(predicted).tolist()])


def _labels(model: Any) -> tuple[Label, ...] | None:
    """Returns a classifier's classes. With several outputs, those are all their combinations."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return None
    if np.ndim(classes[0]) == 0:
        return tuple(np.asarray(classes).tolist())
    return tuple(itertools.product(*(np.asarray(own).tolist() for own in classes)))


def _joint(probabilities: Any) -> Any:
    """Takes a list with the probabilities of each output to those of their combinations."""
    if not isinstance(probabilities, list):
        return probabilities
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), probabilities)
