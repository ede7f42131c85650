"""DQN, CQL and discrete cloning, against NumPy and dynamic programming."""

import copy

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme.tf import variable_utils

from acme_ext.errors import DivergenceError, InputError
from acme_ext.learners import BCLearner, CQLLearner, DQNLearner
from acme_ext.networks import GreedyPolicy, create_variables
from acme_ext.networks.layers import dense
from tests.learners.problems import OLT, PLAIN, Replay, linear

RNG = np.random.default_rng(0)
ROWS = np.arange(12)
O_TM1, O_T = RNG.normal(size=(2, 12, 2)).astype(np.float32)
W, TARGET_W = RNG.normal(size=(2, 2, 3))
ACTION, REWARD, DISCOUNT = RNG.integers(3, size=12), 3 * RNG.normal(size=12), RNG.choice([0, 0.5, 1], size=12)
PROBABILITY = RNG.uniform(0.01, 1, size=12)
LEGAL = RNG.uniform(size=(12, 3)) < 0.5
LEGAL[0], DISCOUNT[0] = False, 1  # A state with no legal action.
LEGAL_TM1 = LEGAL[::-1] | np.eye(3, dtype=bool)[ACTION]


def replay(masked=False, reward=REWARD):
    o_tm1, o_t = (OLT(O_TM1, LEGAL_TM1, ROWS < 0), OLT(O_T, LEGAL, ROWS < 0)) if masked else (O_TM1, O_T)
    return Replay(o_tm1, ACTION, reward, DISCOUNT, o_t, probability=PROBABILITY)


def network(weights, masked=False):
    return snt.Sequential([lambda olt: olt.observation, linear(weights)]) if masked else linear(weights)


def dqn(data, online=None, target=None, **changes):
    options = {"discount": 0.9, "importance_sampling_exponent": 0.6, "learning_rate": 0.01, "target_update_period": 1}
    online = online or network(W)
    return DQNLearner(online, target or copy.deepcopy(online), dataset=data, **PLAIN | options | changes)


def td_errors(double=True, masked=False):
    legal = LEGAL | (not masked)
    best = np.where(legal, O_T @ (W if double else TARGET_W), -np.inf).argmax(1)
    return REWARD + 0.9 * DISCOUNT * legal.any(1) * (O_T @ TARGET_W)[ROWS, best] - (O_TM1 @ W)[ROWS, ACTION]


def huber(errors, boundary):
    return np.where(abs(errors) <= boundary, errors**2 / 2, boundary * (abs(errors) - boundary / 2))


def log_policy():
    logits = np.where(LEGAL_TM1, O_TM1 @ W, -np.inf)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("double", "boundary", "masked", "max_norm"),
    [(True, 1.5, False, None), (False, None, True, 0.1), (True, 1, True, 9)],
)
def test_a_dqn_step_matches_numpy(double, boundary, masked, max_norm):
    data, online, target = replay(masked), network(W, masked), network(TARGET_W, masked)
    options = {"double_q": double, "huber_loss_parameter": boundary, "max_gradient_norm": max_norm}
    sgd = {"learning_rate": None, "optimizer": snt.optimizers.SGD(0.5)}
    learner = dqn(data, online, target, replay_client=data, target_update_rate=0.25, **options, **sgd)
    learner.step()

    errors, weights, boundary = td_errors(double, masked), (PROBABILITY.min() / PROBABILITY) ** 0.6, boundary or 1e6
    ascent = O_TM1.T @ (np.eye(3)[ACTION] * (weights * errors.clip(-boundary, boundary))[:, None]) / 12
    expected = W + 0.5 * ascent * min(1, (max_norm or np.inf) / np.linalg.norm(ascent))
    assert learner.metrics == {"loss": pytest.approx(np.mean(weights * huber(errors, boundary)), rel=1e-5)}
    np.testing.assert_allclose(data.written, [abs(errors)], atol=1e-5)
    np.testing.assert_allclose(online.variables[0], expected, atol=1e-5)
    np.testing.assert_allclose(target.variables[0], 0.75 * TARGET_W + 0.25 * expected, atol=1e-5)


