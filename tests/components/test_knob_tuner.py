import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from acme import types

from acme_ext.agents import DDPG
from acme_ext.errors import InputError, StorageError
from acme_ext.learners.common.priorities import Priorities, rising
from acme_ext.networks import NoisyLinear, Normalizer
from acme_ext.saving import Checkpointer, Snapshotter

STATE, ACTION = np.array([0.5, -1.0]), np.array([0.3])
GOLDEN = Path(__file__).parents[1] / "golden" / "knob_actor_v1.npz"


def calm(agent, state=STATE):
    return agent.choose_action(state, explore=False)


@pytest.fixture(scope="module", params=[True, False], ids=["ou", "noisy"])
def tuned(request):
    agent, rng = DDPG(2, 1, ouprocess=request.param), np.random.default_rng(0)
    for _ in range(400):
        state = rng.uniform(-1, 1, 2)
        agent.sample_noise()
        action = agent.choose_action(state)
        agent.add_sample(state, action, -10 * (action[0] - 0.8) ** 2, state, True)
        agent.update()
    return agent


def test_finds_a_known_optimum_from_terminal_samples(tuned):
    states = np.random.default_rng(1).uniform(-1, 1, (50, 2))
    assert np.mean(np.abs(tuned.policy(states) - 0.8)) < 0.1


def test_it_still_explores_after_training(tuned):
    actions = [tuned.sample_noise() or tuned.choose_action(STATE) for _ in range(200)]
    assert 0.04 < np.std(actions) < 0.25


def test_there_is_a_noise_free_action_and_a_snapshot_gives_it(tuned, tmp_path):
    before, noisy = calm(tuned), tuned.choose_action(STATE)
    tuned.sample_noise()
    assert calm(tuned) == before != tuned.choose_action(STATE) != noisy
    Snapshotter({"policy": tuned.policy}, directory=tmp_path).save(force=True)
    loaded = tf.saved_model.load(str(tmp_path / "snapshots" / "policy"))
    np.testing.assert_allclose(loaded(STATE[None])[0], before, atol=1e-5)


def test_targets_have_no_dropout_and_follow_the_batch_norm_statistics(tuned):
    step = types.Transition(STATE, ACTION, 1.0, 1.0, STATE)
    assert tuned._learner.td_error(step) == tuned._learner.td_error(step)
    variance = tuned._learner.state["target_critic"].network.first_norm.moving_variance
    assert np.mean(variance) < 0.7  # It was 0.9 after the first update.


def test_a_sample_enters_with_its_own_error_and_a_terminal_one_does_not_bootstrap():
    agent = DDPG(2, 1, batch_size=1)
    agent.critic.head.b.assign([5.0])
    q, q_next = (agent.critic(STATE[None], action[None])[0, 0] for action in (ACTION, calm(agent)))
    for terminate in (True, False):
        agent.add_sample(STATE, ACTION, 1.0, STATE, terminate)
    expected = (np.abs([1 - q, 1 + 0.9 * q_next - q]) + 0.01) ** 0.6
    info = agent.replay_memory.sample(50).info
    np.testing.assert_allclose(info.probability, (expected / expected.sum())[info.key], rtol=1e-4)
    assert np.isfinite(agent.update()).all()
    assert np.all(agent.critic.first_norm.moving_variance == 1)  # A batch of one has no spread to learn from.


def test_rewards_do_not_broadcast_against_values():
    agent = DDPG(2, 1, batch_size=4)
    agent.critic.head.w.assign(np.zeros((64, 1)))
    agent.critic.head.b.assign([0.0])
    for reward in (3.0, -3.0):
        agent.add_sample(STATE, ACTION, [reward], STATE, True)
    assert agent.update()[0] == pytest.approx(9)
    np.testing.assert_allclose(agent.replay_memory.save()["weights"], 3.01**0.6)


def test_a_fresh_agent_neither_magnifies_states_nor_saturates():
    agent = DDPG(2, 1)
    np.testing.assert_allclose(agent.normalizer(STATE), STATE, rtol=1e-4)
    assert abs(calm(agent) - 0.5) < 0.05


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(InputError, match="absent"):
        DDPG(2, 1, mean_var_path=tmp_path / "absent.npz")
    with pytest.raises(StorageError, match="absent"):
        DDPG(2, 1, model_name=tmp_path / "absent")


@pytest.mark.parametrize("file", ["scale.json", "scale.npz"])
def test_every_save_holds_the_normaliser(tmp_path, file):
    scale = {"mean": [1e12, 0], "variance": [4, 1]}
    (tmp_path / "scale.json").write_text(json.dumps(scale))
    np.savez(tmp_path / "scale.npz", **scale)
    agent, state = DDPG(2, 1, mean_var_path=tmp_path / file, seed=1), [1e12 + 2, 3]
    np.testing.assert_allclose(agent.normalizer(state), [1, 3], rtol=1e-4)
    agent.save_model(tmp_path, "model")
    agent.save_actor(tmp_path / "actor")
    copies = [DDPG(2, 1, tmp_path / "model"), DDPG(2, 1), DDPG(2, 1)]
    copies[1].set_model(*agent.get_model())
    copies[2].load_actor(tmp_path / "actor")
    assert all(calm(other, state) == calm(agent, state) for other in copies)
    assert copies[0].get_model() == copies[1].get_model() == agent.get_model()


