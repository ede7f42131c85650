"""Real processes of the command line are killed, signalled and starved, and must end as undisturbed ones do."""

import re
import signal
import time
from functools import partial

import pytest

from acme_ext.workflows.runtime.metrics import MetricsLogger
from benchmarks.kills import Command, differences, outcome
from tests import logs
from tests.workflows import faulty

pytestmark = pytest.mark.slow

ONLINE = "train --algorithm=dqn --env=tests.agents.worlds:Doors --steps=150 --min_observations=30 --hidden_sizes=4"
OFFLINE = (
    "train --algorithm=bc --data=log.csv --steps=1000 --held_out=0 --hidden_sizes=4 --checkpoint_interval_minutes=0"
)
EVALUATE = "evaluate --data=log.csv --policy=logged --estimator=fqe --discount=0.5 --steps=1001"
SAVED = "\nSaved in run. The same command resumes there.\n"


@pytest.fixture
def start(tmp_path):
    logs.write_csv(logs.two_states(episodes=20, length=10), tmp_path / "log.csv")
    return lambda line, *fault, out="run": Command(
        tmp_path, [*line.split(), f"--out={out}", "--progress=false"], partial(*fault) if fault else None
    )


def resumed_from(errors):
    return int(re.search(r"Resuming.* from step (\d+)", errors)[1])


def test_an_online_run_survives_signals_and_a_broken_environment(start, tmp_path):
    def interrupt(step, number):
        command = start(ONLINE, faulty.hang_in_step, step)
        assert command.wait_until((tmp_path / "hanging").exists), command.finish()
        (tmp_path / "hanging").unlink()
        status, errors = start(ONLINE).finish()
        assert (status, "Another run is using" in errors) == (2, True)
        sent = time.monotonic()
        result = command.finish(number)
        assert time.monotonic() - sent < 20  # The environment would hang for 60.
        return result

    assert start(ONLINE, out="whole").finish()[0] == 0
    assert interrupt(101, signal.SIGTERM) == (143, f"{SAVED}\nTerminated.\n")  # In the middle of an episode.
    status, errors = start(ONLINE, faulty.raise_in_step, 20).finish()
    assert (status, "ZeroDivisionError" in errors) == (1, True)
    first = resumed_from(errors)
    assert 0 < first <= 99
    status, errors = interrupt(150 - first + 5, signal.SIGINT)  # In the last test, which takes 60 steps.
    assert (status, first < resumed_from(errors) <= first + 18) == (130, True)
    status, errors = start(ONLINE).finish()
    assert (status, resumed_from(errors) < 150) == (0, True)
    assert differences(tmp_path / "run", tmp_path / "whole") == []


def test_a_long_episode_is_kept_up_to_the_step_that_failed(start, tmp_path):
    assert start(ONLINE, faulty.raise_in_step, 9, True).finish()[0] == 1
    status, errors = start(ONLINE, faulty.raise_in_step, 5, True).finish()
    assert (status, resumed_from(errors)) == (1, 8)
    rows = MetricsLogger(tmp_path / "run" / "metrics.csv").rows()
    assert [(row["steps"], "episode_return" in row) for row in rows] == [(3, 1), (6, 1), (8, 0), (11, 1), (12, 0)]


def test_an_offline_run_survives_kills_damage_divergence_and_a_full_disk(start, tmp_path):
    run = tmp_path / "run"
    assert start(OFFLINE, out="whole").finish()[0] == 0
    assert start(OFFLINE, faulty.die_before_replacing, "checkpoint-").finish()[0] == -signal.SIGKILL
    status, errors = start(OFFLINE, faulty.die_before_replacing, "saved_model.pb").finish()  # After a checkpoint.
    assert (status, resumed_from(errors)) == (-signal.SIGKILL, 0)

    newest = max(run.rglob("checkpoint-*.npz"))
    newest.write_bytes(newest.read_bytes()[:-100])
    with open(run / "metrics.csv", "a") as curves:
        curves.write("750,0.1")
    status, errors = start(OFFLINE, faulty.spoil_weights, 750).finish()
    assert (status, resumed_from(errors)) == (1, 250)
    assert re.search(r"warning: .* is damaged.*\nerror: Training diverged", errors, re.DOTALL)

    saved = {path: content for path, content in outcome(run).items() if path != "metrics.csv"}
    status, errors = start(OFFLINE, faulty.limit_files, 2000).finish()
    assert status == 1
    assert re.fullmatch(r"Resuming from step 500.\nerror: Cannot write .*npz: .* earlier is intact.*\n", errors)
    assert saved.items() <= outcome(run).items()

    assert start(OFFLINE).finish() == (0, "Resuming from step 500.\n")
    assert differences(run, tmp_path / "whole") == []

    logs.write_csv(logs.two_states(episodes=21, length=10), tmp_path / "log.csv")
    status, errors = start(OFFLINE).finish()
    assert status == 2
    assert "the log had 200 transitions in 20 episodes, and now has 210 transitions in 21 episodes" in errors


def test_evaluate_stops_within_a_round_and_keeps_what_it_had_finished(start, tmp_path):
    run = tmp_path / "run"
    assert start(EVALUATE, out="whole").finish()[0] == 0
    assert start(EVALUATE, faulty.signal_in_update, 351, signal.SIGINT).finish() == (130, "\nInterrupted.\n")
    often = f"{EVALUATE} --checkpoint_interval_minutes=0"
    status, errors = start(often, faulty.die_before_replacing, "checkpoint-", 2).finish()
    assert (status, resumed_from(errors)) == (-signal.SIGKILL, 351)  # Its round goes on to 376.
    status, errors = start(EVALUATE, faulty.die_before_replacing, "results.json").finish()
    assert (status, resumed_from(errors)) == (-signal.SIGKILL, 376)

    status, errors = start(EVALUATE, faulty.limit_files, 5000).finish()  # Too little for a snapshot.
    assert status == 1
    assert re.fullmatch(r"Resuming .*\nerror: Cannot write .* earlier is intact.*\n", errors)

    status, errors = start(EVALUATE, faulty.forbid_updates).finish()
    assert status == 0
    assert "Resuming fqe for logged from step 1001, where it had finished." in errors
    assert differences(run, tmp_path / "whole") == []
