"""Hyperparameters, what each algorithm learns from a log, and an algorithm of a user's own."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from acme import specs

import acme_ext
from acme_ext.agents import Algorithm, algorithms, register
from acme_ext.cli.main import main
from acme_ext.errors import InputError
from acme_ext.networks import get_input_signature
from tests import logs
from tests.agents.worlds import Dial
from tests.workflows.rooms import Room

SMALL = {"hidden_sizes": [16], "batch_size": 64, "learning_rate": 0.01, "held_out": 0}
OWN = """
import dataclasses

from acme_ext.agents import BuiltAgent, NetworkAlgorithm
from acme_ext.learners import BCLearner
from acme_ext.networks import CategoricalPolicy, QNetwork


@dataclasses.dataclass(frozen=True, kw_only=True)
class Parrot(NetworkAlgorithm):
    name, actions = "parrot", "discrete"

    noise: float = 1.0

    def build(self, task, dataset, **options):
        network = QNetwork(task.num_actions, self.hidden, scaling=task.scaling, seed=self.seed)
        learner = BCLearner(network, dataset, learning_rate=self.noise * self.learning_rate, **options)
        return BuiltAgent(learner, CategoricalPolicy(network))
"""


def test_a_users_algorithm_trains_resumes_and_is_snapshotted_by_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    log = logs.two_states(episodes=10)
    logs.write_csv(dataclasses.replace(log, actions=log.observations[:, 0].astype(int)), "log.csv")
    call = ["train", "--algorithm=own.py:Parrot", "--data=log.csv", "--hidden_sizes=4", "--held_out=0", "--noise=50"]
    for out, steps in [("whole", 40), ("parts", 20), ("parts", 40)]:
        assert main([*call, f"--out={out}", f"--steps={steps}"]) == 0
    assert "Resuming from step 20." in capsys.readouterr().err
    whole, parts = (tf.saved_model.load(f"{out}/snapshots/policy") for out in ("whole", "parts"))
    np.testing.assert_array_equal(whole.probabilities([[0.0], [1.0]]), parts.probabilities([[0.0], [1.0]]))
    assert parts([[0.0], [1.0]]).numpy().tolist() == [0, 1]
    config = json.loads((tmp_path / "parts/config.json").read_text())
    assert (config["algorithm"], config["noise"]) == ("parrot", 50)
    assert main([*call[:-1], "--noise=fast", "--out=other"]) == 2
    (tmp_path / "own.py").write_text(OWN.replace("self.noise *", "self.noise /"))
    assert main([*call, "--out=parts", "--steps=40"]) == 0
    assert "The code of parrot has changed" in capsys.readouterr().err


def test_a_registered_algorithm_goes_by_its_name(monkeypatch):
    monkeypatch.setattr(algorithms, "_registry", dict(algorithms._registry))
    exec(OWN, names := {"__name__": __name__})
    register(names["Parrot"])
    assert acme_ext.train("parrot", logs.corridor(), steps=1, noise=2.0, held_out=0).name == "parrot"
    with pytest.raises(InputError, match="noise has no effect on bc"):
        acme_ext.train("bc", logs.corridor(), noise=2.0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "Set `name`"),
        ({"name": "cql"}, "not one of ours"),
        ({"name": "mine", "__annotations__": {"rate": float}, "rate": 1.0}, "Decorate it"),
        ({"name": "mine", "actions": "Discrete"}, "Choose one of discrete"),
        ({"name": "mine"}, "no `build` of its own"),
    ],
)
def test_an_unfinished_algorithm_is_told_what_it_lacks(body, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train(type("Mine", (Algorithm,), body), logs.corridor())


@pytest.mark.parametrize(("field", "message"), [("out", "an option of train"), ("alpha", "Give --alpha")])
def test_a_field_that_cannot_be_set_is_named(field, message):
    kind = dataclasses.make_dataclass(
        "Mine", [(field, float)], bases=(Algorithm,), namespace={"name": "mine"}, frozen=True, kw_only=True
    )
    with pytest.raises(InputError, match=message):
        acme_ext.train(kind, logs.corridor())


def test_fpi_sees_every_step_of_a_log_that_it_must_thin_out():
    steps, actions = np.tile([0.0, 1.0], 200_001)[:, None], np.random.default_rng(0).integers(3, size=400_002)
    ends = {"episode_lengths": [2] * 200_001, "terminated": [True] * 200_001, "num_actions": 3}
    rewards = 1.0 * (actions == 2 * steps[:, 0])
    log = acme_ext.Dataset(observations=steps, actions=actions, rewards=rewards, next_observations=steps + 1, **ends)
    assert acme_ext.train("fpi", log, steps=1, held_out=0)([[0.0], [1.0]]).tolist() == [0, 2]


def test_a_policy_with_no_features_recommends_the_best_action_to_all():
    table = pd.DataFrame({"action": ["a", "b"] * 20, "reward": [0, 1] * 20, "episode": range(40), "terminated": True})
    policy = acme_ext.train("fpi", table, columns={"observation": []}, held_out=0)
    assert policy.recommend(table[["episode"]][:2]).tolist() == ["b", "b"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fpi", {"held_out": 0}),
        ("iql", {"steps": 750, "target_update_rate": 0.2, **SMALL}),
        ("crr", {"steps": 750, "target_update_rate": 0.2, **SMALL}),
    ],
)
def test_the_best_policy_gives_up_a_reward_for_a_better_state(name, options):
    assert acme_ext.train(name, logs.two_states(episodes=60), discount=0.9, **options)([[0.0], [1.0]]).tolist() == [
        1,
        0,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iql", "crr"])
def test_weighted_imitation_moves_a_continuous_action_toward_the_best(name, tmp_path):
    acme_ext.rollout(Dial, lambda x: 20 + 0 * x, episodes=400, exploration=0.5, save=tmp_path / "log.parquet")
    options = {"steps": 750, "discount": 0.5, "conservative_weight": 0.3, **SMALL}
    x = np.array([[-0.7], [0.7]])
    np.testing.assert_allclose(acme_ext.train(name, tmp_path / "log.parquet", **options)(x), 20 + 5 * x, atol=2)


def test_fpi_has_the_values_of_dynamic_programming():
    policy = acme_ext.train("fpi", logs.two_states(), discount=0.9, conservative_weight=0, held_out=0)
    best = logs.two_state_value([[0, 1], [1, 0]], 0.9)
    assert policy.network.q_values(np.zeros((1, 1))).numpy().max() == pytest.approx(best, rel=0.02)


def test_fpi_pays_to_avoid_a_rare_end_and_shuns_what_was_never_tried():
    """A repair costs 0.5, and spares a worn machine a chance of 0.2 that it breaks. Only a new one was ever rushed."""
    rng, count = np.random.default_rng(0), 6000
    wear = rng.uniform(size=count)
    actions = np.where((wear < 0.2) & (rng.random(count) < 0.3), "rush", rng.choice(["run", "repair"], count))
    broke = (actions != "repair") & (rng.random(count) < 0.2 * (wear > 0.6))
    table = pd.DataFrame(
        {"episode": np.cumsum(broke) - broke, "obs_wear": wear, "action": actions, "terminated": broke}
    )
    table["reward"] = rng.normal(1 + 0.3 * (actions == "rush") - 0.5 * (actions == "repair"), 0.1)
    policy = acme_ext.train("fpi", table, discount=0.95, held_out=0)
    assert policy.recommend(pd.DataFrame({"obs_wear": [0.1, 0.38, 0.9]})).tolist() == ["rush", "run", "repair"]


def test_a_policy_that_trains_on_thumbnails_takes_whole_images():
    policy = acme_ext.train("bc", Room(4, (64, 64)).log(5, continuous=True), steps=1, hidden_sizes=[4], held_out=0)
    (signature,) = get_input_signature(policy.network)
    assert (signature["camera"]["front"].shape[1:], signature["camera"]["front"].dtype) == ((64, 64), "uint8")


@pytest.mark.parametrize(
    ("name", "shape", "given", "encoder", "batch_size"),
    [
        ("dqn", (36, 36, 3), {}, "nature", 32),
        ("dqn", (4, 84, 84), {"batch_size": 5, "hidden_sizes": None}, "nature", 5),
        ("dqn", (4, 84, 35), {}, None, 64),
        ("dqn", (4, 84, 84), {"hidden_sizes": [8]}, None, 64),
        ("dqn", (4, 84, 84), {"encoder": "small"}, "small", 64),
        ("cql", (4, 84, 84), {}, None, 128),
        ("cql", (4, 84, 84), {"encoder": "nature", "hidden_sizes": [8]}, "nature", 32),
    ],
)
def test_large_images_get_the_nature_network_unless_another_is_asked_for(name, shape, given, encoder, batch_size):
    algorithm, observations = algorithms.find(name), {"camera": specs.Array(shape, np.uint8)}
    recorded = algorithms.configure(algorithm, given, False, observations).settings(False)
    assert (recorded.get("encoder"), recorded["batch_size"]) == (encoder, batch_size)
    assert algorithms.configure(algorithm, recorded, False, observations).settings(False) == recorded


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("dqn", {"encoder": "large"}, "encoder is 'large'"),
        ("dqn", {"encoder": "nature", "network": "network.json"}, "network and encoder"),
        ("ddpg", {"encoder": "nature"}, "encoder has no effect on ddpg"),
    ],
)
def test_an_encoder_that_cannot_be_used_is_refused(name, given, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train(name, env="gymnasium:CartPole-v1", **given)
