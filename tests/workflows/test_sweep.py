"""The real command on real Ray processes, against the same runs made alone."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from benchmarks.kills import differences
from tests import logs, ray_nodes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Processes are found in /proc.")]

EVALUATE = "evaluate --policy=mine:first --estimator=fqe --discount=0.5 --steps=20"
TRAIN = "train --algorithm=dqn --env=world.py:Doors --steps=150 --min_observations=30 --hidden_sizes=4"

# While the file `hold` exists, a trial stands still in its 60th step.
WORLD = """
import itertools, os, pathlib, time
from tests.agents import worlds

STEPS = itertools.count(1)

class Doors(worlds.Doors):
    def step(self, action):
        if next(STEPS) == 60:
            while os.path.exists("hold"):
                pathlib.Path(f"held-{os.getpid()}").touch()
                time.sleep(0.1)
        return super().step(action)
"""


class Shell:
    """Runs `acme-ext` in a folder, and can tell which processes stem from that."""

    def __init__(self, folder):
        self.folder, self.environment = folder, ray_nodes.marked_environment()

    def start(self, line, **variables):
        """Starts it as a script's `&` does, which leaves SIGINT ignored."""
        return subprocess.Popen(
            ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "acme_ext", *line.split()],
            cwd=self.folder,
            env=os.environ | self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, line, **variables):
        return finish(self.start(line, **variables))

    def wait_until_held(self, sweep, count):
        deadline = time.monotonic() + 200
        while len(list(self.folder.glob("held-*"))) < count:
            assert sweep.poll() is None and time.monotonic() < deadline, finish(sweep)
            time.sleep(0.1)

    def rows(self):
        return list(csv.DictReader((self.folder / "out/summary.csv").read_text().splitlines()))


def finish(process):
    out, errors = process.communicate(timeout=300)
    return process.returncode, out, errors


@pytest.fixture
def shell(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    logs.write_csv(logs.two_states(episodes=20, length=10), tmp_path / "log.csv")
    (tmp_path / "mine.py").write_text("def first(observations):\n    return [0] * len(observations)\n")
    (tmp_path / "world.py").write_text(WORLD)
    yield (shell := Shell(tmp_path))
    left = ray_nodes.survivors(shell.environment)
    for process in left:
        os.kill(process, signal.SIGKILL)
    assert not left


def test_a_trial_equals_a_run_alone_outlives_a_failed_one_and_is_skipped_while_its_inputs_stand(shell, tmp_path):
    line = f"sweep --grid=data=absent.csv,log.csv --workers=1 --out=out -- {EVALUATE}"
    alone = shell.start(f"{EVALUATE} --data=log.csv --out=alone")
    status, out, errors = shell.run(line)
    assert (status, "1 of 2 trials failed" in errors, finish(alone)[0]) == (1, True, 0), errors
    failed, finished = shell.rows()
    assert (failed["status"], failed["error"].startswith("No file matches absent.csv")) == ("failed", True)
    assert differences(tmp_path / "out" / finished["folder"], tmp_path / "alone") == []
    value = json.loads((tmp_path / "alone/results.json").read_text())["policies"][0]["value"]
    assert (float(finished["value"]), f"{value:.3f}" in out) == (value, True)
    assert not ray_nodes.survivors(shell.environment)

    status, _, errors = shell.run(line.replace("absent.csv,", ""))
    assert (status, errors, shell.rows()) == (0, "Skipping 1 of 1 trials, which have finished.\n", [finished])

    (tmp_path / "mine.py").write_text("raise ValueError('Edited.')")
    status, _, errors = shell.run(line)
    assert (status, "2 of 2 trials failed" in errors, "ValueError: Edited" in shell.rows()[1]["error"]) == (2, 1, 1)


def test_a_sweep_is_stopped_resumes_on_two_nodes_and_finishes_though_a_worker_is_killed(shell, tmp_path):
    def line(where):
        return f"sweep --grid=seed=0,1 {where} --out=out -- {TRAIN}"

    (tmp_path / "hold").touch()
    sweep = shell.start(line("--workers=1"))
    shell.wait_until_held(sweep, 1)
    assert shell.run(line("--workers=1"))[::2] == (
        2,
        f"error: Another run is using {tmp_path / 'out'}. Wait for it, or choose another --out.\n",
    )
    sweep.terminate()
    assert finish(sweep)[0] == 143
    assert not ray_nodes.survivors(shell.environment)
    (saved,) = tmp_path.glob("out/trials/*/output.log")
    assert "The same command resumes there" in saved.read_text()
    next(tmp_path.glob("held-*")).unlink()

    with ray_nodes.nodes() as cluster:
        joining = line(f"--ray_address={cluster.address}")
        status, _, errors = shell.run(joining, RAY_AUTH_TOKEN="other")
        assert (status, "Cannot join the Ray cluster" in errors) == (2, True), errors
        sweep = shell.start(joining)
        shell.wait_until_held(sweep, 2)  # One on each node, since each has one CPU.
        os.kill(int(re.findall(r"of worker (\d+)", saved.read_text())[-1]), signal.SIGKILL)
        (tmp_path / "hold").unlink()
        status, _, errors = finish(sweep)
    assert (status, [row["status"] for row in shell.rows()]) == (0, ["finished"] * 2), errors
    assert len(re.findall(r"Resuming from step [1-9]", saved.read_text())) == 2
    assert shell.run(f"{TRAIN} --{saved.parent.name} --out=alone")[0] == 0
    assert differences(saved.parent, tmp_path / "alone") == []


def test_a_trial_whose_process_keeps_dying_is_given_up(shell, tmp_path):
    (tmp_path / "mine.py").write_text("import os\nos.kill(os.getpid(), 9)")
    assert shell.run(f"sweep --grid=data=log.csv --workers=1 --out=out -- {EVALUATE}")[0] == 1
    (row,) = shell.rows()
    assert "process died (Killed)" in row["error"]
    assert (tmp_path / "out" / row["folder"] / "output.log").read_text().count("--- Process") == 4
