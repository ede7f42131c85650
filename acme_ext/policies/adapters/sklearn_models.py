"""Models with scikit-learn's interface as functions of a table. scikit-learn itself is never imported."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.data.notes import listing
from acme_ext.data.schema import Label
from acme_ext.errors import InputError
from acme_ext.policies.io.columns import ColumnError
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.policy import Policy

if TYPE_CHECKING:
    import pandas as pd


def matches(found: Any) -> bool:
    """Returns whether an object predicts, and is no function in its own right."""
    return not callable(found) and (hasattr(found, "predict") or hasattr(found, "predict_proba"))


def as_policy(model: Any, name: str, policy_output: PolicyOutput | None) -> Policy:
    """Returns `predict`, or `predict_proba` if that is asked for or is all there is."""
    draws = policy_output == "probabilities" or not hasattr(model, "predict")
    if draws and not hasattr(model, "predict_proba"):
        raise InputError(f"Policy {name!r} has no predict_proba. Leave out --policy_output=probabilities.")
    names = list(getattr(model, "feature_names_in_", ()))
    classes = getattr(model, "classes_", None)
    labels = tuple(np.asarray(classes).tolist()) if classes is not None and np.ndim(classes[0]) == 0 else None

    def function(table: pd.DataFrame) -> Any:
        if lacking := [column for column in names if column not in table]:
            raise ColumnError(
                f"needs {listing(lacking)}, but the columns on offer are {listing(table, 30)}. Add them, and in a "
                "log, list them in --columns=observation=NAME,NAME"
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")  # `evaluate` says so once.
            output = (model.predict_proba if draws else model.predict)(table[names] if names else table)
        return output if draws or labels is None else indices(output, labels)

    kind = "probabilities" if draws else policy_output
    policy = Policy(function, name, policy_output=kind, policy_input="table", actions=labels)
    policy.goes_by_position = not names and hasattr(model, "n_features_in_")
    return policy


def indices(predicted: Any, classes: Sequence[Label]) -> np.ndarray:
    """Returns the place of each prediction among the classes."""
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places[label] for label in np.ravel(predicted).tolist()])
