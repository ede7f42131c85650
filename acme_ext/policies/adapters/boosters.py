"""LightGBM's and XGBoost's own boosters, under scikit-learn's interface. Neither library is imported."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

if TYPE_CHECKING:
    import pandas as pd

_Scores = Callable[["pd.DataFrame"], np.ndarray]


def as_estimator(model: Any) -> Any:
    """Returns a booster as a classifier or a regressor, and any other model as it is."""
    if type(model).__name__ != "Booster":
        return model
    return _from_lightgbm(model) if _library(model) == "lightgbm" else _from_xgboost(model)


def feature_names(model: Any) -> list[str]:
    """Returns the columns that a model was fitted to. The names that LightGBM makes up for an array's are none."""
    names = list(getattr(model, "feature_names_in_", ()))
    return [] if names == [f"Column_{index}" for index in range(len(names))] else names


def with_categories(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Gives columns of text the type in which boosters take them. They match the categories by name."""
    booster = model.booster if isinstance(model, _Regressor) else model
    if hasattr(booster, "get_booster"):
        booster = booster.get_booster()
    if _library(booster) != "lightgbm" and not hasattr(booster, "get_categories"):  # XGBoost has since 3.1.
        return table
    return table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))


class _Regressor:
    def __init__(self, booster: Any, scores: _Scores, names: list[str], width: int) -> None:
        self.booster = booster
        self.feature_names_in_ = names
        self.n_features_in_ = width
        self._scores = scores

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self._scores(table)


class _Classifier(_Regressor):
    """Its scores are logits: one for each class, or with two classes one for the second."""

    def __init__(self, booster: Any, scores: _Scores, names: list[str], width: int, classes: int) -> None:
        super().__init__(booster, scores, names, width)
        self.classes_ = np.arange(max(2, classes))

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(table).argmax(axis=1)

    def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
        logits = self._scores(table)
        return special.softmax(logits if logits.ndim == 2 else np.column_stack([0 * logits, logits]), axis=1)


def _from_lightgbm(booster: Any) -> _Regressor:
    described = booster.dump_model(num_iteration=1)
    features = booster.feature_name(), booster.num_feature()
    if not described.get("objective", "").startswith(("binary", "multiclass", "cross_entropy")):
        return _Regressor(booster, booster.predict, *features)

    def logits(table: pd.DataFrame) -> np.ndarray:
        chances = booster.predict(table)
        return special.logit(chances.clip(1e-15, 1 - 1e-15)) if chances.ndim == 1 else np.log(chances + 1e-300)

    return _Classifier(booster, logits, *features, described["num_class"])


def _from_xgboost(booster: Any) -> _Regressor:
    learner = json.loads(booster.save_config())["learner"]
    features = booster.feature_names or [], booster.num_features()
    if not learner["objective"]["name"].startswith(("binary:", "multi:")):
        return _Regressor(booster, booster.inplace_predict, *features)

    def logits(table: pd.DataFrame) -> np.ndarray:
        return booster.inplace_predict(table, predict_type="margin")

    return _Classifier(booster, logits, *features, int(learner["learner_model_param"]["num_class"]))


def _library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]
