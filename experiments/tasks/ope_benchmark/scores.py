"""Each estimator's error, rank correlation and regret (Fu et al. 2021), with bootstrap intervals over the seeds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tasks.ope_benchmark.cells import CONTROL

COLUMN = ["log", "task", "noise"]
_DRAWS = 2000


class Score(NamedTuple):
    """A mean and its 95% interval. With one seed there is no interval, and its ends are NaN."""

    mean: float
    low: float
    high: float


def by_seed(cells: pd.DataFrame) -> pd.DataFrame:
    """Returns a row for each estimator, column and seed. `excess` is its error less the control's on the same cells."""
    keys = [*COLUMN, "seed", "target"]
    control = cells.loc[cells.estimator == CONTROL, [*keys, "error"]]
    answered = cells[cells.value.notna()].merge(control, "left", keys, suffixes=("", "_of_control"))
    groups = ["estimator", *COLUMN, "seed"]
    rows = [dict(zip(groups, key, strict=True)) | _scores(own) for key, own in answered.groupby(groups)]
    return pd.DataFrame(rows, columns=[*groups, "error", "excess", "covers", "rank_correlation", "regret"])


def bootstrap(rows: pd.DataFrame, score: str) -> Score:
    """Returns the mean over columns of the mean over seeds. Seeds are drawn again within each column."""
    rng = np.random.default_rng(0)
    columns = [own[score].to_numpy(float) for _, own in rows[rows[score].notna()].groupby(COLUMN)]
    if not columns:
        return Score(np.nan, np.nan, np.nan)
    mean = float(np.mean([each.mean() for each in columns]))
    if max(map(len, columns)) == 1:
        return Score(mean, np.nan, np.nan)
    draws = np.mean([rng.choice(each, (_DRAWS, len(each))).mean(1) for each in columns], axis=0)
    return Score(mean, *np.quantile(draws, [0.025, 0.975]).tolist())


def beats_the_control(rows: pd.DataFrame) -> bool:
    """Whether Student's interval of the mean excess lies below 0. With few seeds, the bootstrap's would too often."""
    columns = rows[rows.excess.notna()].groupby(COLUMN).excess
    if not columns.ngroups or columns.count().min() < 2:
        return False
    variances = columns.var() / columns.count()
    freedom = variances.sum() ** 2 / max((variances**2 / (columns.count() - 1)).sum(), 1e-300)
    return bool(columns.mean().sum() + stats.t.ppf(0.975, max(1, freedom)) * np.sqrt(variances.sum()) < 0)


def _scores(targets: pd.DataFrame) -> dict[str, float]:
    """Regret is what is lost by choosing the target with the highest estimate. Ranks need two targets or more."""
    found = {
        "error": targets.error.mean(),
        "excess": (targets.error - targets.error_of_control).mean(),
        "covers": targets.covers.astype(float).mean(),
    }
    if targets.truth.nunique() < 2:
        return found
    chosen = targets.truth[targets.value == targets.value.max()].mean()
    ranks = targets.value.corr(targets.truth, method="spearman") if targets.value.nunique() > 1 else 0.0
    return found | {"rank_correlation": ranks, "regret": (targets.truth.max() - chosen) / targets.scale.iloc[0]}
