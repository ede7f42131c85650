import csv
import json

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import acme_ext
from acme_ext.errors import InputError, InputWarning
from acme_ext.workflows.train.online.best_policy import rollout_size
from tests.environments.test_atari import needs_atari

PONG = "gymnasium:ALE/Pong-v5"


def stripes(which, side):
    """Two pictures, one with the even columns lit and one with the odd. Their thumbnails are the same."""
    lit = np.arange(side) % 2 == np.asarray(which)[..., None, None, None]
    return np.broadcast_to(255 * lit, (*np.shape(which), 1, side, side)).astype(np.uint8)


class Stripes(gymnasium.Env):
    """Pays 10 for naming the picture."""

    observation_space = gymnasium.spaces.Box(0, 255, (1, 36, 36), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._which = self.np_random.integers(2)
        return stripes(self._which, 36), {}

    def step(self, action):
        return stripes(0, 36), 10.0 * (action == self._which), True, False, {}


@pytest.mark.slow
def test_dqn_takes_the_nature_network_and_reports_rewards_that_it_learns_clipped(tmp_path):
    options = {"steps": 120, "min_observations": 40, "observations_per_step": 1, "batch_size": 8}
    policy = acme_ext.train("dqn", env=Stripes, clip_rewards=True, out=tmp_path, **options)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config.items() >= {"encoder": "nature", "hidden_sizes": [512], "dueling": False, **options}.items()
    assert config["clip_rewards"] and policy.evaluation.mean_return == 10
    rows = csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines())
    assert {float(row["episode_return"]) for row in rows} == {0, 10}
    snapshot = tf.saved_model.load(str(tmp_path / "snapshots" / "policy"))
    np.testing.assert_allclose(snapshot.q_values(stripes([0, 1], 36)), np.eye(2), atol=0.2)


def test_on_a_log_the_nature_network_sees_what_a_thumbnail_would_lose():
    which, actions = np.tile([0, 0, 1, 1], 4), np.tile([0, 1], 8)
    log = acme_ext.Dataset(
        observations=stripes(which, 50),
        actions=actions,
        num_actions=2,
        rewards=1.0 * (which == actions),
        next_observations=stripes(which, 50),
        episode_lengths=np.ones(16, int),
        terminated=np.ones(16, bool),
    )
    with pytest.warns(InputWarning, match="overrates"):
        policy = acme_ext.train("dqn", log, steps=40, batch_size=8, held_out=0)
    np.testing.assert_allclose(policy.network.q_values(stripes([0, 1], 50)), np.eye(2), atol=0.3)


def test_the_nature_network_refuses_observations_without_a_large_image():
    with pytest.raises(InputError, match=r"sides of 36 or more.*\[10, 5\]"):
        acme_ext.train("dqn", env="bsuite:catch/0", encoder="nature")


def test_only_an_atari_run_is_judged_in_proportion_to_its_length():
    assert rollout_size("gymnasium:CartPole-v1", 27_000, 2000) == {"episodes": 20}
    assert rollout_size(PONG, 27_000, 2000) == {"episodes": 3, "horizon": 2000}
    assert rollout_size(PONG, 27_000, 50_000_000) == {"episodes": 20, "horizon": None}


@needs_atari
def test_dqn_trains_in_a_real_game(tmp_path):
    options = {"steps": 40, "min_observations": 30, "batch_size": 2, "time_limit": 20}
    policy = acme_ext.train("dqn", env=PONG, **options, out=tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["encoder"], config["clip_rewards"]) == ("nature", True)
    assert sum(np.prod(variable.shape) for variable in policy.network.trainable_variables) == 1_693_362 - 12 * 513
    assert set(policy.evaluation.episode_lengths) == {20}