def test_bad_input_is_refused_and_changes_nothing():
    agent = DDPG(2, 1)
    before = agent.get_model()
    with pytest.raises(StorageError, match="The critic is damaged"):
        agent.set_model(before[0], pickle.dumps({}))
    with pytest.raises(InputError, match="does not fit"):
        agent.set_model(*DDPG(2, 3, seed=1).get_model())
    for state, action, reward, match in [
        ([1], ACTION, 0, "shape"),
        (STATE, [2], 0, "Scale"),
        (STATE, [1], np.nan, "NaN"),
    ]:
        with pytest.raises(InputError, match=match):
            agent.add_sample(state, action, reward, STATE, False)
    assert agent.get_model() == before


@pytest.mark.parametrize("ouprocess", [True, False])
def test_a_checkpoint_resumes_exactly(tmp_path, ouprocess):
    def carry_on(agent):
        for _ in range(4):
            agent.sample_noise()
            action = agent.choose_action(STATE)
            agent.add_sample(STATE, action, action[0], STATE, False)
            agent.update()
        return agent.get_model()

    first, second = (DDPG(2, 1, ouprocess=ouprocess) for _ in range(2))
    first.reset(0.3)
    early = carry_on(first)
    Checkpointer({"agent": first}, directory=tmp_path).save(force=True)
    assert Checkpointer({"agent": second}, directory=tmp_path).restored
    assert early != carry_on(first) == carry_on(second)


@pytest.mark.parametrize("name", ["gamma", "tau", "alr", "clr", "batch_size"])
def test_a_setting_that_is_compiled_in_cannot_be_assigned(tuned, name):
    with pytest.raises(AttributeError):
        setattr(tuned, name, getattr(tuned, name) * 2)


def test_the_actor_alone_loads_from_a_model_and_snapshots(tmp_path):
    agent, other = DDPG(2, 1, seed=1), DDPG(2, 1, supervised=True)
    agent.save_model(tmp_path / "m")
    other.load_actor(tmp_path / "m")
    assert calm(other) == calm(agent)
    with pytest.raises(InputError, match="names no file"):
        agent.save_model("")
    Snapshotter({"actor": other.actor}, directory=tmp_path).save(force=True)
    loaded = tf.saved_model.load(str(tmp_path / "snapshots" / "actor"))
    np.testing.assert_allclose(loaded(agent.normalizer(STATE[None]))[0], calm(agent), atol=1e-6)


def test_a_normaliser_does_not_broadcast():
    with pytest.raises(InputError, match=r"shape \(3, 1\)"):
        Normalizer([0, 0], [1, 1])(np.ones((3, 1)))


def test_reads_the_first_format():
    agent = DDPG(2, 1)
    agent.load_actor(GOLDEN)  # Its matrices are 0, and the head's bias is log 3.
    assert calm(agent) == pytest.approx(0.75)
    np.testing.assert_allclose(agent.normalizer.mean, [1, 2])


def test_supervised_pretraining_fits_the_actions():
    agent, states = DDPG(2, 1, supervised=True), np.random.default_rng(0).uniform(-1, 1, (64, 2))
    batch = states, 0.5 + 0.3 * states[:, :1]
    before = agent.train_actor(batch, is_train=False)
    assert agent.train_actor(batch, is_train=False) == before
    for _ in range(200):
        agent.train_actor(batch)
    assert agent.train_actor(batch, is_train=False) < before / 10
    with pytest.raises(InputError, match="no critic"):
        agent.update()


def test_noisy_linear_adds_sigma_times_its_noise_until_that_is_removed():
    layer, x = NoisyLinear(48, 2000), np.ones([1, 48])
    clean = layer(x)
    assert 0.24 < np.abs(layer.w).max() <= 0.25
    layer.sample_noise()
    assert np.std(layer(x) - clean) == pytest.approx(0.05 * 7, rel=0.1)
    layer.remove_noise()
    np.testing.assert_array_equal(layer(x), clean)


@pytest.mark.parametrize(("step", "beta"), [(0, 0.4), (300, 0.7), (9000, 1.0)])
def test_beta_rises_to_one(step, beta):
    weights = Priorities(None, rising(0.4, 600), step).weights(tf.constant([0.1, 0.2], tf.float64))
    np.testing.assert_allclose(weights, [1, 0.5**beta], rtol=1e-6)
