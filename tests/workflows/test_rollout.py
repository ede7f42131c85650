import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from scipy import stats

import acme_ext
from acme_ext import load_dataset, load_policy, rollout
from acme_ext.errors import InputError, InputWarning
from tests.environments import toys

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")


def ones(observations):
    return np.ones(len(observations), int)


def three_steps():
    return toys.Echo(length=3)


@pytest.mark.parametrize(
    ("options", "value", "ends", "text"),
    [
        ({}, 1.75, (70, 0, 0), "whole episodes.*70 terminated"),
        ({"horizon": 2}, 1.5, (0, 0, 70), "first 2 steps.*70 stopped at the horizon"),
        ({"time_limit": 1, "horizon": 1}, 1, (0, 70, 0), "first 1 step.*70 cut by the time limit of 1 step"),
    ],
)
def test_a_known_value_and_where_episodes_stop(options, value, ends, text, tmp_path):
    with pytest.warns(InputWarning, match="--num_actions=3"):
        result = rollout(three_steps, ones, episodes=70, discount=0.5, save=tmp_path / "log.csv", **options)
    assert (result.value, result.interval) == (value, (value, value))
    assert (result.terminated, result.truncated, result.stopped) == ends
    assert all(part in str(result) for part in text.split(".*"))
    log = load_dataset(tmp_path / "log.csv", num_actions=3)
    assert (log.terminated.sum(), log.returns(0.5).tolist(), set(log.action_probs)) == (ends[0], [value] * 70, {1})
    assert np.array_equal(log.observations[:, 0], log.steps)
    assert np.array_equal(log.next_observations, log.observations + 1)


def test_the_interval_is_students_and_the_seed_decides_it():
    first, again, other = (rollout("gymnasium:CartPole-v1", "uniform", episodes=20, seed=seed) for seed in (0, 0, 1))
    assert first.to_json() == again.to_json() != other.to_json()
    values = (1 - 0.99**first.episode_lengths) / 0.01
    assert first.interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert rollout(three_steps, ones, episodes=1).to_json()["interval"] is None


def test_the_policy_sees_batches():
    sizes = []
    rollout(three_steps, lambda batch: sizes.append(len(batch)) or ones(batch), episodes=61)
    assert sizes == [31] * 3 + [30] * 3


class OwnGenerator(toys.Echo):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def step(self, action):
        return self.clock, self.rng.random(), True, False, {}


@pytest.mark.parametrize("env", [toys.Lottery, lambda: toys.Lottery(seed=7), toys.Lottery(), OwnGenerator])
def test_episodes_differ_however_the_environment_is_seeded(env):
    assert len(set(rollout(env, "uniform", episodes=30).returns)) == 30


def test_only_environments_made_by_the_rollout_are_closed():
    given, made = three_steps(), []
    assert rollout(given, ones, episodes=4).returns.tolist() == [3] * 4
    rollout(lambda: made.append(three_steps()) or made[-1], ones, episodes=4)
    assert not given.closed and [each.closed for each in made] == [True] * 4


def test_an_environments_own_discount_counts():
    result = rollout(lambda: toys.Lottery(discount=0.5), "uniform", episodes=5, discount=0.8)
    assert result.value == pytest.approx(result.mean_return / 2 * 1.4)


def test_limits_that_were_not_asked_for_are_announced(monkeypatch):
    monkeypatch.setattr(sys.modules[rollout.__module__], "_MOST_STEPS", 100)
    with pytest.warns(InputWarning, match="stopped after 100 steps"):
        assert rollout(toys.Echo, ones, episodes=1).mean_return == 100
    with pytest.warns(InputWarning, match="--time_limit=9"):
        assert rollout(toys.Echo, ones, episodes=2, time_limit=4, horizon=9).mean_return == 4


@pytest.mark.parametrize(
    ("policy", "options", "chances"),
    [
        (ones, {"exploration": 0.3}, [0.1, 0.8, 0.1]),
        (lambda x: np.tile([0.5, 0, 0.5], (len(x), 1)), {"exploration": 0.6}, [0.4, 0.2, 0.4]),
        (lambda x: np.tile([3, 1, 2], (len(x), 1)), {"policy_output": "q_values", "action_noise": 0.5}, [1, 0, 0]),
    ],
)
def test_logged_probabilities_are_the_true_ones(policy, options, chances, tmp_path):
    rollout(toys.Echo, policy, episodes=50, horizon=40, save=tmp_path / "log.parquet", **options)
    log = load_dataset(tmp_path / "log.parquet")
    assert np.bincount(log.actions, minlength=3) / 2000 == pytest.approx(chances, abs=0.03)
    assert log.action_probs == pytest.approx(np.take(chances, log.actions))
    assert np.array_equal(log.actions, log.rewards) != ("action_noise" in options)


def test_exploration_keeps_to_legal_actions(tmp_path):
    rollout(toys.Lottery, lambda x: 0 * ones(x["observation"]), episodes=40, exploration=0.5, save=tmp_path / "log")
    log = load_dataset(tmp_path / "log")
    assert set(zip(log.actions, log.action_probs, strict=True)) == {(0, 0.75), (2, 0.25)}


