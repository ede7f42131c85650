import concurrent.futures
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tensorflow_probability as tfp
import tree
from dm_env import specs

from acme_ext.errors import InputError, StorageError
from acme_ext.networks import CategoricalPolicy, GreedyPolicy, PolicyNetwork, QNetwork, Scaling, create_variables
from acme_ext.saving import Snapshotter, load_snapshot

GOLDEN = Path(__file__).parents[1] / "golden" / "snapshot_v1"
PAIR = tf.TensorSpec([2])
tfd = tfp.distributions


def built(network, *specs):
    network = network if isinstance(network, snt.Module) else snt.Sequential([network])
    create_variables(network, list(specs))
    return network


def round_trip(directory, network):
    Snapshotter({"net": network}, directory=directory).save(force=True)
    return load_snapshot(directory / "snapshots" / "net")


class Critic(snt.Module):
    def __init__(self):
        super().__init__()
        self.offset = tf.Variable(1e9, dtype=tf.float64)

    def __call__(self, observation, action):
        return tf.gather(observation - self.offset, action, batch_dims=1)

    def snapshot_functions(self):
        return {"q_values": lambda observation, action: observation - self.offset, "sample": self.sample}

    def sample(self, observation, action, seed):
        return tf.random.stateless_normal(tf.shape(action), seed)


def test_any_width_is_taken_and_float64_is_not_rounded(tmp_path):
    loaded = round_trip(tmp_path, built(Critic(), tf.TensorSpec([2], tf.float64), tf.TensorSpec([], tf.int32)))
    for floats, integers in itertools.product(["f4", "f8"], ["i4", "i8"]):
        assert loaded(np.full((3, 2), 1e9 + 64, floats), np.zeros(3, integers)).numpy().tolist() == [64] * 3
    observation, action = np.array([[1e9 + 0.25, 1e9 + 0.5]]), np.array([1])
    assert loaded(observation, action).numpy().tolist() == [0.5]
    assert loaded(observation.tolist(), [1]).numpy().tolist() == [0.5]
    assert loaded.q_values(observation, action).numpy().tolist() == [[0.25, 0.5]]
    assert loaded.sample(observation, action, seed=[3, 4]) == tf.random.stateless_normal([1], [3, 4])
    assert loaded.sample(observation, action, 3) == tf.random.stateless_normal([1], [3, 0])
    served = loaded.signatures["serving_default"](input_0=tf.constant(observation), input_1=tf.constant([0]))
    assert served["output_0"].numpy().tolist() == [0.25]
    assert list(loaded.metadata["functions"]) == ["__call__", "q_values", "sample"]
    assert loaded.metadata["functions"]["__call__"]["inputs"][1] == {
        "path": ["input_1"],
        "shape": [None],
        "dtype": "int32",
    }


def test_many_inputs_take_one_width_for_all(tmp_path):
    loaded = round_trip(tmp_path, built(lambda obs: tf.add_n(list(obs.values())), dict.fromkeys("abcdef", PAIR)))
    for dtype in ("f4", "f8"):
        assert loaded(dict.fromkeys("abcdef", np.ones((1, 2), dtype))).numpy().tolist() == [[6, 6]]