def test_dqn_finds_the_optimal_values_of_a_chain_in_float64_with_xla():
    state, action = np.divmod(np.arange(6), 2)
    following = np.where(action == 1, state + 1, 0)  # Leaving the last state to the right ends the episode.
    reward, discount = np.where(following == 3, 5.0, 0.3 * (action == 0)), 1.0 * (following < 3)
    values = np.zeros((3, 2))
    for _ in range(100):
        values = (reward + 0.9 * discount * values.max(1)[following % 3]).reshape(3, 2)

    data = Replay(np.eye(3)[state], action, reward, discount, np.eye(3)[following % 3])
    table = linear(np.zeros((3, 2)), np.float64)
    dqn(data, table, learning_rate=lambda done: 0.3 * 0.995**done, target_update_period=3, jit_compile=True).run(300)
    np.testing.assert_allclose(table.w, values, atol=0.01)


def test_a_convolutional_target_is_copied_each_period_and_actors_get_the_weights():
    def convolutional(seed):
        return snt.Sequential([snt.Conv2D(2, 2, w_init=dense.SeededNormal(seed)), snt.Flatten(), dense.linear(3, 0)])

    images = RNG.normal(size=(12, 3, 3, 1)).astype(np.float32)
    online, target, actor = convolutional(0), convolutional(1), GreedyPolicy(convolutional(2))
    learner = dqn(Replay(images, ACTION[:, None], REWARD, DISCOUNT, images), online, target, target_update_period=3)
    copied = []
    for _ in range(5):
        learner.step()
        copied.append(np.array_equal(online(images), target(images)))
    assert copied == [True, False, False, True, False]

    create_variables(actor, [learner.spec.observation])
    variable_utils.VariableClient(learner, {"policy": actor.variables}).update_and_wait()
    np.testing.assert_array_equal(actor.q_values(images), online(images))
    np.testing.assert_equal(learner.get_variables([""]), learner.get_variables(["network"]))


def test_a_diverged_step_writes_no_priorities():
    data = replay(reward=REWARD * np.nan)
    with pytest.raises(DivergenceError):
        dqn(data, replay_client=data).step()
    assert data.written == []


def test_a_cql_step_matches_numpy():
    online = network(W, masked=True)
    options = {"learning_rate": 0.1, "conservative_weight": 3.0}
    learner = CQLLearner(online, network(TARGET_W, masked=True), 0.9, replay(masked=True), **options, **PLAIN)
    learner.step()

    errors, taken = td_errors(masked=True), np.eye(3)[ACTION]
    expected = {"td_loss": huber(errors, 1).mean(), "conservative_loss": -log_policy()[ROWS, ACTION].mean()}
    assert learner.metrics == pytest.approx(expected, rel=1e-5)
    gradient = O_TM1.T @ (3 * (np.exp(log_policy()) - taken) - taken * errors.clip(-1, 1)[:, None]) / 12
    np.testing.assert_allclose(learner.state["optimizer"].means[0], 0.1 * gradient, atol=1e-6)
    np.testing.assert_allclose(online.variables[0], W - 0.1 * np.sign(gradient), atol=1e-4)  # Adam's first step.


def test_cloning_leaves_out_illegal_actions():
    learner = BCLearner(network(W, masked=True), replay(masked=True), **PLAIN)
    learner.step()
    assert learner.metrics["loss"] == pytest.approx(-log_policy()[ROWS, ACTION].mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"data": Replay(O_TM1, O_T, REWARD, DISCOUNT, O_T)}, "use DDPGLearner"),
        (lambda: {"online": snt.Sequential([linear(W), lambda q: tf.argmax(q, 1)])}, r"return \[B, actions\]"),
        (lambda: {"target": linear(np.ones((2, 4)))}, "other variables"),
        (lambda: {"optimizer": snt.optimizers.SGD(0.1)}, "None for the other"),
        (lambda: {"learning_rate": None}, "None for the other"),
        (lambda: {"learning_rate": -1}, "learning_rate is -1"),
        (lambda: {"target_update_period": 0}, "target_update_period is 0"),
        (lambda: {"huber_loss_parameter": 0}, "None for a squared loss"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        dqn(**{"data": replay()} | changes())
