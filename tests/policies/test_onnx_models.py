import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from dm_env import specs
from scipy import special

from acme_ext import evaluate, load_policy
from acme_ext.errors import InputError
from acme_ext.policies.loading import name_policies

ACTIONS = specs.DiscreteArray(3)
OBS = np.random.default_rng(0).normal(size=(7, 3))
GREEDY = np.eye(3)[OBS.argmax(axis=1)]
SOFTMAX = special.softmax(OBS, axis=1)
ARGMAX = "ArgMax <axis = 1, keepdims = 0> (x)"


@pytest.fixture
def export(tmp_path):
    """Writes a graph, given in ONNX's text syntax, and returns the file."""

    def write(graph, name="model.onnx"):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> policy {graph}')
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return write


def identity(tensor):
    return f"({tensor} x) => ({tensor} y) {{ y = Identity(x) }}"


@pytest.mark.parametrize("batch", ["B", 1, 3, 16])
def test_any_batch_size_serves_any_number_of_rows(export, batch):
    policy = load_policy(export(f"(float[{batch}, 3] x) => (float[{batch}, 3] y) {{ y = Softmax(x) }}"))
    np.testing.assert_allclose(policy.distribution(OBS, ACTIONS), SOFTMAX, atol=1e-6)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("(float[3] y) { p = Softmax(x) y = Squeeze(p) }", SOFTMAX),
        (f"(int64 y) {{ a = {ARGMAX} y = Squeeze(a) }}", GREEDY),
    ],
)
def test_a_model_of_one_row_may_squeeze_its_output(export, graph, expected):
    policy = load_policy(export(f"(float[1, 3] x) => {graph}"))
    np.testing.assert_allclose(policy.distribution(OBS, ACTIONS), expected, atol=1e-6)


def test_continuous_actions(export):
    policy = load_policy(export("(double[B, 3] x) => (double[B, 3] y) { y = Neg(x) }"))
    samples = policy.distribution(OBS.astype(np.float32), specs.BoundedArray((3,), np.float32, -9, 9))
    np.testing.assert_allclose(samples, -OBS[:, None], rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "tensor", "shape"),
    [
        ((6,), "uint8[B, 2, 3]", (2, 3)),
        ((2, 3), "float[B, 6]", (6,)),
        ((2, 3), "float16[B, 1, 2, 3]", (1, 2, 3)),
        ((1,), "int64[B]", ()),
        ((), "float[B, 1]", (1,)),
        ((2, 3), "float[B, H, 3]", (2, 3)),
    ],
)
def test_observations_are_cast_and_reshaped(export, given, tensor, shape):
    observations = np.arange(2.0 * np.prod(given)).reshape(2, *given)
    np.testing.assert_array_equal(load_policy(export(identity(tensor)))(observations), observations.reshape(2, *shape))


@pytest.mark.parametrize(
    ("observations", "tensor", "message"),
    [
        (OBS, "float[B, 4]", r"'x' has shape \['B', 4\]"),
        (np.zeros((2, 4, 4, 3)), "float[B, 3, 4, 4]", "has shape"),
        (np.array([1, 0.5]), "int64[B]", "row 1 .* int64, which cannot hold"),
        (np.array([1, 256]), "uint8[B]", "row 1 .* uint8, which cannot hold"),
        ({"a": OBS, "b": OBS}, "float[B, 3]", r"inputs are \['x'\], but .* keys \['a', 'b'\]"),
    ],
)
def test_observations_that_would_be_garbled_are_refused(export, observations, tensor, message):
    with pytest.raises(InputError, match=message):
        load_policy(export(identity(tensor))).distribution(observations, ACTIONS)


def test_inputs_take_the_keys_of_their_names(export):
    policy = load_policy(export("(float[1, 3] goal, float[1, 3] at) => (float[1, 3] y) { y = Sub(goal, at) }"))
    np.testing.assert_allclose(policy({"at": OBS, "extra": OBS, "goal": 3 * OBS}), 2 * OBS, rtol=1e-5)
    with pytest.raises(InputError, match="are one array"):
        policy.distribution(OBS, ACTIONS)


@pytest.mark.parametrize(
    ("outputs", "policy_output", "expected"),
    [
        ("float[B, 3] value, int64[B] actions", None, GREEDY),
        ("int64[B] actions, float[B, 3] probabilities", None, SOFTMAX),
        ("int64[B] actions, float[B, 3] probabilities", "actions", GREEDY),
        ("float[B, 3] value, float[B, 3] probabilities", "q_values", SOFTMAX),
        ("int64[B] actions, float[B, 3] logits", "logits", SOFTMAX),
        ("float[B, 3] logits", "q_values", GREEDY),
    ],
)
def test_the_output_is_chosen_by_name(export, outputs, policy_output, expected):
    nodes = f"value = Neg(x) logits = Identity(x) probabilities = Softmax(x) actions = {ARGMAX}"
    policy = load_policy(export(f"(float[B, 3] x) => ({outputs}) {{ {nodes} }}"), policy_output=policy_output)
    np.testing.assert_allclose(policy.distribution(OBS, ACTIONS), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[B] x) => (float[B] a, float[B] b) { a = Neg(x) b = Abs(x) }", r"outputs \['a', 'b'\].*model.onnx:a"),
        (identity("seq(float[B])"), "tensors of numbers"),
        ("(float[B] x) => (float[B] y) { y = Unheard(x) }", "Cannot load .*Unheard"),
    ],
)
def test_unusable_models(export, graph, message):
    with pytest.raises(InputError, match=message):
        load_policy(export(graph))


@pytest.mark.parametrize("length", [0, 20])
def test_a_damaged_file(export, length):
    file = export(identity("float[B]"))
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(InputError, match="Cannot load .*model.onnx.*Export it again"):
        load_policy(file)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no file .*absent.onnx"):
        load_policy(tmp_path / "absent.onnx")


def test_without_the_extra(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r'pip install "acme-ext\[onnx\]"'):
        load_policy(export(identity("float[B]")))


def test_telemetry_is_off(export):
    load_policy(export(identity("float[B]")))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_file_gives_the_name(export):
    file = export(identity("float[B]"), "lr=0.1.onnx")
    assert list(name_policies([str(file), f"best={file}"])) == ["lr=0.1", "best"]


def test_tensorflow_is_not_imported(export):
    code = (
        "import sys, numpy; from acme_ext.policies import load_policy;"
        "print(load_policy(sys.argv[1])(numpy.ones(1)), 'tensorflow' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, export(identity("float[B]"))], text=True)
    assert printed == "[1.] False\n"


def test_an_output_can_be_chosen_and_an_actor_critic_needs_no_names(export):
    nodes = f"a = {ARGMAX} b = ReduceMax <axes = [1]> (x) c = ReduceMin <axes = [1], keepdims = 0> (x)"
    file = export(f"(float[B, 3] x) => (int64[B] a, float[B, 1] b, float[B] c) {{ {nodes} }}")
    np.testing.assert_array_equal(load_policy(file).distribution(OBS, ACTIONS), GREEDY)
    np.testing.assert_allclose(load_policy(f"{file}:c")(OBS), OBS.min(axis=1), rtol=1e-6)


def test_an_export_that_skips_unscaling_is_refused(export):
    file, states = export("(float[B, 1] x) => (float[B, 1] y) { y = Tanh(x) }"), np.linspace(-3, 3, 50)
    log = {"obs": states, "action": 2 * np.sin(9 * states), "reward": states, "terminated": [1] * 50}
    with pytest.raises(InputError, match="other units.*--policy_output=actions"):
        evaluate(log, file)
