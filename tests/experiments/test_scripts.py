"""The scripts, launched as a researcher would."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import logs

SCRIPTS = Path(__file__).parents[2] / "experiments"


def launch(name, *flags):
    done = subprocess.run([sys.executable, SCRIPTS / f"{name}.py", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("estimator", "flags", "settings"),
    [
        ("dfiv", ["--recipe=paper", "--stage2_reg=1e-8"], {"recipe": "paper", "stage2_reg": 1e-8, "last_layer": "own"}),
        ("fqe", ["--hidden_sizes=16,8"], {"hidden_sizes": [16, 8], "last_layer": "lstd"}),
    ],
)
@pytest.mark.slow
def test_an_estimators_script(estimator, flags, settings, tmp_path):
    log = logs.write_csv(logs.corridor(), tmp_path / "log.csv")
    launch(f"run_{estimator}", f"--data={log}", "--discount=0.9", "--steps=100", f"--out={tmp_path / 'run'}", *flags)
    (logged,) = json.loads((tmp_path / "run" / "results.json").read_text())["policies"]
    assert logged["value"] == logged["estimates"][estimator]["value"] == pytest.approx(4.0951, rel=0.02)
    assert logged["settings"][estimator].items() >= settings.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"), [("--stage1_reg=1e-5", "would ignore stage1_reg"), ("--noise=0.2", "without --task")]
)
def test_a_flag_that_would_be_ignored_is_an_error(flag, message):
    done = subprocess.run([sys.executable, SCRIPTS / "run_dfiv.py", flag], capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_dqn_script(tmp_path):
    assert "mean return" in launch("run_dqn", "--steps=50", f"--out={tmp_path}")
    assert (tmp_path / "snapshots" / "policy" / "saved_model.pb").is_file()


@pytest.mark.slow
def test_the_ddpg_script():
    assert "cut by the time limit of 200 steps" in launch("run_ddpg", "--steps=1002")
