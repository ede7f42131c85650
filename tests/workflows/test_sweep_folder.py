"""Names, digests and the sweep's folder. No Ray starts here."""

import csv
import dataclasses
import json
import pathlib
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext._utils import files
from acme_ext.errors import InputError, StorageError
from acme_ext.workflows.runtime import cluster
from acme_ext.workflows.sweep import folder, inputs, task
from acme_ext.workflows.sweep.grid import Plan, Trial
from acme_ext.workflows.sweep.workflow import sweep

GOLDEN = pathlib.Path(__file__).parents[1] / "golden" / "sweep_v1"
OUT = pathlib.Path("sweep")


class NeedsRayError(Exception):
    pass


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """That of a finished sweep in the working directory, which raises if it has a trial to run."""

    def connect(*_):
        raise NeedsRayError

    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cluster, "connect", connect)
    return folder.read_plan(OUT)


def with_options(plan, **options):
    return dataclasses.replace(plan, options={**plan.options, **options})


def test_names_are_readable_whatever_the_grids_order():
    assert Trial({"seed": 0, "learning_rate": 1e-5}, {}).name == "learning_rate=1e-05,seed=0"
    assert re.fullmatch(r"data=.._logs_a.csv~\w{10}", Trial({"data": "../Logs/a.csv"}, {}).name)


@given(st.lists(st.text() | st.text("aA./_,=", max_size=3) | st.text("ab", min_size=300), min_size=2, unique=True))
def test_names_are_safe_and_distinct_even_ignoring_case(values):
    names = [trial.name for trial in Plan("evaluate", {}, {"data": values, "network": values[:2]}).trials()]
    assert len({name.casefold() for name in names}) == len(names)
    assert all(re.fullmatch(r"data=[a-z0-9_.+,=~-]{0,120}", name) and not name.endswith(".") for name in names)


def test_a_folder_of_the_first_release_opens_and_none_of_its_trials_runs_again(plan):
    def columns():
        rows = list(csv.DictReader((OUT / "summary.csv").read_text().splitlines()))
        return {name: [row[name] for row in rows] for name in rows[0]}

    before = columns()
    sweep(plan, out=OUT)
    after = columns()
    for name, cells in before.items():
        is_computed = name in ("mean", "mean_low", "mean_high", "doubt")
        assert (
            [*map(float, after[name])] == pytest.approx([*map(float, cells)]) if is_computed else after[name] == cells
        )


def test_a_smaller_grid_reuses_trials_and_a_larger_one_adds_some(plan):
    assert len(sweep(dataclasses.replace(plan, grid={"seed": [1]}), out=OUT).outcomes) == 1
    with pytest.raises(NeedsRayError):
        sweep(dataclasses.replace(plan, grid={"seed": [0, 1, 2]}), out=OUT)


@pytest.mark.parametrize("path", ["log.csv", "sweep/trials/seed=1/trial.json", "sweep/trials/seed=1/results.json"])
def test_a_trial_runs_again_if_its_log_has_changed_or_its_record_is_lost(plan, path):
    if "results" in path:
        pathlib.Path(path).unlink()
    else:
        pathlib.Path(path).write_text("[]")
    with pytest.raises(NeedsRayError):
        sweep(plan, out=OUT)
    stale = list(csv.DictReader((OUT / "summary.csv").read_text().splitlines()))[1]
    assert (stale["status"], stale["value"]) == ("unfinished", "")


def test_the_steps_of_training_may_grow_from_their_default_but_not_shrink(plan):
    training = Plan("train", {"algorithm": "dqn", "env": "bsuite:catch/0"}, plan.grid)
    files.write_json(OUT / "sweep.json", {"format_version": 1, **dataclasses.asdict(training)})
    with pytest.raises(InputError, match="steps was not given and is now 20000"):
        sweep(with_options(training, steps=20_000), out=OUT)
    with pytest.raises(NeedsRayError):
        sweep(with_options(training, steps=60_000), out=OUT)


def test_other_options_are_refused_by_name_once_a_trial_has_finished(plan):
    with pytest.raises(InputError, match="discount was 0.5 and is now 0.9; horizon was not given and is now 3"):
        sweep(with_options(plan, discount=0.9, horizon=3), out=OUT)
    assert (folder.read_plan(OUT), (OUT / "summary.csv").exists()) == (plan, True)
    shutil.rmtree(OUT / "trials")
    with pytest.raises(NeedsRayError):
        sweep(with_options(plan, discount=0.9), out=OUT)


def test_a_folder_in_use_foreign_or_newer_is_refused(plan):
    with folder.claim(OUT, plan), pytest.raises(InputError, match="Another run is using"):
        sweep(plan, out=OUT)
    (OUT / "sweep.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(StorageError, match="Upgrade acme-ext"):
        sweep(plan, out=OUT)
    (OUT / "sweep.json").unlink()
    with pytest.raises(InputError, match="would overwrite its trials"):
        sweep(plan, out=OUT)


def test_digests_follow_the_contents_of_every_input(tmp_path, monkeypatch):
    def digests():
        options = {"data": "logs/*.csv", "network": "n.json", "policy": ["a=p.py:f", "runs/lr=1", "uniform"]}
        return {name: inputs.digest(name) for name in inputs.named_by(options)}

    monkeypatch.chdir(tmp_path)
    for name in ["logs/1.csv", "logs/2.csv", "n.json", "p.py", "runs/lr=1/snapshots/policy/saved_model.pb"]:
        for text in ("old", "new"):
            before = digests()
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            assert digests() != before
    before = digests()
    shutil.copytree(GOLDEN / "sweep", "runs/lr=1/inner")
    assert digests() == before


@pytest.mark.parametrize(
    ("beacon", "digests", "version", "message"),
    [
        ("elsewhere/.running", {}, None, "does not share .*elsewhere"),
        ("log.csv", {"absent.csv": "0"}, None, "cannot read absent.csv"),
        ("log.csv", {"log.csv": "0"}, None, "finds other contents in log.csv"),
        ("log.csv", {}, "0.0.1", "Install 0.0.1 on every node"),
    ],
)
def test_a_node_that_sees_other_files_writes_nothing(plan, monkeypatch, beacon, digests, version, message):
    monkeypatch.setattr(task, "_SECONDS_TO_APPEAR", 0)
    origin = task.Origin.here(pathlib.Path(beacon))
    origin = dataclasses.replace(origin, version=version or origin.version)
    with pytest.raises(InputError, match=message):
        task.run_trial("evaluate", plan.options, digests, pathlib.Path("elsewhere/run"), origin)
    assert not pathlib.Path("elsewhere").exists()
