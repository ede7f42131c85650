"""`train("auto")`: its choice, the honesty of its figure, and going on from an earlier run."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.cli.main import main
from acme_ext.errors import InputError, InputWarning
from tests import logs
from tests.trees import trials

GOLDEN = Path(__file__).parents[1] / "golden" / "selection_v1"
BRIEF = {"steps": 2, "hidden_sizes": [2], "discount": 0.9}
BEST = logs.two_state_value([[0, 1], [1, 0]], 0.9)


@pytest.mark.slow
def test_it_chooses_the_best_resumes_without_choosing_again_and_goes_on_with_a_longer_log(tmp_path, capsys):
    logs.write_csv(longer := logs.two_states(episodes=200), tmp_path / "longer.csv")
    shorter = logs.write_csv(longer.select(np.arange(120)), tmp_path / "shorter.csv")
    call = ["train", "--algorithm=auto", "--steps=2", "--hidden_sizes=2", "--discount=0.9"]
    assert main([*call, f"--data={shorter}", f"--out={tmp_path / 'first'}"]) == 0
    assert "chosen  tree" in capsys.readouterr().out
    trained = json.loads((tmp_path / "first/results.json").read_text())["policies"][0]
    assert (trained["decision"], trained["value"]) == ("better", pytest.approx(BEST, rel=0.05))

    stamp = (tmp_path / "first/selection.json").stat().st_mtime_ns
    gain = acme_ext.train("auto", shorter, out=tmp_path / "first", **BRIEF).selection.chosen.gain
    assert (tmp_path / "first/selection.json").stat().st_mtime_ns == stamp
    assert gain.interval[0] < BEST - logs.two_state_value(0.5, 0.9) < gain.interval[1]

    policy = acme_ext.train("auto", tmp_path / "longer.csv", start_from=tmp_path / "first", **BRIEF)
    assert list(policy.evaluation) == ["trained", "earlier", "logged"]
    with pytest.warns(InputWarning, match="Left out 160 of 200"):  # The other 40 are new to both.
        acme_ext.evaluate(tmp_path / "longer.csv", [policy, tmp_path / "first"], discount=0.9)


@pytest.mark.slow
def test_it_says_so_where_no_action_matters():
    rng, count = np.random.default_rng(0), 1000
    table = pd.DataFrame({"obs_x": rng.normal(size=count), "action": rng.integers(3, size=count)})
    table = table.assign(reward=rng.normal(size=count), episode=range(count), terminated=True)
    with pytest.warns(InputWarning, match="beats the logging policy"):
        assert acme_ext.train("auto", table, **BRIEF).evaluation["trained"].decision == "cannot_tell"


def test_it_takes_a_constant_where_that_is_best_and_tries_no_network():
    policy = trials.train("auto", trials.uniform("a", count=1500), {"none": 0, "send": 1}, held_out=0.2)
    assert policy.selection.chosen.label == "constant --action=send" and policy.to_sql("duckdb") == "'send'"
    assert {trial.algorithm for trial in policy.selection.trials} == {"constant", "tree", "fqi", "fpi"}


def test_a_stored_selection_is_carried_out(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(GOLDEN, tmp_path / "copy"))
    policy = acme_ext.train("auto", "log.csv", out="run", **BRIEF)
    assert (policy.selection.chosen.algorithm, len(policy.selection.trials)) == ("fpi", 6)
    assert policy([[0.0], [1.0]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("auto", {"data": logs.corridor(5)}, "needs 10 episodes"),
        ("auto", {"env": "gymnasium:CartPole-v1"}, "learns from a log"),
        ("auto", {"data": logs.corridor(), "conservative_weight": 2}, "conservative_weight has no effect on auto"),
        ("auto", {"data": logs.corridor(), "start_from": "nowhere"}, "has no selection.json"),
        ("cql", {"data": logs.corridor(), "start_from": GOLDEN}, "start_from has no effect on cql"),
    ],
)
def test_what_it_cannot_do_is_named(algorithm, options, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train(algorithm, **options)


def test_fpi_refuses_an_image():
    pixels = np.zeros((200, 16, 16), np.uint8)
    log = dataclasses.replace(logs.corridor(), observations=pixels, next_observations=pixels, schema=None)
    with pytest.raises(InputError, match="256 columns"):
        acme_ext.train("fpi", log)