# Runs twice: on the live networks, and on their snapshots in a process that has only TensorFlow.
CALLS = """
import collections
import numpy as np

def inputs(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, 2)).astype(np.float32)
    fields = dict(observation=x, legal_actions=np.arange(3) != rng.integers(3, size=(rows, 1)), terminal=x[:, 0] > 9)
    nested = {"position": 1e9 + rng.normal(size=(rows, 2)), "more": {"count": rng.integers(5, size=rows)}}
    return x, nested, collections.namedtuple("OLT", fields)(**fields)

def calls(nets, rows):
    x, nested, olt = inputs(rows)
    _, state = nets["core"](x, nets["core"].initial_state(rows))
    outputs = {
        "feed_forward": nets["feed_forward"](x),
        "dict": nets["dict"](nested),
        "dict.q_values": nets["dict"].q_values(nested),
        "olt": nets["olt"](olt),
        "olt as a dict": nets["olt"].q_values(olt._asdict() if hasattr(nets["olt"], "signatures") else olt),
        "core": nets["core"](x, state)[0],
        "random": nets["random"](olt),
        "random.probabilities": nets["random"].probabilities(olt),
        "random.sample": nets["random"].sample(olt, seed=[3, 4]),
    }
    return {name: output.numpy().tolist() for name, output in outputs.items()}
"""
ALONE = """
import json, sys
import tensorflow as tf
nets = {name: tf.saved_model.load(f"{sys.argv[1]}/{name}") for name in sys.argv[2:]}
logits = np.log(np.tile([0.25, 0.75], (4000, 1)))
print(json.dumps({
    "calls": [calls(nets, rows) for rows in (1, 7)],
    "mode": nets["a/policy"](logits[:2]).numpy().tolist(),
    "samples": [nets["a/policy"].sample(logits, seed).numpy().tolist() for seed in (1, 1, 2)],
    "imported": [name for name in ("acme", "acme_ext", "sonnet", "tensorflow_probability") if name in sys.modules],
}))
"""


def test_copies_of_every_kind_of_policy_run_with_tensorflow_alone(tmp_path):
    script = {}
    exec(CALLS, script)
    _, nested, olt = script["inputs"](50)
    nested_spec, olt_spec = tree.map_structure(lambda x: specs.Array(x.shape[1:], x.dtype), (nested, olt))
    modules = {
        "feed_forward": built(PolicyNetwork(specs.BoundedArray([2], "f4", 0, [1, 5]), [4]), PAIR),
        "dict": built(GreedyPolicy(QNetwork(3, [4], scaling=Scaling.fit(nested))), nested_spec),
        "olt": built(GreedyPolicy(QNetwork(3, [4])), olt_spec),
        "core": built(snt.DeepRNN([snt.LSTM(3), snt.Linear(1)]), PAIR),
        "random": built(CategoricalPolicy(QNetwork(3, [4], dueling=False)), olt_spec),
        "a/policy": built(lambda logits: tfd.Categorical(logits), PAIR),
    }
    with Snapshotter(modules, directory=tmp_path / "lr[0.1]") as snapshotter:
        assert not snapshotter.save()
    assert load_snapshot(tmp_path / "lr[0.1]/snapshots/a/policy")(np.array([[0.0, 1.0]])) == 1
    shutil.unpack_archive(shutil.make_archive(str(tmp_path / "z"), "zip", snapshotter.directory), tmp_path / "copy")
    shutil.rmtree(snapshotter.directory)
    command = [sys.executable, "-c", CALLS + ALONE, tmp_path / "copy", *modules]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["imported"] == []
    for rows, outputs in zip((1, 7), result["calls"], strict=True):
        for name, expected in script["calls"](modules, rows).items():
            assert len(outputs[name]) == rows
            np.testing.assert_allclose(outputs[name], expected, atol=1e-6, err_msg=name)
    assert result["mode"] == [1, 1]
    first, same_seed, other_seed = result["samples"]
    assert first == same_seed != other_seed
    assert np.mean(first) == pytest.approx(0.75, abs=0.03)


def test_continuous_distributions_give_their_centre(tmp_path):
    def heads(x):
        normal = tfd.Normal(x, 1.0)
        return normal, tfd.Independent(tfd.TransformedDistribution(normal, tfp.bijectors.Tanh()), 1)

    mean, squashed = round_trip(tmp_path, built(heads, PAIR))(np.array([[0.5, -2.0]]))
    np.testing.assert_allclose([mean[0], squashed[0]], [[0.5, -2], np.tanh([0.5, -2])], rtol=1e-5)


def test_a_global_seed_does_not_make_every_load_repeat_itself(tmp_path):
    tf.random.set_seed(1)
    try:
        first = round_trip(tmp_path, built(lambda x: tf.random.normal(tf.shape(x)), PAIR))
        second = load_snapshot(tmp_path / "snapshots/net")
        assert np.all(first(tf.ones((4, 2))) != second(tf.ones((4, 2))))
    finally:
        tf.random.set_seed(None)


