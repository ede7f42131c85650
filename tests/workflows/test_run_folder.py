import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import acme_ext
from acme_ext.errors import InputError, InputWarning, StorageError
from acme_ext.workflows.runtime.provenance import describe_environment
from acme_ext.workflows.runtime.run_folder import RunFolder
from tests import logs

GOLDEN = Path(__file__).parents[1] / "golden" / "run_v1"
OPTIONS = {"discount": 0.9, "steps": 100, "sizes": (50, 50), "horizon": None}


def run(path, **changes):
    with RunFolder(path, OPTIONS | changes) as folder:
        (folder.path / "checkpoints").mkdir(exist_ok=True)
        (folder.path / "checkpoints" / "work").touch()
        return folder.resumed


def config(path):
    return json.loads((path / "config.json").read_text())


def test_the_same_options_resume(tmp_path):
    assert [run(tmp_path / "a/b"), run(tmp_path / "a/b", steps=np.int64(100))] == [False, True]
    written = config(tmp_path / "a/b")
    assert written.pop("versions")["numpy"] == np.__version__
    assert written == {"format_version": 1, "discount": 0.9, "steps": 100, "sizes": [50, 50], "horizon": None}


def test_other_options_are_refused_by_name_and_steps_may_grow(tmp_path):
    run(tmp_path)
    with pytest.raises(InputError, match=r"discount was 0.9 and is now 0.5; horizon was null and is now 3"):
        run(tmp_path, discount=0.5, horizon=3)
    assert config(tmp_path)["discount"] == 0.9
    assert run(tmp_path, steps=200)
    with pytest.raises(InputError, match=r"steps was 200 and is now 100 \(it may only grow"):
        run(tmp_path)


def test_the_same_log_resumes_however_it_was_read(tmp_path):
    run(tmp_path, data="a.csv", data_fingerprint="1", time_limit=40)
    assert run(tmp_path, data="b.parquet", data_fingerprint="1")
    with pytest.raises(InputError, match="time_limit was null and is now 9"):
        run(tmp_path, data="b.parquet", data_fingerprint="2", time_limit=9)


def test_an_edited_environment_is_warned_of_and_another_instance_refused(tmp_path):
    def run_in(env):
        return run(tmp_path / type(env).__name__, **describe_environment(env))

    (file := tmp_path / "world.py").write_text("GRAVITY = 10")
    run_in(f"{file}:make"), run_in(gymnasium.make("Pendulum-v1", g=10.0))
    file.write_text("GRAVITY = 1")
    with pytest.warns(InputWarning, match="world.py:make has changed"):
        assert run_in(f"{file}:make")
    with pytest.raises(InputError, match="env was"):
        run_in(gymnasium.make("Pendulum-v1", g=1.0))


def test_a_run_that_saved_nothing_does_not_block_a_corrected_one(tmp_path):
    with pytest.raises(ZeroDivisionError), RunFolder(tmp_path, OPTIONS):
        (tmp_path / "metrics.csv").write_text("loss\nnan\n")
        (tmp_path / "checkpoints").mkdir()
        (tmp_path / "checkpoints" / ".partial-0.npz").touch()
        raise ZeroDivisionError
    assert not run(tmp_path, discount=0.5)
    assert config(tmp_path)["discount"] == 0.5
    assert not (tmp_path / "metrics.csv").exists()


@pytest.mark.parametrize("name", ["config.json", "metrics.csv", "results.json", "snapshots/mine"])
def test_someone_elses_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="would overwrite"):
        run(tmp_path)
    assert len(os.listdir(tmp_path)) == 1


def test_unrelated_files_are_no_obstacle(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    assert not run(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        run(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text() == "mine"


HOLD = """
import sys
from acme_ext.workflows.runtime.run_folder import RunFolder
from tests import logs
with RunFolder(sys.argv[1], {}):
    print("tensorflow" in sys.modules, flush=True)
    sys.stdin.read()
"""


def test_a_second_process_is_refused_until_the_first_is_killed(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        assert first.stdout.readline().strip() == b"False"
        with pytest.raises(InputError, match="Another run is using"):
            run(tmp_path)
        first.kill()
    assert not run(tmp_path)


def test_the_golden_run_resumes_and_a_newer_one_is_refused(tmp_path):
    path = shutil.copytree(GOLDEN, tmp_path / "run")
    assert run(path)
    (path / "config.json").write_text(json.dumps(config(path) | {"format_version": 2}))
    with pytest.raises(StorageError, match="Upgrade"):
        run(path)


def test_one_more_policy_reuses_the_fits_gets_the_same_answer_and_loses_no_results(tmp_path):
    log, call = logs.two_states(), {"estimator": "model", "discount": 0.8}
    first, second = {"left": "always:0"}, {"right": "always:1"}
    acme_ext.evaluate(log, first, **call, out=tmp_path)
    results = (tmp_path / "results.json").read_text()
    written = {fit: fit.stat().st_mtime_ns for fit in tmp_path.glob("checkpoints/(shared)/*/*.npz")}

    report = acme_ext.evaluate(log, second, **call, out=tmp_path)
    assert report.to_json() == acme_ext.evaluate(log, second, **call).to_json()
    assert written
    assert {fit: fit.stat().st_mtime_ns for fit in tmp_path.glob("checkpoints/(shared)/*/*.npz")} == written
    assert (tmp_path / "earlier/1/results.json").read_text() == results

    acme_ext.evaluate(log, second, **call, out=tmp_path)
    assert [path.name for path in tmp_path.glob("earlier/*")] == ["1"]
