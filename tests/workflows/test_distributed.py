"""Real actors on Ray, with and without a real Reverb server. Some are killed, and some hang."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputError
from tests import ray_nodes
from tests.agents.worlds import Doors

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SERVER = """
import sys, acme
from acme_ext.replay import ReverbReplay
from acme_ext.environments import make_environment
spec = acme.make_environment_spec(make_environment("tests.agents.worlds:Dial"))
replay = ReverbReplay(spec, capacity=10_000, priority_exponent=0.6)
print(replay.address, flush=True)
sys.stdin.read()
"""


class Training:
    """`acme-ext train` in a process of its own, whose descendants can be told from all others."""

    def __init__(self, out, flags):
        self.out, self.environment = out, ray_nodes.marked_environment()
        command = [sys.executable, "-m", "acme_ext", "train", *flags.split(), f"--out={out}", "--progress=false"]
        self.process = subprocess.Popen(
            command, cwd=ROOT, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def rows(self):
        with open(self.out / "metrics.csv") as file:
            return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]

    def reach(self, steps):
        metrics = self.out / "metrics.csv"
        while not (metrics.exists() and any(int(n) >= steps for n in re.findall(r"(?m)^(\d+),", metrics.read_text()))):
            assert self.process.poll() is None, self.process.stderr.read()
            time.sleep(0.1)

    def processes(self):
        return ray_nodes.survivors(self.environment, seconds=0)

    def actors(self):
        return sorted(pid for pid, line in self.processes().items() if line.startswith("ray::RemoteActor"))

    def finish(self):
        errors = self.process.communicate(timeout=300)[1]
        assert ray_nodes.survivors(self.environment, seconds=30) == {}
        return self.process.returncode, errors


@pytest.fixture
def start(tmp_path):
    started = []
    yield lambda flags: started.append(Training(tmp_path / "run", flags)) or started[-1]
    for training in started:
        training.process.kill()


def hosts_listened_on(pid):
    """Returns the addresses of a process's listening TCP sockets, in the hexadecimal of /proc."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(descriptor))
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def test_two_actors_listen_on_loopback_only_and_learn_catch_though_one_is_killed_and_one_hangs(start):
    training = start(
        "--algorithm=dqn --env=bsuite:catch/0 --actors=2 --steps=4001 --observations_per_step=2 --hidden_sizes=64"
        " --learning_rate=0.01"
    )
    training.reach(1200)
    processes, (first, second) = training.processes(), training.actors()
    assert training.process.pid in processes
    assert {host[-8:] for pid in processes for host in hosts_listened_on(pid)} == {"0100007F"}  # 127.0.0.1
    assert not [line for line in processes.values() if "dashboard.py" in line]
    os.kill(first, signal.SIGKILL)
    training.reach(2000)
    os.kill(second, signal.SIGSTOP)

    status, errors = training.finish()
    assert (status, errors.count("An actor was lost"), errors.count("taken to hang")) == (0, 2, 1), errors
    assert "Reverb" not in errors
    assert json.loads((training.out / "results.json").read_text())["mean_return"] >= 0.8  # Uniform play earns -0.6.
    rows = training.rows()
    assert rows[-1]["test_return"] >= 0.8
    assert (rows[-1]["steps"], rows[-1]["learner_steps"]) == (4001, 1501)  # As one process would count.
    assert np.mean([row["episode_return"] for row in rows[-8:] if "episode_return" in row]) > 0.3  # Weights arrived.


def test_ray_is_not_started_if_it_cannot_be_kept_to_this_machine(monkeypatch):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(InputError, match="cannot be kept to this machine.*so it was not started"):
        acme_ext.train("dqn", env=Doors, actors=1)


def test_a_run_names_a_lost_replay_server_or_head_and_resumes(start):
    pytest.importorskip("reverb")
    flags = (
        "--algorithm=ddpg --env=tests.agents.worlds:Dial --min_observations=100 --hidden_sizes=16 --discount=0.5"
        " --priority_exponent=0.6 --learning_rate=0.01 --batch_size=32"
    )
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().strip()
        training = start(f"{flags} --actors=1 --steps=1000000 --replay={address}")
        training.reach(300)
        server.kill()
    status, errors = training.finish()
    assert status == 1 and "Traceback" not in errors
    assert re.search(rf"error: The Reverb server at \S+:{address.split(':')[1]} .* Check that it is running", errors)

    steps = int(training.rows()[-1]["steps"]) + 600
    with ray_nodes.nodes(2) as nodes:
        training = start(f"{flags} --actors=2 --steps=1000000 --ray_address={nodes.address}")
        training.reach(steps)
        nodes.head_node.kill_gcs_server()
        status, errors = training.finish()
    assert status == 1 and int(re.search(r"Resuming from step (\d+)", errors)[1]) >= 100, errors
    assert "Saved in" in errors and "error: Ray's head at" in errors, errors

    steps = int(training.rows()[-1]["steps"]) + 200
    training = start(f"{flags} --actors=1 --steps={steps}")
    assert training.finish()[0] == 0
    assert training.rows()[-1]["steps"] == steps
    assert json.loads((training.out / "results.json").read_text())["mean_return"] > -1  # Uniform play earns -6.7.


class Crashing(Doors):
    def step(self, action):
        os.kill(os.getpid(), signal.SIGKILL)


def test_an_environment_that_kills_every_actor_ends_the_run(start):
    status, errors = start(f"--algorithm=dqn --env={__name__}:Crashing --actors=1").finish()
    assert status == 1 and "error: 3 actors in a row were lost" in errors, errors
