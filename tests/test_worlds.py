"""Checks the calibration benchmark's truths, which are found in another way than its exports."""

import pytest

from benchmarks.calibration import KINDS


@pytest.mark.parametrize("kind", ["smooth", "rare_sales", "sticky", "trial", "cooldown_demand", "delayed_churn"])
def test_the_loggers_truth_is_the_mean_return_of_a_large_export(kind):
    world = KINDS[kind].draw(0)
    world.people, world.discount, world.horizon = 30_000, 0.9, 5
    table = world.export()

    table["step"] = table.groupby("person").cumcount()
    first_cohort = table.person[table.date == table.date.min()]  # The end of the log cuts none of them short.
    rows = table[table.person.isin(first_cohort) & (table.step < world.horizon)]
    returns = (rows.outcome * world.discount**rows.step).groupby(rows.person).sum()

    assert world.truths().mean() == pytest.approx(returns.mean(), abs=4 * returns.sem())
