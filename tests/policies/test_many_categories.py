"""Policies and training on columns with hundreds of categories, and on codes such as 01234."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
import tensorflow as tf
from sklearn import linear_model, pipeline, preprocessing

from acme_ext import evaluate, load_dataset, load_policy, train
from acme_ext.cli.main import main
from acme_ext.errors import InputError
from acme_ext.networks import StateActionFeatures

PAYS = np.random.default_rng(0).permutation(300) % 2
WEALTH = np.random.default_rng(1).normal(size=300)


def shops(rows=9000, count=300, seed=0):
    """Whether the offer pays depends on the shop, in no order."""
    rng = np.random.default_rng(seed)
    shop, offer = rng.permutation(rows) % count, rng.integers(2, size=rows)
    log = pd.DataFrame({"obs_shop": [f"{each:04d}" for each in shop], "obs_age": rng.normal(size=rows)})
    reward = rng.normal(WEALTH[shop] + offer * (2 * PAYS[shop] - 1), 0.1)
    return log.assign(action=offer, action_prob=0.5, reward=reward, terminated=True)


def best(table):
    return PAYS[table.obs_shop.astype(int)]


def choices(policy, log):
    data = load_dataset(log)
    return load_policy(policy).for_log(data.schema).distribution(data.observations, data.action_spec).argmax(1)


def linear_onnx(path, weights):
    """Returns a model whose Q-values are 0 and its input times the weights."""
    matrix = onnx.numpy_helper.from_array(np.outer(weights, [0, 1]).astype(np.float32), "w")
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])]
        for name, width in (("x", len(weights)), ("q_values", 2))
    ]
    graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", ["x", "w"], ["q_values"])], "q", *ends, [matrix])
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return load_policy(path, policy_output="q_values")


@pytest.mark.filterwarnings("ignore:onnx. matched_by_position")
def test_every_form_of_policy_sees_the_categories(tmp_path):
    log = shops(1800).assign(advice=best)
    log.to_csv(tmp_path / "log.csv", index=False)
    model = pipeline.make_pipeline(preprocessing.OneHotEncoder(), linear_model.LogisticRegression(C=100))
    policies = {
        "array": lambda x: (x[:, :300] @ PAYS).astype(int),
        "table": load_policy(best, policy_input="table"),
        "sklearn": model.fit(log[["obs_shop"]], log.advice),
        "onnx": linear_onnx(tmp_path / "q.onnx", [*(2 * PAYS - 1), 0]),
        "column": "column:advice",
    }
    report = evaluate(tmp_path / "log.csv", policies, estimator="wis", steps=4)
    for name in policies:
        assert report[name].value == pytest.approx(log.reward[log.action == log.advice].mean())


def test_arrays_of_many_categories_come_in_small_batches():
    def policy(observations):
        assert observations.shape[1] == 5000
        assert observations.nbytes < 2**25
        return observations.argmax(1) % 2

    log = pd.DataFrame({"obs": [f"AB{row % 5000}" for row in range(10_000)], "action": [0, 1] * 5000})
    assert choices(policy, log.assign(reward=0, terminated=True)).tolist() == log.action.tolist()


def test_segments_are_named_by_their_codes():
    report = evaluate(shops(600, count=3), {"p": "always:1"}, by="obs_shop", estimator="wis", steps=4)
    assert list(report["p"].segments) == ["0000", "0001", "0002"]


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("cql", {"steps": 1000}),
        ("fpi", {}),
        ("bc", {"steps": 1000, "network": {"type": "Dense", "kwargs": {"units": 32}}}),
    ],
)
def test_training_tells_the_categories_apart(tmp_path, algorithm, options):
    log = shops().assign(action=best) if algorithm == "bc" else shops()
    train(algorithm, data=log, held_out=0, out=tmp_path, **options)
    today = shops(600, seed=1)
    served = load_policy(tmp_path).recommend(today)
    assert (served == best(today)).mean() > 0.95
    assert served.equals(load_policy(tmp_path).recommend(today.astype({"obs_shop": int})))
    for first in ("0010", "0200"):  # Other logs number their categories otherwise, and the second is one-hot.
        kept = today.obs_shop >= first
        assert choices(tmp_path, today[kept]).tolist() == served[kept].tolist()
    with pytest.raises(InputError, match="met '0300' in column 'obs_shop'"):
        choices(tmp_path, shops(600).replace("0299", "0300"))
    today.to_csv(tmp_path / "today.csv", index=False)
    assert main(["recommend", f"--policy={tmp_path}", f"--data={tmp_path}/today.csv", f"--out={tmp_path}/to.csv"]) == 0
    assert pd.read_csv(tmp_path / "to.csv").recommended_action.tolist() == served.tolist()


@pytest.mark.parametrize("algorithm", ["iql", "fpi"])
def test_a_resumed_run_keeps_what_it_learned_of_each_category(tmp_path, algorithm):
    log = shops(1200)
    whole, resumed = (train(algorithm, data=log, steps=4, held_out=0, out=tmp_path) for _ in range(2))
    assert any(each.shape[:1] == [301] and each.numpy().any() for each in resumed.network.variables)
    for ours, theirs in zip(resumed.network.variables, whole.network.variables, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_value_network_does_not_take_a_category_for_a_quantity():
    data = load_dataset(shops(600).assign(obs_age=1.0))
    features = StateActionFeatures(data)
    with tf.GradientTape() as tape:
        values = features(data.observations, np.zeros(600, np.int32))
        first = values[0]
    assert np.ptp(values, axis=0).max() < 1e-6
    (table,) = (each for each in features.trainable_variables if each.shape[0] == 301)
    assert np.flatnonzero(tape.gradient(first, table).numpy().any(1)).tolist() == [1 + data.observations[0, 0]]


def test_stored_models_that_took_codes_as_numbers_still_get_numbers(tmp_path):
    log = shops(600, count=5)
    amounts = log.astype({"obs_shop": int})
    trained = train("cql", data=amounts, steps=100, held_out=0, out=tmp_path)
    expected = choices(trained, amounts).tolist()
    assert choices(tmp_path, log).tolist() == trained.recommend(log).tolist() == expected
    with pytest.raises(InputError, match="trained on every episode"):
        evaluate(log, tmp_path)

    described = tmp_path / "snapshots/policy/snapshot.json"
    described.write_text(json.dumps({"format_version": 1, "functions": json.loads(described.read_text())["functions"]}))
    assert choices(tmp_path, log).tolist() == expected
    exported = linear_onnx(tmp_path / "q.onnx", [1, -2])
    assert choices(exported, log).tolist() == (amounts.obs_shop > 2 * log.obs_age).tolist()
