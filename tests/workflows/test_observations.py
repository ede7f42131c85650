import json
import subprocess
import sys

import numpy as np
import pytest

import acme_ext
from tests.workflows.rooms import MOVES, Room

pytestmark = pytest.mark.slow

ROOM = Room(4, (16, 16))
DISCOUNT = 0.9
CALL = """
import json, sys
import numpy as np, tensorflow as tf
arrays = np.load(sys.argv[2])
inputs = [{"camera": {"front": arrays["front"]}, "wind": arrays["wind"]}, *(arrays[key] for key in arrays.files[2:])]
print(json.dumps(tf.saved_model.load(sys.argv[1])(*inputs).numpy().tolist()))
assert "acme_ext" not in sys.modules and "sonnet" not in sys.modules
"""


def call_with_tensorflow_alone(snapshot, observations, **action):
    file = snapshot.parent / "inputs.npz"
    np.savez(file, front=observations["camera"]["front"], wind=observations["wind"], **action)
    done = subprocess.run([sys.executable, "-c", CALL, snapshot, file], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return np.array(json.loads(done.stdout))


def test_evaluate_finds_the_true_value_from_a_file_and_its_snapshot_takes_the_logs_nest(tmp_path):
    ROOM.log(1500).save(tmp_path / "log.parquet")
    options = {"discount": DISCOUNT, "horizon": 3, "estimator": "fqe", "steps": 400, "progress": False}
    report = acme_ext.evaluate(tmp_path / "log.parquet", {"heading": ROOM.heading}, out=tmp_path / "run", **options)
    table = ROOM.table(ROOM.heading)
    truth, logger = (ROOM.value(each, DISCOUNT, 3) for each in (table, ROOM.logger(0.7)))
    assert report["heading"].value == pytest.approx(truth, abs=0.25 * (truth - logger))

    observations = ROOM.render(np.arange(len(table)), np.random.default_rng(2))
    snapshot = tmp_path / "run/snapshots/heading/value_func"
    values = call_with_tensorflow_alone(snapshot, observations, action=table.argmax(1))
    assert ROOM.start @ values[:, 0] == pytest.approx(truth, abs=0.25 * (truth - logger))


@pytest.mark.parametrize("algorithm", ["cql", "bc", "td3_bc"])
def test_train_closes_most_of_the_gap_between_the_logger_and_a_good_policy(algorithm, tmp_path):
    log = ROOM.log(1500, continuous=algorithm == "td3_bc")
    options = {"steps": 400, "batch_size": 64, "hidden_sizes": [32], "discount": DISCOUNT, "held_out": 0}
    policy = acme_ext.train(algorithm, data=log, out=tmp_path, progress=False, **options)
    learned = ROOM.table(lambda observations: policy.network(observations).numpy())
    value, logger, good = (ROOM.value(each, DISCOUNT) for each in (learned, ROOM.logger(0.7), ROOM.logger(0)))
    assert value > logger + 0.7 * (good - logger)

    if algorithm == "cql":
        actions = call_with_tensorflow_alone(tmp_path / "snapshots/policy", log.observations)
        np.testing.assert_array_equal(actions, policy.network(log.observations))
        described = json.loads((tmp_path / "snapshots/policy/snapshot.json").read_text())["functions"]["__call__"]
        assert described["action_labels"] == list(MOVES)
