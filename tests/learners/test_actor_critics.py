"""DDPG and TD3+BC, against NumPy."""

import copy

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme.tf import variable_utils
from dm_env import specs

from acme_ext.errors import InputError
from acme_ext.learners import DDPGLearner, TD3BCLearner
from acme_ext.networks import create_variables
from acme_ext.saving import load_snapshot
from tests.learners.problems import PLAIN, Replay, linear

RNG = np.random.default_rng(0)
O_TM1, O_T = RNG.normal(size=(2, 12, 2)).astype(np.float32)
ACTION, REWARD, DISCOUNT = RNG.normal(size=(12, 2)), RNG.normal(size=12), RNG.choice([0, 0.5, 1], size=12)
PROBABILITY = RNG.uniform(0.01, 1, size=12)
ENCODER, POLICY = RNG.normal(size=(2, 2, 2))
CRITIC, OTHER_CRITIC = np.array([[0.5, -1, 1.2, -0.9], [-0.4, 0.3, 0.8, 0.6]])  # The first's dQ/da has a norm of 1.5.
BOX = specs.BoundedArray([2], np.float32, [-1, -2], [1, 6])
HALF_RANGE = np.array([1, 4])


class Critic(snt.Module):
    """Linear, with an output of shape `[B, 1]`."""

    def __init__(self, weights):
        super().__init__()
        self.layer = linear(np.reshape(weights, (4, -1)))

    def __call__(self, observation, action):
        return self.layer(tf.concat([observation, action], axis=1))


def replay(action=ACTION):
    return Replay(O_TM1, action, REWARD[:, None], DISCOUNT, O_T, probability=PROBABILITY)


def ddpg(data, policy=None, critic=None, period=1, **options):
    networks = [policy or linear(POLICY), critic or Critic(CRITIC)]
    return DDPGLearner(*networks, *copy.deepcopy(networks), 0.9, period, data, **PLAIN | options)


def td3_bc(data, **options):
    critics = [Critic(CRITIC), Critic(OTHER_CRITIC)]
    return TD3BCLearner(linear(POLICY), critics, 0.9, data, **PLAIN | {"action_spec": BOX} | options)


def values(network):
    return np.concatenate([variable.numpy().ravel() for variable in network.variables])


@pytest.mark.parametrize("clipping", [False, True])
def test_a_ddpg_step_matches_numpy(clipping):
    data = replay()
    learner = ddpg(
        data,
        observation_network=linear(ENCODER),
        target_observation_network=linear(0 * ENCODER),  # Targets start as copies, whatever they held.
        policy_optimizer=snt.optimizers.SGD(0.2),
        critic_optimizer=snt.optimizers.SGD(0.1),
        clipping=clipping,
        target_update_rate=0.25,
        importance_sampling_exponent=0.5,
        replay_client=data,
    )
    learner.step()

    x, x_t, weights = O_TM1 @ ENCODER, O_T @ ENCODER, (PROBABILITY.min() / PROBABILITY) ** 0.5
    errors = REWARD + 0.9 * DISCOUNT * (np.c_[x_t, x_t @ POLICY] @ CRITIC) - np.c_[x, ACTION] @ CRITIC
    losses = {"critic_loss": np.mean(weights * errors**2) / 2, "policy_loss": -np.mean(np.c_[x, x @ POLICY] @ CRITIC)}
    assert learner.metrics == pytest.approx(losses, rel=1e-4)
    np.testing.assert_allclose(data.written, [abs(errors)], atol=1e-5)

    slope = CRITIC[2:] / (1.5 if clipping else 1)
    encoder = ENCODER + 0.1 * np.outer(O_TM1.T @ (weights * errors) / 12, CRITIC[:2])
    expected = {
        "policy": (POLICY, POLICY + 0.2 * np.outer(x.mean(0), slope)),
        "critic": (CRITIC, CRITIC + 0.1 * np.c_[x, ACTION].T @ (weights * errors) / 12),
    }
    for name, (before, after) in expected.items():
        before, after = np.append(ENCODER, before), np.append(encoder, after)
        np.testing.assert_allclose(values(learner.state[name]), after, atol=1e-5)
        np.testing.assert_allclose(values(learner.state[f"target_{name}"]), 0.75 * before + 0.25 * after, atol=1e-5)

    actor = snt.Sequential([linear(0 * ENCODER), linear(0 * POLICY)])
    create_variables(actor, [learner.spec.observation])
    variable_utils.VariableClient(learner, {"policy": actor.variables}).update_and_wait()
    np.testing.assert_array_equal(actor(O_T), learner.state["policy"](O_T))


