import re
from pathlib import Path

import pytest


def test_the_example_finds_the_true_value():
    page = (Path(__file__).parents[2] / "docs" / "learners.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    for name in ("dfiv", "fqe"):
        assert names["start_value"](names[name]) == pytest.approx(sum(0.9**step for step in range(5)), rel=0.02)
