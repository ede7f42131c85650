"""The benchmark from end to end, at a size that shows only that it runs."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[2] / "experiments" / "run_ope_benchmark.py"


@pytest.mark.slow
def test_it_writes_its_table_and_goes_on_over_ray(tmp_path):
    def run(*flags):
        sizes = ["--tasks=catch", "--noises=0.2", "--train_steps=1100", "--episodes=300", "--truth_episodes=1000"]
        command = [sys.executable, SCRIPT, *sizes, f"--out={tmp_path}", *flags]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"})

    assert "| `tabular` |" in run("--estimators=tabular").stdout
    first = pd.read_csv(tmp_path / "results.csv")
    done = run("--estimators=tabular,wis", "--workers=2")
    assert done.returncode == 0, done.stderr
    both = pd.read_csv(tmp_path / "results.csv")
    assert both.seconds[0] == first.seconds[0]
    assert both.value.tolist() == pytest.approx(both.truth.tolist(), abs=0.25)
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert "holds a benchmark with" in run("--seed=1").stderr
