"""The database tuning task, on a real PostgreSQL wherever one is installed."""

import csv
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import db_comparison, db_tuning, postgres

import acme_ext
from acme_ext.errors import InputError
from tests.experiments.test_scripts import SCRIPTS

SCRIPT = [sys.executable, SCRIPTS / "run_db_tuning.py"]
DURABILITY = {
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    "wal_level": "replica",
    "commit_delay": "0",
    "data_sync_retry": "off",
}


def measured(throughput, latency=1.0):
    return postgres.Measurement(throughput, latency, np.zeros(len(postgres.COUNTERS)))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def server_pid(folder):
    return int((folder / "data" / "postmaster.pid").read_text().split()[0])


@pytest.fixture(scope="module")
def programs():
    try:
        return postgres.find_programs()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def cluster(programs, tmp_path_factory):
    """Made under variables of which each would break it, or show in its settings."""
    elsewhere = str(tmp_path_factory.mktemp("elsewhere"))
    variables = {"PGHOST": elsewhere, "PGDATA": elsewhere, "PGSERVICE": "missing", "PGOPTIONS": "--commit_delay=7"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        with postgres.Cluster(programs, scale=1, clients=2) as cluster:
            yield cluster
    assert not cluster.folder.exists() and not os.listdir(elsewhere)


@pytest.mark.parametrize(
    ("previous", "now", "expected"),
    [
        ((100, 10), (100, 10), 0),
        ((100, 10), (150, 10), 0.4 * 1.25 * 1.5),
        ((100, 8), (100, 6), 0.6 * 0.96 * 1.25),
        ((200, 5), (150, 6), 0),  # Better than the first, and worse than the previous.
        ((100, 10), (50, 20), -0.4 * 1.25 * 1.5 - 0.6 * 3 * 2),
        ((40, 10), (50, 10), -0.4 * 1.25 * 0.75),
    ],
)
def test_the_reward(previous, now, expected):
    assert db_tuning.reward(measured(100, 10), measured(*previous), measured(*now)) == pytest.approx(expected)


@given(memory=st.integers(2**27, 2**40), clients=st.integers(1, 90))
def test_the_knobs_fit_in_half_of_the_memory(memory, clients):
    knobs = db_tuning.safe_knobs(memory, clients)
    highest = {knob.name: knob.value(1) for knob in knobs}
    size = {name: int(x[:-2]) * {"kB": 2**10, "MB": 2**20}[x[-2:]] for name, x in highest.items() if x.endswith("B")}
    assert size["shared_buffers"] + size["wal_buffers"] + clients * size["work_mem"] < memory / 2
    assert all(knob.low <= knob.high for knob in knobs)


def test_a_knob_is_logarithmic():
    assert [db_tuning.Knob("x", 16, 1024, "MB").value(x) for x in (0, 0.5, 1)] == ["16MB", "128MB", "1024MB"]


@pytest.mark.parametrize(
    ("tuned", "verdict"), [([105, 206, 307], "faster."), ([95, 194, 293], "slower."), ([101, 206, 311], "within")]
)
def test_the_verdict_weighs_the_gain_against_its_noise(tuned, verdict):
    comparison = db_comparison.Comparison({"default": np.array([100, 200, 300]), "tuned": np.array(tuned)})
    assert verdict in str(comparison)
    low, high = comparison.interval("tuned", "default")
    assert high - low == pytest.approx(2 * 4.3027 * (5 if verdict == "within" else 1) / 3**0.5, rel=1e-4)


def test_a_drift_favours_neither_setting():
    class Warming:
        runs = 0

        def measure(self, settings, seconds):
            self.runs += 1
            return measured(100 + self.runs + 20 * bool(settings))

    comparison = db_comparison.compare(Warming(), {"a": {}, "b": {}, "c": {"work_mem": "1MB"}}, rounds=4, seconds=1)
    assert np.diff([runs.mean() for runs in comparison.runs.values()]).tolist() == [0, 20]


def test_the_programs_are_the_paths_or_else_debians_newest(tmp_path, monkeypatch):
    for version in ("9.6", "14", "16"):
        (tmp_path / version / "bin").mkdir(parents=True)
        for name in postgres._PROGRAMS:
            (tmp_path / version / "bin" / name).touch(0o755)
    monkeypatch.setattr(postgres, "_DEBIAN", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "14" / "bin"))
    assert postgres.find_programs().parent.name == "14"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert postgres.find_programs().parent.name == "16"
    monkeypatch.setattr(postgres, "_DEBIAN", tmp_path / "missing")
    with pytest.raises(InputError, match="apt-get install postgresql"):
        postgres.find_programs()


