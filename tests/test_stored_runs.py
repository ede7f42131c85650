"""Whole run folders, as a release wrote them, must open and carry on in every later one.

`python -m tests.test_stored_runs` writes the archives that are missing. One that a release wrote is never replaced.
"""

import contextlib
import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import acme_ext
from acme_ext.cli.main import main
from acme_ext.saving import load_snapshot
from tests import logs

GOLDEN = Path(__file__).parent / "golden" / "runs_v1"
DISCRETE, CONTINUOUS = "--env=gymnasium:CartPole-v1 --time_limit=4", "--env=gymnasium:Pendulum-v1 --time_limit=4"
REPLAY = "--min_observations=8 --replay_capacity=100 --n_step=2"
TRAININGS = {
    "dqn": f"--algorithm=dqn {DISCRETE} {REPLAY} --priority_exponent=0.6",
    "ddpg": f"--algorithm=ddpg {CONTINUOUS} {REPLAY} --noise=parameter",
    "pg": f"--algorithm=pg {CONTINUOUS}",
    "actor_critic": f"--algorithm=actor_critic {DISCRETE} {REPLAY}",
    "cql": "--algorithm=cql --data=discrete.parquet --held_out=0",
    "td3_bc": "--algorithm=td3_bc --data=continuous.parquet --held_out=0",
    "bc": "--algorithm=bc --data=discrete.parquet --held_out=0",
    "distributed": f"--algorithm=dqn {DISCRETE} {REPLAY} --actors=1",
}
EVALUATE = "evaluate --data=corridor.csv --policy=uniform --discount=0.9 --steps=50 --out=run"
EVALUATIONS = {"evaluate": EVALUATE, "evaluate_described": f"{EVALUATE} --network=tiny.json"}
ON_BOTH_SETS = {"dqn", "cql"}


def train(name, steps):
    assert main(f"train {TRAININGS[name]} --hidden_sizes=3 --steps={steps} --out=run".split()) == 0


def probe(name):
    """Returns what the run's snapshot makes of some observations, with TensorFlow alone."""
    snapshot = tf.saved_model.load("run/snapshots/policy")
    observations = np.linspace(-1, 1, 12).reshape(-1, 3 if name in ("ddpg", "pg", "td3_bc") else 4)
    function = next((getattr(snapshot, key) for key in ("q_values", "probabilities") if hasattr(snapshot, key)), None)
    return (function or snapshot)(observations).numpy()


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: shutil.unpack_archive(GOLDEN / f"{name}.zip")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ON_BOTH_SETS)) for name in TRAININGS]
)
def test_a_trained_policy_loads_and_trains_on(name, unpack, capsys):
    unpack(name)
    stored, curve = read("expected.json"), Path("run/metrics.csv").read_text()
    np.testing.assert_allclose(probe(name), stored, rtol=1e-4, atol=1e-6)
    policy, observations = acme_ext.load_policy("run"), np.linspace(-1, 1, 12).reshape(len(stored), -1)
    acts = np.argmax(stored, axis=1) if name in ("dqn", "cql", "distributed") else stored
    assert policy.name == "run"
    np.testing.assert_allclose(policy(observations), acts, rtol=1e-4, atol=1e-6)

    train(name, 21)
    assert "Resuming from step 20." in capsys.readouterr().err
    assert Path("run/metrics.csv").read_text().startswith(curve)
    np.testing.assert_allclose(probe(name), stored, atol=0.02)  # One more step, from the stored weights.


@pytest.mark.slow
@pytest.mark.parametrize("name", EVALUATIONS)
def test_an_evaluation_opens_with_its_results_and_snapshots_and_runs_again(name, unpack):
    """Its fits are a cache, which need not survive."""
    unpack(name)
    stored, truth = read("run/results.json"), sum(0.9**step for step in range(5))
    (old,), q = stored["policies"], load_snapshot("run/snapshots/uniform/value_func")
    assert [old["value"], float(q(np.zeros((1, 1), np.float32), [0])[0, 0])] == pytest.approx([truth] * 2, rel=0.05)
    assert main(EVALUATIONS[name].split()) == 0
    again = read("run/results.json")
    (new,) = again["policies"]
    assert stored.keys() <= again.keys() and old.keys() <= new.keys()
    assert new["value"] == pytest.approx(truth, rel=0.02)
    assert Path("run/snapshots/uniform/instrumental_feature/saved_model.pb").is_file()


def write(name):
    if name in EVALUATIONS:
        logs.write_csv(logs.corridor(12), Path("corridor.csv"))
        Path("tiny.json").write_text('{"type": "Dense", "kwargs": {"units": 4, "activation": "relu"}}')
        assert main(EVALUATIONS[name].split()) == 0
    else:
        for kind, env in {"discrete": "CartPole-v1", "continuous": "Pendulum-v1"}.items():
            if f"{kind}.parquet" in TRAININGS[name]:
                acme_ext.rollout(f"gymnasium:{env}", "uniform", episodes=3, time_limit=4, save=f"{kind}.parquet")
        train(name, 20)
        Path("expected.json").write_text(json.dumps(probe(name).tolist()))
    with zipfile.ZipFile(GOLDEN / f"{name}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path().rglob("*")):
            if path.suffix not in (".png", ".html"):  # Nothing reads them back.
                archive.write(path)


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for each in [*TRAININGS, *EVALUATIONS]:
        if not (GOLDEN / f"{each}.zip").exists():
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                write(each)
