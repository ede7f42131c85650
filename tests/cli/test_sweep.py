import shlex
import subprocess
import sys

import pytest

from acme_ext.cli.main import main
from acme_ext.cli.sweep import parse_plan
from acme_ext.workflows.sweep.grid import Plan

EVALUATE = "-- evaluate --data=log.csv --policy=uniform"
TRAIN = "-- train --algorithm=dqn --env=gymnasium:CartPole-v1"


def test_values_get_the_types_of_the_commands_own_flags():
    grid = ["algorithm=dqn,pg", "hidden_sizes=[64,64],8", "learning_rate=1e-3", "dueling=true,0", "seed=3"]
    assert parse_plan(grid, ["train", "--env", "a.py:make", "--steps=5"]) == Plan(
        "train",
        {"env": "a.py:make", "steps": 5, "progress": True},
        {
            "algorithm": ["dqn", "pg"],
            "hidden_sizes": [(64, 64), (8,)],
            "learning_rate": [0.001],
            "dueling": [True, False],
            "seed": [3],
        },
    )


def test_required_flags_may_be_in_the_grid_alone_and_values_may_hold_any_sign():
    grid = ["data=[ab].csv,[x,y.csv],-z", "policy=old=logged,p.py:f", "columns=[observation=x,v],observation=x"]
    assert parse_plan(grid, ["evaluate"]).grid == {
        "data": ["[ab].csv", "x,y.csv", "-z"],
        "policy": [["old=logged"], ["p.py:f"]],
        "columns": [{"observation": ["x", "v"]}, {"observation": ["x"]}],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (EVALUATE, "required: --grid"),
        ("--grid=seed=0", "-- evaluate FLAGS"),
        ("--grid=seed=0 -- rollout", "-- evaluate FLAGS"),
        ("--grid=seed=0 -- evaluate --data=log.csv", "required: --policy"),
        (f"--grid=seed {EVALUATE}", "lacks a name or a value"),
        (f"--grid=seed=0,,1 {EVALUATE}", "lacks a name or a value"),
        (f"--grid=seed=,1 {EVALUATE}", "lacks a name or a value"),
        (f"--grid=seed=0,x {EVALUATE}", "--seed: expected a whole number, not 'x'"),
        (f"--grid=estimator=fqe,best {EVALUATE}", "estimator is 'best'"),
        (f"--grid=gamma=0.9 {EVALUATE}", "did you mean --discount"),
        (f"--grid=discount=0.9,.90 {EVALUATE}", "discount=0.9 twice"),
        (f"--grid=seed=0 --grid=seed=1 {EVALUATE}", "has seed twice"),
        (f"--grid=seed=0,1 {EVALUATE} --seed 2", "seed is both in the grid and"),
        (f"--grid=policy=logged {EVALUATE}", "policy is both in the grid and"),
        (f"--grid=seed=0 {EVALUATE} --out=x", "takes no --out"),
        (f"--grid=out=a,b {EVALUATE}", "takes no --out"),
        (f"--grid=seed=0 {EVALUATE} --json", "takes no --json"),
        (f"--grid=seed=0 {TRAIN} --actors=2", "--actors"),
        (f"--grid=seed=0 {TRAIN} --ray_address=127.0.0.1:1", "--ray_address"),
        (f"--grid=seed=0 {TRAIN} --replay=127.0.0.1:1", "one replay server"),
        (f"--grid=seed=0 --workers=0 {EVALUATE}", "workers is 0"),
        (f"--grid=seed=0 --workers=1 --ray_address=127.0.0.1:1 {EVALUATE}", "either --workers or --ray_address"),
    ],
)
def test_a_bad_line_is_refused_before_anything_is_written(line, message, tmp_path, capsys):
    assert main(["sweep", f"--out={tmp_path / 'out'}", *shlex.split(line)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_without_ray_help_works_and_a_sweep_names_the_extra(tmp_path):
    def run(*flags):
        script = "import sys; sys.modules['ray'] = None; from acme_ext.cli.main import main; sys.exit(main())"
        return subprocess.run([sys.executable, "-c", script, "sweep", *flags], capture_output=True, text=True)

    assert "--ray_address" in run("--help").stdout
    done = run("--grid=seed=0", f"--out={tmp_path}", *EVALUATE.split())
    assert (done.returncode, 'pip install "acme-ext[ray]"' in done.stderr) == (2, True)