@pytest.mark.slow
def test_without_postgresql_the_script_says_how_to_install_it(tmp_path):
    done = subprocess.run([*SCRIPT, f"--postgres_bin={tmp_path}"], capture_output=True, text=True)
    assert done.returncode == 2 and "apt-get install postgresql" in done.stderr and "Traceback" not in done.stderr


def test_a_folder_that_cannot_hold_a_socket_is_refused_and_removed(programs, tmp_path, monkeypatch):
    (tmp_path / "a,b").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "a,b"))
    with pytest.raises(InputError, match="Set TMPDIR"):
        postgres.Cluster(programs)
    assert not os.listdir(tmp_path / "a,b")


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, 1])
def test_the_server_is_private_durable_and_fresh_at_the_knobs_ends(cluster, position):
    cluster.restart({knob.name: knob.value(position) for knob in db_tuning.safe_knobs(2**30, cluster.clients)})
    settings = dict(line.split("|", 1) for line in cluster.query("SELECT name, setting FROM pg_settings").splitlines())
    assert settings["shared_buffers"] == ("2048", "32768")[position]
    assert {name: settings[name] for name in DURABILITY} == DURABILITY
    assert settings["listen_addresses"] == "" and settings["unix_socket_directories"] == f'"{cluster.folder}"'
    assert cluster.folder.stat().st_mode & 0o777 == 0o700 and cluster.folder.stat().st_uid != 0
    assert cluster.query("DELETE FROM pgbench_tellers") == "DELETE 10"


@pytest.mark.slow
def test_a_setting_that_stops_the_server_is_penalised_and_undone(cluster, tmp_path):
    log, knobs = tmp_path / "trials.csv", [db_tuning.Knob("shared_buffers", 1, 2**15, "kB")]
    task = db_tuning.DatabaseTuning(cluster, log, seconds=1, episode_length=2, knobs=knobs)
    first, good, bad = task.reset(), task.step([1.0]), task.step([0.0])
    assert bad.reward == db_tuning.PENALTY and bad.last() and "outside the valid range" in str(task.trials[1])
    assert cluster.query("SHOW shared_buffers") == "32MB" and task.best_settings() == {"shared_buffers": "32768kB"}
    commits = np.expm1(bad.observation[postgres.COUNTERS.index("xact_commit")])
    assert commits == pytest.approx(
        int(cluster.query("SELECT count(*) FROM pgbench_history")) * 50 / 49, rel=0.02, abs=30
    )

    data = acme_ext.load_dataset(log)
    np.testing.assert_allclose(data.observations, [first.observation, good.observation], rtol=1e-6)
    np.testing.assert_allclose(data.next_observations, [good.observation, bad.observation], rtol=1e-6)
    assert data.rewards.tolist() == [good.reward, bad.reward] and data.truncated.tolist() == [True]
    with pytest.raises(InputError, match="already exists"):
        db_tuning.DatabaseTuning(cluster, log)


@pytest.mark.slow
def test_nothing_outlives_an_owner_that_is_killed(programs):
    code = "from tasks.postgres import Cluster; c = Cluster(scale=1); c.restart({}); print(c.folder); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "-c", code], cwd=SCRIPTS, process_group=0, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        server = server_pid(folder)
        assert is_running(server)
        os.killpg(owner.pid, signal.SIGKILL)
        owner.communicate(timeout=30)  # The janitor shares the owner's standard error.
    assert not folder.exists() and not is_running(server)


@pytest.mark.slow
def test_the_script_tunes_and_keeps_only_its_log_when_it_is_ended(programs, tmp_path):
    command = [*SCRIPT, "--trials=2", "--seconds=1", "--scale=1", f"--out={tmp_path}"]
    with tempfile.TemporaryDirectory() as temporary:
        os.chmod(temporary, 0o755)
        environment = {**os.environ, "TMPDIR": temporary}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as script:
            first_setting = script.stdout.readline()  # The random search has begun.
            folders = list(Path(temporary).glob("acme-ext-*"))
            script.terminate()
            assert script.wait() == 128 + signal.SIGTERM
            assert len(folders) == 1 and not folders[0].exists()
    with open(tmp_path / "trials.csv") as file:
        best = max(csv.DictReader(file), key=lambda row: float(row["throughput"]))
    assert first_setting == f"shared_buffers = {best['shared_buffers']}\n"
    data = acme_ext.load_dataset(tmp_path / "trials.csv")
    assert data.actions.shape == (2, 9) and data.observations.shape == (2, 13)
    assert data.truncated.tolist() == [True] and not data.reading.problems
