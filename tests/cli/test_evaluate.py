"""`acme-ext evaluate`, from a file to a run folder."""

import csv
import json
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest

import acme_ext
from acme_ext.cli.main import main
from acme_ext.errors import InputError
from tests import logs

POLICIES = """
import numpy as np

def seek(observations):
    return 1 - observations[:, 0].astype(int)

def wide(observations):
    return np.full((len(observations), 3), 1 / 3)
"""
SEEK = logs.two_state_value([[0, 1], [1, 0]], 0.9)
COMMAND = ["evaluate", "--data=log.csv", "--policy=uniform", "--policy=mine.py:seek", "--discount=0.9", "--out=run"]
COMMAND += ["--estimator=auto,dfiv", "--steps=100", f"--true_values=seek={SEEK}"]


def prepare(folder):
    logs.write_csv(logs.two_states(), folder / "log.csv")
    (folder / "mine.py").write_text(POLICIES)
    return folder


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("evaluate"))
    done = subprocess.run([sys.executable, "-m", "acme_ext", *COMMAND], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(folder=folder, run=folder / "run", done=done)


def test_prints_a_ranked_table_and_no_start_up_noise(ran):
    assert "discounted by 0.9, with no time limit" in ran.done.stdout
    assert ran.done.stdout.index("seek") < ran.done.stdout.index("uniform")
    assert "evaluating" in ran.done.stderr
    assert "tensorflow" not in ran.done.stderr.lower()


def test_results_keep_the_order_of_the_command_line(ran):
    results = json.loads((ran.run / "results.json").read_text())
    assert (results["format_version"], results["discount"]) == (1, 0.9)
    uniform, seek = results["policies"]
    assert (uniform["name"], seek["name"]) == ("uniform", "seek")
    assert (seek["decision"], uniform["decision"]) == ("better", "cannot_tell")
    assert results["scores"]["absolute_errors"] == {"seek": abs(seek["value"] - SEEK)}
    for value in (seek["value"], seek["estimates"]["dfiv"]["value"], seek["estimates"]["fqe"]["value"]):
        assert value == pytest.approx(SEEK, rel=0.02)


def test_the_page_holds_the_command(ran):
    assert "mine.py:seek" in (ran.run / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_snapshots_give_the_logs_units_with_tensorflow_alone(ran):
    code = """
import sys, tensorflow as tf
load = lambda name: tf.saved_model.load(f"{sys.argv[1]}/snapshots/seek/{name}")([[0.0]], [1])
print(float(load("value_func")[0, 0]), load("instrumental_feature").shape[0], "acme_ext" in sys.modules)
"""
    value, rows, imported = subprocess.check_output([sys.executable, "-c", code, ran.run], text=True).split()
    assert (float(value), rows, imported) == (pytest.approx(SEEK, rel=0.02), "1", "False")


@pytest.mark.slow
def test_the_same_command_resumes_and_another_is_refused_by_name(ran, monkeypatch, capsys):
    curves = (ran.run / "metrics.csv").read_text()
    assert {row["policy"] for row in csv.DictReader(curves.splitlines())} == {"seek", "uniform"}
    monkeypatch.chdir(ran.folder)
    assert main(COMMAND) == 0
    again = capsys.readouterr()
    assert again.out == ran.done.stdout
    assert "Resuming" in again.err
    assert (ran.run / "metrics.csv").read_text() == curves
    assert main([*COMMAND, "--seed=1"]) == 2
    assert "seed was 0 and is now 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edit", "flag", "cause"),
    [
        (lambda lines: [lines[0].replace("reward", "x"), *lines[1:]], "--seed=0", "reward"),
        (lambda lines: [*lines[:3], "0,0,0,nan,0,0,1", *lines[4:]], "--seed=0", "row 4"),
        (lambda lines: lines[:1], "--seed=0", "empty|no rows"),
        (list, "--policy=mine.py:wide", "'wide'"),
        (list, "--discount=1.5", "discount"),
        (list, "--discount=1", "--horizon"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_writes_nothing(tmp_path, monkeypatch, capsys, edit, flag, cause):
    monkeypatch.chdir(prepare(tmp_path))
    log = tmp_path / "log.csv"
    log.write_text("\n".join(edit(log.read_text().splitlines())))
    assert main(["evaluate", "--data=log.csv", "--policy=uniform", "--out=run", flag]) == 2
    message = capsys.readouterr().err
    assert any(words in message for words in cause.split("|")), message
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_warm_start_follows_fqe_when_that_trains_on_and_is_no_check_of_it(tmp_path):
    options = {"discount": 0.9, "out": tmp_path, "estimator": "fqe,dfiv", "warm_start": True}
    log = logs.two_states(episodes=40)
    with warnings.catch_warnings(action="ignore"):
        short, long = (acme_ext.evaluate(log, "logged", steps=steps, **options)["logged"] for steps in (2, 40))
    assert all(short.estimates[name] != long.estimates[name] for name in ("fqe", "dfiv"))
    assert "dfiv starts from the fit of fqe, so it is no check of it" in long.reason


def test_a_folder_refuses_fewer_steps_than_it_took_and_refits_what_is_damaged(tmp_path):
    options = {"discount": 0.9, "out": tmp_path, "estimator": "fqe"}
    with warnings.catch_warnings(action="ignore"):
        first = acme_ext.evaluate(logs.corridor(), "logged", steps=8, **options)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"steps": None}))
    with pytest.raises(InputError, match="holds a fit of 8 steps"):
        acme_ext.evaluate(logs.corridor(), "logged", steps=4, **options)
    assert json.loads(config.read_text())["steps"] is None
    for path in tmp_path.rglob("checkpoint-*.npz"):
        path.write_bytes(b"")
    with warnings.catch_warnings(record=True, action="always") as said:
        assert acme_ext.evaluate(logs.corridor(), "logged", steps=8, **options).policies == first.policies
    assert any("fitted anew" in str(warning.message) for warning in said)


def test_another_librarys_name_for_an_option_is_translated(capsys):
    with pytest.raises(InputError, match="Did you mean discount"):
        acme_ext.evaluate(logs.corridor(), "uniform", gamma=0.9)
    assert main(["evaluate", "--data=log.csv", "--policy=uniform", "--gamma=0.9"]) == 2
    assert "--discount" in capsys.readouterr().err
