"""The benchmark from end to end, on a task and estimators from a user's files, at a size that shows that it runs."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.test_docs import blocks

SCRIPT = Path(__file__).parents[2] / "experiments" / "run_ope_benchmark.py"
MINE = """
import numpy as np
from acme_ext.ope import Estimator

def chase(boards):
    boards = boards.reshape(-1, 10, 5)
    return np.sign(boards[:, :9].sum(1).argmax(1) - boards[:, 9].argmax(1)) + 1

paddle = {"env": "bsuite:catch/0", "policy": f"{__file__}:chase", "episodes": 400, "truth_episodes": 500}

class Broken(Estimator):
    name = "broken"

    def estimate(self, task):
        raise KeyError("oops")
"""


@pytest.fixture
def run(tmp_path):
    def run(*flags):
        sizes = ["--tasks=mine.py:paddle", "--noises=0.2", "--out=out"]
        environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
        command = [sys.executable, SCRIPT, *sizes, *flags]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)

    (tmp_path / "mine.py").write_text(MINE)
    return run


@pytest.mark.slow
def test_a_failure_keeps_to_its_cells_and_a_later_command_adds_a_tuned_row_over_ray(run, tmp_path):
    done = run("--estimators=tabular,mine.py:Broken", "--seeds=2", "--target_noises=0.1,0.6")
    assert done.returncode == 0, done.stderr
    assert "| `broken` | 4 failed |" in done.stdout
    first = pd.read_csv(tmp_path / "out/results.csv").set_index("estimator")
    assert first.failure["broken"].tolist() == ["KeyError: 'oops'"] * 4
    assert first.error["tabular"].max() < 0.25
    assert "| 1.00 (1.00 to 1.00) | 0.0 (0.0 to 0.0) | 4 of 4 |" in done.stdout

    [tutorial] = [code for code in blocks("researcher", "python") if "NetworkEstimator" in code]
    assert len(tutorial.splitlines()) < 60
    (tmp_path / "tdrc.py").write_text(tutorial)
    (tmp_path / "grids.json").write_text('{"tdrc": {"learning_rate": [0, 1e-2]}}')
    done = run("--estimators=tdrc.py:TDRC:steps=400", "--grids=grids.json", "--workers=2")
    assert done.returncode == 0, done.stderr
    both = pd.read_csv(tmp_path / "out/results.csv").set_index("estimator")
    pd.testing.assert_frame_equal(both.drop("tdrc"), first)
    assert '"learning_rate": 0.01' in both.settings["tdrc"] and both.covers["tdrc"]
    assert ", 1 of 4 cells |" in done.stdout
    assert r"\texttt{random\_features} (control) &" in (tmp_path / "out/table.tex").read_text()
    assert (tmp_path / "out/errors.png").read_bytes().startswith(b"\x89PNG")
    assert "holds a benchmark with {'seed': 0}" in run("--estimators=tabular", "--seed=1").stderr
    (tmp_path / "mine.py").write_text(MINE.replace(") + 1", ") * 0"))
    assert "The file of policy has changed" in run("--estimators=tabular").stderr
