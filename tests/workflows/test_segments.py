"""`by=` on numbers and on dates."""

import numpy as np
import pandas as pd
import pytest

import acme_ext
from tests.trees.trials import trial, uniform


def gains(values, effect):
    log = trial(uniform("obs", count=len(values)), {"call": effect, "none": 0}, noise=0.05).assign(group=values)
    policies = {"all": "always:call", "nobody": "always:none"}
    answer = acme_ext.evaluate(log, policies, by="group", baseline="nobody", estimator="pdis")["all"]
    return {label: segment.value for label, segment in answer.segments.items()}


def test_a_number_goes_by_its_quintiles():
    ages = np.resize(np.arange(20, 70), 5000)
    expected = {f"{low} to {low + 9}": low + 4.5 for low in range(20, 70, 10)}
    assert gains(ages, ages) == pytest.approx(expected, rel=0.1)


def test_a_common_value_and_blanks_have_their_own_segments():
    spent = np.resize([*[0] * 150, *range(1, 41), *[np.nan] * 10], 2000)
    assert list(gains(spent, 1)) == ["0", "1 to 20", "21 to 40", "(blank)"]


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d %H:%M", "%d.%m.%Y", "%m/%d/%Y"])
def test_a_date_goes_by_its_month(spelling):
    dates = pd.Series(pd.date_range("2025-12-01", "2026-02-28 23:00", freq="h"))
    found = gains(dates.dt.strftime(spelling) if spelling else dates, dates.dt.month)
    assert found == pytest.approx({"2025-12": 12, "2026-01": 1, "2026-02": 2}, rel=0.15)
