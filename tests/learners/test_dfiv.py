import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme import types

from acme_ext.errors import DivergenceError, InputError
from acme_ext.networks import ValueFunction
from acme_ext.networks.layers import dense
from acme_ext.replay import InMemoryBatches
from tests.learners.problems import VARIANTS, Fixed, coin, dfiv, random_log

LOG = random_log(300)
ROWS = next(InMemoryBatches(LOG).in_order())
ONE_BATCH = tf.data.Dataset.from_tensors(ROWS)


def greedy(observation):
    return tf.argmax(observation, axis=1, output_type=tf.int32)


def joined(observation, action):
    return tf.concat([observation, tf.cast(action, tf.float32)[:, None]], axis=1)


def with_constant(columns):
    return tf.concat([columns, tf.ones_like(columns[:, :1])], axis=1)


def phi(observation, action):
    return with_constant(joined(observation, action))


def psi(observation, action):
    return tf.concat([phi(observation, action), tf.sin(2 * observation)], axis=1)


class UserFeature(snt.Module):
    """Written as users write theirs: plain Sonnet, built on first call."""

    def __init__(self, size, seed):
        super().__init__()
        self._net = snt.Sequential([dense.linear(size, seed), tf.tanh])
        self._size = size

    def feature_dim(self):
        return self._size + 1

    def __call__(self, obs, action):
        return with_constant(self._net(joined(obs, action)))


class UserValue(snt.Module):
    def __init__(self):
        super().__init__()
        self._feature = UserFeature(3, seed=0)
        self._weight = tf.Variable(tf.zeros([self._feature.feature_dim(), 1]))

    def __call__(self, obs, action):
        return self._feature(obs, action) @ self._weight


def numpy_ridge(x, y, weights, penalty):
    """Weighted ridge regression as ordinary least squares on extra rows, so with no normal equations."""
    root = np.sqrt(weights / len(x))[:, None]
    left = np.vstack([root * x, np.sqrt(penalty) * np.eye(x.shape[1])])
    return np.linalg.lstsq(left, np.vstack([root * y, np.zeros((x.shape[1], y.shape[1]))]), rcond=None)[0]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("terminal_weight", "penalty"), [(1.0, 0.0), (0.25, 0.02)])
