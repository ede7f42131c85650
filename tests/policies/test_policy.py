import numpy as np
import pytest
from dm_env import specs
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_policy
from acme_ext.errors import InputError, InputWarning

THREE = specs.DiscreteArray(3)
LINE = specs.BoundedArray((1,), np.float32, -1, 1)
BOX = specs.BoundedArray((2,), np.float32, [-1, 10], [1, 20])
ROWS = np.arange(10_000.0)[:, None]  # Several chunks. Each observation is its row number.


def cycle(obs):
    return obs[:, 0].astype(int) % 3


class GradientTensor:
    """Like a PyTorch tensor, converts to an array only once detached."""

    def __init__(self, values):
        self.values = values

    def detach(self):
        return self

    def cpu(self):
        return self.values


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a,
        lambda a: a.tolist(),
        lambda a: a[:, None],
        lambda a: a.astype(np.float32),
        lambda a: a.astype(object),
        lambda a: np.eye(3)[a],
        lambda a: np.eye(3, dtype=bool)[a],
        GradientTensor,
    ],
)
def test_forms_of_a_discrete_action_agree(convert):
    result = load_policy(lambda obs: convert(cycle(obs))).distribution(ROWS, THREE)
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, np.eye(3)[np.arange(10_000) % 3])


def test_booleans_are_actions():
    result = load_policy(lambda obs: obs[:, 0] > 0).distribution(ROWS[:2], specs.DiscreteArray(2))
    np.testing.assert_array_equal(result, [[1, 0], [0, 1]])


@pytest.mark.parametrize("value", [0, 1.0])
def test_a_single_action(value):
    result = load_policy(lambda obs: np.full((len(obs), 1), value)).distribution(ROWS[:2], specs.DiscreteArray(1))
    np.testing.assert_array_equal(result, [[1], [1]])


@given(st.integers(1, 9000))
def test_chunks_keep_every_row_in_order(count):
    observations = {"a": ROWS[:count], "b": {"c": -2 * ROWS[:count]}}
    result = load_policy(lambda obs: obs["a"] + obs["b"]["c"]).distribution(observations, LINE)
    np.testing.assert_array_equal(result, -ROWS[:count, None])


@pytest.mark.parametrize(("kind", "expected"), [("logits", [0.25, 0.75, 0]), ("q_values", [0, 1, 0])])
def test_scores_are_read_as_declared(kind, expected):
    scores = [1000, 1000 + np.log(3), -np.inf]
    policy = load_policy(lambda obs: np.tile(scores, (len(obs), 1)), policy_output=kind)
    np.testing.assert_allclose(policy.distribution(ROWS[:2], THREE), [expected] * 2, rtol=1e-6)


def test_probabilities_declared_as_logits_warn():
    policy = load_policy(lambda obs: np.tile([0.1, 0.2, 0.7], (len(obs), 1)), policy_output="logits")
    with pytest.warns(InputWarning, match="seems to return probabilities"):
        policy.distribution(ROWS, THREE)


def test_random_integers_are_averaged_and_follow_the_seed():
    policy = load_policy(lambda obs, rng: rng.choice(3, len(obs), p=[0.1, 0.2, 0.7]))
    result = policy.distribution(ROWS, THREE, seed=1)
    np.testing.assert_allclose(result.mean(axis=0), [0.1, 0.2, 0.7], atol=0.005)
    assert result[:, 2].std() == pytest.approx(np.sqrt(0.7 * 0.3 / 32), rel=0.05)
    np.testing.assert_array_equal(result, policy.distribution(ROWS, THREE, seed=1))
    assert not np.array_equal(result, policy.distribution(ROWS, THREE, seed=2))


@pytest.mark.parametrize("seed", range(8))
def test_two_equal_draws_on_a_tiny_log_do_not_prove_determinism(seed):
    result = load_policy(lambda obs, rng: rng.integers(2, size=len(obs))).distribution(ROWS[:1], THREE, seed=seed)
    assert 0 < result[0, 0] < 1


def test_continuous_actions_are_sampled_only_if_random():
    assert load_policy(lambda obs: obs[:, 0]).distribution(ROWS, LINE).shape == (10_000, 1, 1)
    samples = load_policy(lambda obs, rng: rng.normal(3, 2, (len(obs), 2))).distribution(ROWS, BOX)
    assert (samples.shape, samples.dtype) == ((10_000, 8, 2), np.float32)
    assert samples.mean() == pytest.approx(3, abs=0.03)
    assert samples.var(axis=1, ddof=1).mean() == pytest.approx(4, abs=0.1)


def test_a_policy_may_reuse_its_input_and_output_buffers():
    buffer = np.empty((len(ROWS), 1))

    def in_place(obs):
        obs += 1
        buffer[: len(obs)] = obs
        return buffer[: len(obs)]

    observations = ROWS.copy()
    np.testing.assert_array_equal(load_policy(in_place).distribution(observations, LINE)[:, 0], ROWS + 1)
    np.testing.assert_array_equal(observations, ROWS)


def test_uniform():
    uniform = load_policy("uniform")
    np.testing.assert_allclose(uniform.distribution(ROWS, THREE), np.full((10_000, 3), 1 / 3))
    samples = uniform.distribution(ROWS, BOX).reshape(-1, 2)
    np.testing.assert_allclose(np.quantile(samples, [0, 0.5, 1], axis=0), [[-1, 10], [0, 15], [1, 20]], atol=0.06)
    assert not uniform.is_logged


def test_logged_is_a_marker():
    logged = load_policy("logged").renamed("old")
    assert logged.is_logged
    with pytest.raises(InputError, match="not run"):
        logged.distribution(ROWS, THREE)


def odd_row(value, usual=0.0):
    return lambda obs: np.where(obs == 7777, value, usual)


def fails_once(obs):
    return [{7777: None}.get(row, 0) + 0 for row in obs[:, 0]]


@pytest.mark.parametrize(
    ("function", "spec", "message"),
    [
        (odd_row(np.nan), THREE, "NaN at row 7777"),
        (odd_row(np.inf), LINE, "inf at row 7777"),
        (odd_row(0.5), THREE, "row 7777.*--action_type=continuous"),
        (odd_row(-1), THREE, "row 7777.*from 0 to 2"),
        (odd_row(4), THREE, "row 7777.*--num_actions=5"),
        (odd_row([2, -1, 0], [1, 0, 0]), THREE, "row 7777.*--policy_output=logits"),
        (odd_row([0.5, 0.4, 0], [1, 0, 0]), THREE, "row 7777.*sum to 1"),
        (odd_row([np.nan, 1, 0], [1, 0, 0]), THREE, "NaN.*row 7777"),
        (lambda obs: np.full((len(obs), 4), 0.25), THREE, "--num_actions=4"),
        (lambda obs: 1, THREE, r"shape \[\].*takes a batch"),
        (lambda obs: obs, BOX, r"continuous actions \[B, 2\]"),
        (lambda obs: None, THREE, "None, which is not an array"),
        (lambda obs: (cycle(obs), None), THREE, "not an array"),
        (lambda obs: ["left"] * len(obs), THREE, "unknown action 'left' at row 0"),
        (fails_once, THREE, r"row 7777.*TypeError.*test_policy.py, line \d+"),
        (lambda obs: int(obs.item() > 0), THREE, r"rows 0 to \d+.*batch of observations: float64\[B, 1\]"),
    ],
)
def test_bad_output_names_the_policy_the_row_and_the_remedy(function, spec, message):
    with pytest.raises(InputError, match=f"Policy 'mine' .*{message}"):
        load_policy(function).renamed("mine").distribution(ROWS, spec)
