"""Checkpoints of the agents that no run folder in test_stored_runs.py holds, as a release wrote them.

Each variable was filled with one number, which follows from its size, so that the archives are small.
`python -m tests.test_stored_agents` writes those that are missing. One that a release wrote is never replaced.
"""

import shutil
import tempfile
from pathlib import Path

import dm_env
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme import specs

from acme_ext.agents import DDPG, DeepQNetwork, make_agent
from acme_ext.learners import FQELearner
from acme_ext.networks import GreedyPolicy, QNetwork, SavedNames, StateActionFeatures, ValueFunction, create_variables
from acme_ext.saving import Checkpointer
from acme_ext.saving.inventory import Inventory
from tests.learners.problems import coin, random_log

GOLDEN = Path(__file__).parent / "golden"
VERSIONS = ["agents_v1", "agents_v2"]
FRAMES = [np.full((2, 36, 36), shade, np.uint8) for shade in range(4)]


def on_pixels(encoder):
    number, frames = specs.Array((), np.float32), specs.BoundedArray((2, 36, 36), np.uint8, 0, 255)
    spec = specs.EnvironmentSpec(frames, specs.DiscreteArray(2), number, number)
    return make_agent("dqn", spec, encoder=encoder, hidden_sizes=[2], n_step=1, replay_capacity=10)


def watch(agent):
    agent.observe_first(dm_env.restart(FRAMES[0]))
    for frame in FRAMES[1:]:
        agent.observe(
            np.int32(1), dm_env.truncation(1.0, frame) if frame is FRAMES[-1] else dm_env.transition(1.0, frame)
        )


def fqe(hidden):
    """Version 1 listed its weights under its optimiser."""
    return FQELearner(
        ValueFunction(StateActionFeatures(random_log(), hidden)), coin, 0.9, random_log(), checkpoint=False
    )


# How to build each, and how to give it three transitions.
AGENTS = {
    "nature": (lambda: on_pixels("nature"), watch),
    "small_encoder": (lambda: on_pixels("small"), watch),
    "deep_q_network": (
        lambda: DeepQNetwork(2, 1, 1, 5, memory_size=10, seed=0),
        lambda agent: [agent.store_transition([x], [0.0], 1, 1.0, [x + 1], [0.0]) for x in range(3)],
    ),
    "fqe": (lambda: fqe([3, 2]), lambda learner: None),
    "described_fqe": (lambda: fqe({"type": "Dense", "kwargs": {"units": 3}}), lambda learner: None),
    "ddpg": (
        lambda: DDPG(2, 1, memory_size=10),
        lambda agent: [agent.add_sample([x, 0], [0.5], 1.0, [x, 1], False) for x in range(3)],
    ),
}


def floats(owner):
    return [variable for variable in Inventory({"owner": owner}).variables.values() if variable.dtype.is_floating]


def filling(variable):
    return np.full(variable.shape, (1 + np.prod(variable.shape) % 61) / 1024, variable.dtype.as_numpy_dtype)


def is_filled(owner):
    return floats(owner) and all(np.array_equal(variable, filling(variable)) for variable in floats(owner))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_is_restored_whole(name, version, tmp_path):
    shutil.unpack_archive(GOLDEN / version / f"{name}.zip", tmp_path)
    agent = AGENTS[name][0]()
    assert not is_filled(agent)
    assert Checkpointer({"agent": agent}, directory=tmp_path).restored
    assert is_filled(agent)
    if AGENTS[name][1] is watch:
        drawn = agent.state["replay"].sample(50).data
        assert set(drawn.observation.ravel()) == {0, 1, 2}
        np.testing.assert_array_equal(drawn.next_observation, drawn.observation + 1)


def test_the_layers_of_an_unbuilt_network_get_their_weights_of_version_1(tmp_path):
    shutil.unpack_archive(GOLDEN / "agents_v1/small_encoder.zip", tmp_path)
    state = on_pixels("small").state
    state["learner"] = state["learner"].state | {"target_network": (network := QNetwork(2, [2]))}
    Checkpointer({"agent": state}, directory=tmp_path).save(force=True)
    network(FRAMES[0][None])
    assert is_filled(network)


def test_a_checkpoint_knows_a_part_by_its_declared_name_and_lists_weights_under_their_network(tmp_path):
    class Renamed(snt.Module):
        saved_names = SavedNames(network="inner")

    (renamed := Renamed()).inner = snt.Linear(1)
    create_variables(policy := GreedyPolicy(snt.Linear(1)), [tf.TensorSpec([2])])
    Checkpointer({"policy": policy}, directory=tmp_path).save(force=True)
    Checkpointer({"policy": renamed}, directory=tmp_path)
    np.testing.assert_array_equal(renamed.inner(tf.ones([1, 2])), policy.q_values(tf.ones([1, 2])))
    assert not [key for key in Inventory({"": fqe([3])}).variables if "targets" in key or "_hidden" in key]


def test_a_ddpg_model_loads(tmp_path):
    shutil.unpack_archive(GOLDEN / "agents_v1/ddpg.zip", tmp_path)
    agent = DDPG(2, 1)
    agent.load_model(tmp_path / "model")
    assert is_filled([agent.actor, agent.critic])


def write(name, folder):
    build, feed = AGENTS[name]
    feed(agent := build())
    for variable in floats(agent):
        variable.assign(filling(variable))
    Checkpointer({"agent": agent}, directory=folder).save(force=True)
    if name == "ddpg":
        agent.save_model(Path(folder, "model"))
    shutil.make_archive(GOLDEN / VERSIONS[-1] / name, "zip", folder)


if __name__ == "__main__":
    for each in AGENTS:
        if not (GOLDEN / VERSIONS[-1] / f"{each}.zip").exists():
            with tempfile.TemporaryDirectory() as scratch:
                write(each, scratch)