def test_fixed_features_give_two_stage_least_squares(variant, terminal_weight, penalty):
    z, now = (np.float64(feature(ROWS.observation, ROWS.action)) for feature in (psi, phi))
    after = LOG.discounts[:, None] * np.float64(phi(ROWS.next_observation, LOG.next_observations.argmax(1)))
    weights = np.where(LOG.discounts == 0, terminal_weight, 1.0)
    v = numpy_ridge(z, now - 0.9 * after if variant == "difference" else after, weights, penalty)
    x = z @ v if variant == "difference" else now - 0.9 * z @ v
    w = numpy_ridge(x, LOG.rewards[:, None], weights, 2 * penalty)

    value = ValueFunction(Fixed(phi, 4))
    options = {"stage1_reg": penalty, "stage2_reg": 2 * penalty, "d_tm1_weight": terminal_weight}
    learner = dfiv(value, Fixed(psi, 6), greedy, ONE_BATCH, stage1_target=variant, **options)
    uneven_batches = list(InMemoryBatches(LOG).in_order(128))
    for solve in (learner.step, lambda: learner.solve(uneven_batches)):
        value.weight.assign(0 * value.weight)
        learner.stage1_weight.assign(0 * learner.stage1_weight)
        solve()
        np.testing.assert_allclose(learner.stage1_weight, v, atol=1e-5)
        np.testing.assert_allclose(value.weight, w, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_recovers_a_confounded_coefficient_where_least_squares_is_biased(variant):
    # With s' = 0.5·s + noise and r = 1.1·s, Q = 2·s. The noise is in both the regressor s - 0.9·s' and the residual.
    state, noise = np.random.default_rng(0).normal(size=(2, 100_000, 1)).astype(np.float32)
    after, reward = 0.5 * state + noise, 1.1 * state[:, 0]
    least_squares = np.linalg.lstsq(state - 0.9 * after, reward, rcond=None)[0][0]
    assert least_squares == pytest.approx(2 * 0.55**2 / (0.55**2 + 0.9**2), rel=0.02)

    rows = InMemoryBatches(types.Transition(state, np.zeros(len(state), np.int32), reward, np.ones_like(reward), after))
    linear = Fixed(lambda observation, action: with_constant(observation), 2)
    value = ValueFunction(linear)
    dfiv(value, linear, greedy, rows, stage1_target=variant, stage1_reg=0.0, stage2_reg=0.0).solve()
    assert value.weight.numpy()[0, 0] == pytest.approx(2, rel=0.02)


def textbook_objectives(value_feature, instrumental_feature, variant, penalty, l2):
    """Both stages' objectives, left for TensorFlow to differentiate through V and w."""

    def fit(x, y):
        gram = tf.transpose(x) @ x + len(x) * penalty * tf.eye(x.shape[1], dtype=tf.float64)
        weight = tf.linalg.inv(gram) @ tf.transpose(x) @ y
        return x @ weight, tf.reduce_sum((y - x @ weight) ** 2) / len(x) + penalty * tf.reduce_sum(weight**2)

    def decay(network):
        return l2 / 2 * tf.cast(sum(tf.reduce_sum(variable**2) for variable in network.trainable_variables), tf.float64)

    z = tf.cast(instrumental_feature(ROWS.observation, ROWS.action), tf.float64)
    now = tf.cast(value_feature(ROWS.observation, ROWS.action), tf.float64)
    after = value_feature(ROWS.next_observation, greedy(ROWS.next_observation))
    after = tf.cast(ROWS.discount[:, None] * after, tf.float64)
    predicted, stage1 = fit(z, now - 0.9 * after if variant == "difference" else after)
    _, stage2 = fit(predicted if variant == "difference" else now - 0.9 * predicted, ROWS.reward[:, None])
    return stage1 + decay(instrumental_feature), stage2 + decay(value_feature)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradients_equal_those_of_the_textbook(variant):
    options = {"stage1_reg": 0.01, "stage2_reg": 0.01, "value_reg": 1e-3, "instrumental_reg": 1e-3}
    learner = dfiv(UserValue(), UserFeature(5, seed=1), greedy, ONE_BATCH, stage1_target=variant, **options)
    with tf.GradientTape(persistent=True) as tape:
        stage1, stage2 = textbook_objectives(learner.value_feature, learner.instrumental_feature, variant, 0.01, 1e-3)
    expected = {
        "instrumental_optimizer": tape.gradient(stage1, learner.instrumental_feature.trainable_variables),
        "value_optimizer": tape.gradient(stage2, learner.value_feature.trainable_variables),
    }
    learner.step()
    for name, gradients in expected.items():
        for mean, gradient in zip(learner.state[name].means, gradients, strict=True):
            assert np.abs(gradient).max() > 5e-5
            np.testing.assert_allclose(2 * mean, gradient, rtol=1e-3, atol=1e-6)  # Adam's first mean is half of it.


def test_each_network_gets_its_own_number_of_updates():
    value = UserValue()
    options = {"instrumental_iter": 3, "value_iter": 2, "value_learning_rate": 0.0}  # Stage 1's target stays put.
    learner = dfiv(value, UserFeature(5, seed=1), coin, ONE_BATCH, **options)
    learner.step()
    first = learner.metrics["stage1_loss"]
    learner.run(19)
    assert learner.state["instrumental_optimizer"].updates == 60
    assert learner.state["value_optimizer"].updates == 40
    assert learner.metrics["stage1_loss"] < first


def test_solve_refuses_what_it_cannot_solve_and_keeps_the_weights():
    value = ValueFunction(Fixed(phi, 4))
    learner = dfiv(value, Fixed(psi, 6), greedy, ONE_BATCH)
    with pytest.raises(InputError, match="may never end"):
        learner.solve()
    with pytest.raises(InputError, match="no batch"):
        learner.solve([])
    with pytest.raises(DivergenceError, match="not finite"):
        learner.solve([ROWS._replace(reward=ROWS.reward * np.nan)])
    assert not value.weight.numpy().any()


@pytest.mark.parametrize(
    "option", [{"discount": 1.1}, {"stage1_reg": -1}, {"value_iter": 0}, {"d_tm1_weight": -1}, {"stage1_target": "q"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        dfiv(UserValue(), Fixed(psi, 6), greedy, ONE_BATCH, **option)


def test_a_value_function_without_features_is_refused():
    with pytest.raises(InputError, match="must hold its features"):
        dfiv(UserFeature(1, seed=0), Fixed(psi, 6), greedy, ONE_BATCH)