def test_logged_densities(tmp_path):
    def logged(policy, **options):
        rollout(toys.continuous_echo, policy, episodes=50, horizon=20, save=tmp_path / "log", **options)
        return load_dataset(tmp_path / "log")

    log, noise = logged(ones, exploration=0.25), stats.norm(1, 0.5)
    actions = log.actions[:, 0]
    assert actions.max() == 2 and actions.std() == pytest.approx(0.49, abs=0.03)
    assert log.action_probs == pytest.approx(np.where(actions == 2, noise.sf(2), noise.pdf(actions)), rel=1e-5)
    assert set(logged("uniform").action_probs) == {0.25}
    assert logged(ones).action_probs is None


def test_a_policy_that_draws_for_itself_logs_no_probabilities(tmp_path):
    with pytest.warns(InputWarning, match="no action probabilities"):
        rollout(three_steps, lambda x, rng: rng.integers(3, size=len(x)), episodes=10, save=tmp_path / "log")
    assert load_dataset(tmp_path / "log").action_probs is None


def test_a_recurrent_snapshot_starts_each_episode_afresh(tmp_path):
    import sonnet as snt
    import tensorflow as tf

    from acme_ext.networks import create_variables
    from acme_ext.saving import Snapshotter

    class Counter(snt.RNNCore):
        def __call__(self, observation, state):
            return state % 3, state + 1

        def initial_state(self, batch_size):
            return tf.zeros([batch_size], tf.int32)

    core = Counter()
    create_variables(core, [tf.TensorSpec([1])])
    Snapshotter({"policy": core}, directory=tmp_path).save(force=True)
    for policy in (load_policy(tmp_path), core):
        rollout(toys.Echo, policy, episodes=51, horizon=4, save=tmp_path / "log")
        log = load_dataset(tmp_path / "log")
        assert (log.actions.tolist(), set(log.action_probs)) == ([0, 1, 2, 0] * 51, {1})


@pytest.mark.parametrize(
    ("env", "policy", "options", "message"),
    [
        (three_steps, "logged", {}, "^`logged` is known only"),
        (three_steps, lambda x: 5 * ones(x), {}, r"returned 5.*from 0 to 2\.$"),
        (three_steps, ones, {"exploration": 2}, "exploration is 2"),
        (three_steps, ones, {"episodes": 0}, "episodes is 0"),
        (three_steps, lambda x: 1 / 0, {"save": "."}, "a folder"),
        (toys.Lottery, lambda x: 1 / 0, {"save": "log.csv"}, "nested"),
        (lambda: gymnasium.wrappers.TransformReward(three_steps(), lambda r: np.nan), ones, {}, "add up to nan"),
    ],
)
def test_bad_input_is_explained(env, policy, options, message):
    with pytest.raises(InputError, match=message):
        rollout(env, policy, **options)


def test_the_command_logs_a_function_without_tensorflow(tmp_path):
    (tmp_path / "lean.py").write_text("def act(x): return x[:, 2] > 0")
    code = "import sys; from acme_ext.cli.main import main; sys.exit(main() or 'tensorflow' in sys.modules)"
    flags = ["--env=gymnasium:CartPole-v1", "--policy=lean.py:act", "--episodes=5", "--save=log.parquet", "--json"]
    done = subprocess.run([sys.executable, "-c", code, "rollout", *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result, log = json.loads(done.stdout), load_dataset(tmp_path / "log.parquet")
    assert [result["value"], result["mean_return"]] == pytest.approx([log.returns(0.99).mean(), log.returns().mean()])
    assert np.array_equal(log.actions, log.observations[:, 2] > 0)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "own"])
def test_a_vector_environment_steps_all_its_rows_at_once(mode, tmp_path):
    how = {} if mode == "own" else {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    worlds = gymnasium.make_vec("CartPole-v1", 64, **how)
    together = rollout(worlds, "always:1", episodes=100, save=tmp_path / "log.parquet")
    alone = rollout("gymnasium:CartPole-v1", "always:1", episodes=100)
    assert (together.episodes, together.terminated) == (100, 100)
    assert together.mean_return == pytest.approx(alone.mean_return, abs=0.3)
    log = acme_ext.load_dataset(tmp_path / "log.parquet")
    assert (abs(log.next_observations[log.last_rows, 2]) > 0.2).all()  # The pole has fallen, and is not yet reset.
    assert (log.rewards == 1).all()
    assert rollout(worlds, "always:1", episodes=100).returns.tolist() == together.returns.tolist()


def test_a_video_is_not_written_as_parquet(tmp_path):
    with pytest.raises(InputError, match="video/mp4.*RecordVideo"):
        rollout("gymnasium:CartPole-v1", "uniform", save=tmp_path / "x.mp4")
    assert not list(tmp_path.iterdir())


def test_the_score_on_d4rls_scale():
    pytest.importorskip("mujoco")
    played = rollout("gymnasium:Hopper-v5", "uniform", episodes=3)
    assert played.normalized_score == pytest.approx(100 * (played.mean_return + 20.272305) / 3254.572305)
    assert rollout("gymnasium:Hopper-v5", "uniform", episodes=1, horizon=10).normalized_score is None