def test_python_control_flow_convolutions_and_embeddings(tmp_path):
    class Network(snt.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.embed = snt.Conv2D(2, 2), snt.Embed(3, 2)
            self.norm = snt.BatchNorm(True, True)
            self.norm(tf.reshape(tf.range(16.0), (2, 2, 2, 2)), is_training=True)

        def __call__(self, image):
            x = self.norm(self.conv(tf.cast(image, tf.float32)), is_training=False) + self.embed(tf.constant(1))
            if tf.reduce_max(image) > 0:
                x = x + self.conv.b + 1
            return x

    network = built(Network(), tf.TensorSpec([2, 2, 1], tf.uint8))
    loaded = round_trip(tmp_path, network)
    for image in (tf.zeros((2, 2, 2, 1), tf.uint8), tf.ones((2, 2, 2, 1), tf.uint8)):
        np.testing.assert_allclose(loaded(image), network(image), atol=1e-5)


def test_a_reader_gets_a_whole_snapshot_while_two_threads_write(tmp_path):
    def rewrite(name, generations):
        network = built(snt.Linear(1), PAIR)
        snapshotter = Snapshotter({name: network}, directory=tmp_path)
        for generation in generations:
            for variable in network.variables:
                variable.assign(tf.fill(variable.shape, float(generation)))
            snapshotter.save(force=True)

    def read(name):
        return tf.saved_model.load(str(tmp_path / "snapshots" / name))(np.array([[10.0, 100.0]])).numpy().item()

    def unchanging_files():
        return {
            path: path.read_bytes() for path in tmp_path.glob("snapshots/a/**/*.*") if path.name != "saved_model.pb"
        }

    rewrite("a", [0])
    before, seen = unchanging_files(), []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(rewrite, name, range(1, 6)) for name in "ab"]
        while not writers[0].done():
            seen.append(read("a"))
    assert [writer.result() for writer in writers] == [None, None]
    assert seen and set(seen) <= {0, 111, 222, 333, 444, 555}
    assert read("a") == read("b") == 555
    assert unchanging_files() == before  # Which is why no timing can give a reader a mixture.


def test_a_full_disk_keeps_the_last_snapshot(tmp_path, monkeypatch):
    def full(_, path, *__):
        Path(path, "saved_model.pb").write_bytes(b"half")
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    round_trip(tmp_path, built(tf.negative, PAIR))
    monkeypatch.setattr(tf.saved_model, "save", full)
    with pytest.raises(StorageError, match="disk is full"):
        round_trip(tmp_path, built(tf.square, PAIR))
    assert load_snapshot(tmp_path / "snapshots/net")(np.ones((1, 2))).numpy().tolist() == [[-1, -1]]


@pytest.mark.parametrize("name", ["", "..", "../x", "a/../../x", "/x", "a\\..\\x", "a//b"])
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(InputError, match="cannot be a snapshot name"):
        Snapshotter({name: built(tf.negative, PAIR)}, directory=tmp_path)


def test_unfit_modules_are_explained(tmp_path):
    with pytest.raises(InputError, match="create_variables"):
        Snapshotter({"net": snt.Linear(1)}, directory=tmp_path)
    calls = tf.Variable(0.0)
    with pytest.raises(InputError, match="not change them"):
        round_trip(tmp_path, built(lambda x: x + calls.assign_add(1.0), PAIR))


def test_loading_errors_are_explained(tmp_path):
    path = shutil.copytree(GOLDEN, tmp_path / "snapshots" / "policy")
    with pytest.raises(InputError, match=r"Choose one of: .*snapshots/policy"):
        load_snapshot(tmp_path)
    (path / "saved_model.pb").write_bytes(b"damaged")
    with pytest.raises(StorageError, match="Cannot load the snapshot"):
        load_snapshot(path)
    (path / "snapshot.json").write_text('{"format_version": 3}')
    with pytest.raises(StorageError, match="Upgrade"):
        load_snapshot(path)


def test_the_golden_snapshot_loads():
    loaded = load_snapshot(GOLDEN)
    assert loaded(np.array([[1.0, -2.0]])).numpy().tolist() == [[-3.0]]  # The weights are (2, 3) and the bias is 1.
    assert loaded.metadata["functions"]["__call__"]["inputs"][0]["shape"] == [None, 2]
