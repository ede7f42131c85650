"""The columns that fill no role."""

import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.workflows.runtime.reading import read_log

ROWS = np.arange(600)


def calls():
    return pd.DataFrame(
        {
            "obs": np.sin(ROWS),
            "action": ROWS % 2,
            "reward": 1.0,
            "terminated": 1,
            "score": np.where(ROWS % 7, np.cos(ROWS), np.nan),
            "vip": ROWS % 3 == 0,
            "region": np.array(["west", "east", None])[ROWS % 3],
            "row": ROWS,
            "customer_id": ROWS * 7,
            "comment": [f"said {row}" for row in ROWS],
            "town": [f"town{row % 257}" for row in ROWS],
            "born": "1990-01-01",
            "basket": [[1, row] for row in range(len(ROWS))],
            "info": [{"a": 1}] * len(ROWS),
            "ratio": np.where(ROWS, 1, np.inf),
            "empty": None,
        }
    )


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_plain_unlisted_columns_are_kept(tmp_path, form):
    data = calls() if form == "frame" else tmp_path / f"log.{form}"
    if form != "frame":
        getattr(calls(), f"to_{form}")(data, index=False)
    plain, log = load_dataset(data), read_log(data, False, keep_unlisted=True)
    assert plain.extras is None
    assert dict(log.schema.extras) == {"score": None, "vip": None, "region": ("east", "west")}
    np.testing.assert_array_equal(log.extras["region"][:3], [1, 0, np.nan])
    assert {values.dtype for values in log.extras.values()} == {np.dtype(float)}
    assert (log.reading, log.fingerprint()) == (plain.reading, plain.fingerprint())


def test_none_are_kept_beside_probabilities():
    assert read_log(calls().assign(action_prob=0.5), False, keep_unlisted=True).extras is None


def test_at_most_fifty_join_those_that_were_asked_for():
    table = calls().assign(**{f"x{number}": 0.5 for number in range(60)})
    log = read_log(table, False, keep_unlisted=True, columns={"extra": "x59"})
    assert len(log.extras) == 51
    assert "x59" in log.extras
