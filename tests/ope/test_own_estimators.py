"""Choosing estimators, and adding one's own."""

import json
import subprocess
import sys

import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputError
from acme_ext.ope import KIV, WIS, Estimator, Linear, Measurement, nuisances, per_log
from tests import logs

SOURCE = """
import numpy as np
from acme_ext.ope import Estimator

class Returns(Estimator):
    name, title = "returns", "the <b>logged</b> returns"

    def estimate(self, task):
        return task.mean(task.log.returns(task.discount))
"""


def answering(function, called="mine"):
    return type("Mine", (Estimator,), {"name": called, "estimate": lambda self, task: function(task)})()


def test_one_from_a_file_is_reported_and_nothing_loads_tensorflow(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    log = logs.write_csv(logs.corridor(), tmp_path / "log.csv")
    flags = [
        f"--data={log}",
        "--policy=uniform",
        "--estimator=wis,mine.py:Returns,tabular,drl",
        "--discount=0.9",
        "--out=run",
    ]
    code = f"from acme_ext.cli.main import main; main({['evaluate', *flags]})"
    code += "; import sys; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    answer = json.loads((tmp_path / "run" / "results.json").read_text())["policies"][0]
    assert answer["estimator"] == "wis"
    values = {name: each["value"] for name, each in answer["estimates"].items()}
    assert values == pytest.approx(dict.fromkeys(["wis", "returns", "tabular", "drl"], 4.0951), rel=1e-4)
    assert "the &lt;b&gt;logged&lt;/b&gt; returns" in (tmp_path / "run" / "report.html").read_text()


def test_fits_are_shared_between_policies_and_only_what_is_asked_for_is_reported():
    calls = []

    @per_log
    def mean_reward(task):
        calls.append(task)
        return task.log.rewards.mean()

    def estimate(task):
        return task.mean(nuisances.q_function(task, "tabular").start_values * mean_reward(task))

    report = acme_ext.evaluate(logs.corridor(), ["uniform", "always:1"], estimator=answering(estimate), discount=0.9)
    assert len(calls) == 1
    assert [list(answer.estimates) for answer in report.values()] == [["mine"], ["mine"]]
    assert report["uniform"].value == pytest.approx(4.0951)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ("tabluar", "Did you mean tabular"),
        ("wis,auto", "auto must come first"),
        (["wis", "wis"], "a name of its own"),
        ([], "one or more"),
        ("linear:width=3", "no setting 'width'. Choose from name, features"),
        ("linear:features=0", "features"),
        ("linear:name=kiv", "which is taken"),
        ("wis:q=pdis", "fits no Q"),
        (3, "is a int"),
        (answering(print, called="fqe"), "which is taken"),
        (answering(lambda task: Measurement(None, np.zeros(40))), "finite"),
        (answering(lambda task: task.mean(task.log.rewards)), "one number for each of the 40"),
        (answering(lambda task: nuisances.importance_ratios(task).fill(1)), "read-only"),
        (answering(lambda task: 3.0), "returned a float"),
        (answering(lambda task: 1 / 0), "'mine' failed: ZeroDivisionError"),
        (answering(lambda task: Measurement(1, np.zeros(3))), "each of the 40 episodes"),
        (answering(lambda task: Measurement(np.nan, np.zeros(40))), "finite"),
    ],
)
def test_a_mistake_is_named(estimator, message):
    with pytest.raises(InputError, match=message):
        acme_ext.evaluate(logs.corridor(), "uniform", estimator=estimator)


def test_one_that_does_not_suit_is_refused_before_anything_is_written(tmp_path):
    log, policy, _ = logs.drift()
    with pytest.raises(InputError, match=r"tabular cannot value 'p'\. It needs discrete actions"):
        acme_ext.evaluate(log, {"p": policy}, estimator="tabular", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_two_of_a_kind_run_side_by_side_from_python_and_from_text():
    log, policy, truth = logs.drift()
    classes = [Linear(), KIV(features=8, name="coarse"), KIV(features=256), WIS(q="linear")]
    report = acme_ext.evaluate(log, {"p": policy}, estimator=classes, discount=0.5)
    estimates = report["p"].estimates
    assert list(estimates) == ["linear", "coarse", "kiv", "wis"]
    assert estimates["coarse"].value != estimates["kiv"].value == pytest.approx(truth, rel=0.05)
    assert report.estimator == "linear,kiv:name=coarse:features=8,kiv:features=256,wis:q=linear"
    assert acme_ext.evaluate(log, {"p": policy}, estimator=report.estimator, discount=0.5)["p"].estimates == estimates
