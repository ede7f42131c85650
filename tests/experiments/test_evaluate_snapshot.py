import pytest

from tests.experiments.test_scripts import launch


@pytest.mark.slow
def test_with_no_flags_a_controller_balances_the_pole():
    output = launch("evaluate_snapshot")
    assert f"value        {(1 - 0.99**500) / 0.01:.6g}" in output
    assert "20 cut by the time limit of 500 steps" in output