def test_targets_follow_batch_norm_statistics_and_run_in_inference_mode(tmp_path):
    norm = snt.BatchNorm(False, False, decay_rate=0.5)
    data, policy = replay(), snt.Sequential([linear(np.eye(2)), norm])
    rates = {"policy_learning_rate": 0.0, "critic_learning_rate": lambda done: 0 * done}
    learner = ddpg(
        data, policy, target_update_rate=0.25, replay_client=data, checkpoint=True, directory=tmp_path, **rates
    )
    learner.step()
    next_action = (O_T - O_TM1.mean(0)) / np.sqrt(O_TM1.var(0) + 1e-5)  # Not by its own batch, nor by a variance of 0.
    errors = REWARD + 0.9 * DISCOUNT * (np.c_[O_T, next_action] @ CRITIC) - np.c_[O_TM1, ACTION] @ CRITIC
    np.testing.assert_allclose(data.written, [abs(errors)], atol=1e-4)

    data.sample = data.sample._replace(data=data.sample.data._replace(observation=O_TM1 + 3))
    learner.run(1)
    target_norm = learner.state["target_policy"].network._layers[1]
    np.testing.assert_allclose(norm.moving_mean.value[0], O_TM1.mean(0) + 2, atol=1e-5)
    np.testing.assert_allclose(target_norm.moving_mean.value[0], O_TM1.mean(0) + 0.25 * 2, atol=1e-5)
    snapshot = load_snapshot(tmp_path / "snapshots/policy")
    np.testing.assert_allclose(snapshot(O_T[:1]), norm(O_T[:1], is_training=False), atol=1e-5)


def test_sonnet_optimizers_have_their_slots_before_the_first_step():
    optimizers = {
        "policy_optimizer": snt.optimizers.RMSProp(0.1),
        "critic_optimizer": snt.optimizers.Momentum(0.1, 0.9),
    }
    ddpg(replay(), observation_network=tf.tanh, **optimizers)
    assert optimizers["policy_optimizer"].ms[0].shape == (2, 2)
    assert optimizers["critic_optimizer"].accumulated_momentum[0].shape == (4, 1)


def test_td3_bc_steps_match_numpy():
    learner = td3_bc(replay(), learning_rate=0.1, target_noise=0.0, target_update_rate=0.25, jit_compile=True)
    learner.step()

    logged, following = np.c_[O_TM1, ACTION], np.c_[O_T, np.clip(O_T @ POLICY, BOX.minimum, BOX.maximum)]
    target = REWARD + 0.9 * DISCOUNT * np.minimum(following @ CRITIC, following @ OTHER_CRITIC)
    errors = [target - logged @ critic for critic in (CRITIC, OTHER_CRITIC)]
    critic = CRITIC + 0.1 * np.sign(logged.T @ errors[0])  # Adam's first step.
    q, distance = np.c_[O_TM1, O_TM1 @ POLICY] @ critic, (O_TM1 @ POLICY - ACTION) / HALF_RANGE
    policy_loss = np.mean(distance**2) - 2.5 * q.mean() / abs(q).mean()
    losses = {"critic_loss": np.square(errors).mean(1).sum(), "policy_loss": policy_loss}
    assert learner.metrics == pytest.approx(losses, rel=1e-4)
    gradient = O_TM1.T @ (distance / HALF_RANGE - 2.5 * critic[2:] / abs(q).mean()) / 12
    np.testing.assert_allclose(learner.state["policy_optimizer"].means[0], 0.1 * gradient, atol=1e-5)
    np.testing.assert_allclose(values(learner.state["target_critic_1"]), 0.75 * CRITIC + 0.25 * critic, atol=1e-4)

    names, moved = ("critic_2", "policy", "target_policy", "target_critic_2"), []
    for _ in range(2):
        before = {name: values(learner.state[name]) for name in names}
        learner.step()
        moved.append(tuple(name for name in names if np.any(values(learner.state[name]) != before[name])))
    assert moved == [("critic_2",), names]


def test_td3_bcs_conservative_weight_divides_the_weight_of_q():
    learner = td3_bc(replay(), learning_rate=0.0, conservative_weight=10)
    learner.step()
    q, distance = np.c_[O_TM1, O_TM1 @ POLICY] @ CRITIC, (O_TM1 @ POLICY - ACTION) / HALF_RANGE
    expected = np.mean(distance**2) - 0.25 * q.mean() / abs(q).mean()
    assert learner.metrics["policy_loss"] == pytest.approx(expected, rel=1e-4)


def test_target_noise_is_in_half_ranges_and_clipped():
    zeros, second_coordinate = np.zeros((4000, 2), np.float32), [0, 0, 0, 1]
    data = Replay(zeros, zeros, zeros[:, 0], 1 + zeros[:, 0], zeros)
    critics, box = [Critic(second_coordinate) for _ in range(2)], specs.BoundedArray([2], np.float32, -4, 4)
    learner = TD3BCLearner(linear(POLICY), critics, 1.0, data, action_spec=box, target_noise_clip=0.3, **PLAIN)
    learner.step()  # Each TD error is that coordinate of the noise.
    noise = 4 * np.clip(0.2 * np.random.default_rng(0).normal(size=100_000), -0.3, 0.3)
    assert learner.metrics["critic_loss"] / 2 == pytest.approx(noise.var(), rel=0.05)


SHARED = snt.optimizers.SGD(0.1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ddpg(replay(np.arange(12))), "use DQNLearner"),
        (lambda: ddpg(replay(ACTION[:, 0]), linear(POLICY[:, :1])), r"returns float32\[1\].*an action is float64\[\]"),
        (lambda: ddpg(replay(), critic=Critic(np.ones(8))), r"return \[B\] or \[B, 1\]"),
        (lambda: ddpg(replay(), policy_optimizer=SHARED, critic_optimizer=SHARED), "its own"),
        (lambda: td3_bc(replay(), action_spec=specs.BoundedArray([1], "f4", 0, 1)), "action_spec has shape"),
        (lambda: TD3BCLearner(linear(POLICY), [Critic(CRITIC)] * 2, 0.9, replay(), action_spec=BOX), "two separate"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
