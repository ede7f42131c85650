import re
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_manuals_loop_estimates_what_a_rollout_measures(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["truth"].value > 0.5  # Acting at random earns about -0.55.
    assert names["estimate"].value == pytest.approx(names["truth"].value, abs=0.06)
