"""`--network`, from the file to the snapshot."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

import acme_ext
from acme_ext.errors import InputError
from acme_ext.workflows.evaluate.page.command import reproduce
from tests import logs
from tests.networks.builders.specs import NOISY, sequence

SEEK = [[0, 1], [1, 0]]


@pytest.mark.slow
def test_evaluate_with_dropout_and_batch_norm_finds_the_known_value(tmp_path):
    (tmp_path / "net.yaml").write_text(yaml.safe_dump(NOISY))
    call = {"data": logs.two_states(), "policies": {"seek": logs.by_state(SEEK)}, "discount": 0.9, "steps": 200}
    answer = acme_ext.evaluate(**call, network=tmp_path / "net.yaml", out=tmp_path / "run")["seek"]
    truth = logs.two_state_value(SEEK, 0.9)
    assert not answer.warnings
    assert answer.estimates["fqe"].value == pytest.approx(truth, rel=0.02)
    assert json.loads((tmp_path / "run" / "config.json").read_text())["network"] == NOISY
    (tmp_path / "net.yaml").write_text(yaml.safe_dump(sequence(NOISY, "Tanh")))
    with pytest.raises(InputError, match="network was"):
        acme_ext.evaluate(**call, network=tmp_path / "net.yaml", out=tmp_path / "run")


@pytest.mark.slow
def test_train_resumes_and_its_snapshot_needs_only_tensorflow(tmp_path):
    (tmp_path / "net.json").write_text(json.dumps(NOISY))
    call = {"data": logs.two_states(40), "steps": 300, "discount": 0, "held_out": 0, "out": tmp_path / "run"}
    first, resumed = (
        acme_ext.train("cql", **call, learning_rate=0.01, network=network).network.variables
        for network in (tmp_path / "net.json", NOISY)
    )
    assert all(map(np.array_equal, first, resumed))
    with pytest.raises(InputError, match="network was"):
        acme_ext.train("cql", **call, learning_rate=0.01, network=sequence(NOISY, "Tanh"))
    code = "import sys, tensorflow as tf; print(*tf.saved_model.load(sys.argv[1])([[0.0], [1.0]]).numpy())"
    actions = subprocess.check_output([sys.executable, "-c", code, tmp_path / "run/snapshots/policy"], text=True)
    assert list(map(int, actions.split())) == logs.REWARD.argmax(1).tolist()


def test_the_reports_command_names_the_file_or_holds_the_dict():
    assert "--network=net.yaml" in reproduce("log.csv", "uniform", ["uniform"], {"network": "net.yaml"})
    assert f"network={NOISY!r}" in reproduce("log.csv", "uniform", ["uniform"], {"network": NOISY})
