"""Tests while a policy trains, the rows that they log, and fine-tuning."""

import dataclasses
import json
import time

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from acme.utils.loggers import InMemoryLogger

import acme_ext
from acme_ext._utils import watchdog
from acme_ext.agents import ActionNoise, BuiltAgent, NetworkAlgorithm, ReplayAlgorithm, TaskSpec
from acme_ext.cli.main import main
from acme_ext.errors import InputError, InputWarning
from acme_ext.learners import TD3Learner
from acme_ext.networks import CriticNetwork, PolicyNetwork
from tests.agents.worlds import Dial

SMALL = {"hidden_sizes": [16], "batch_size": 64, "learning_rate": 0.01, "discount": 0.5}
STATES = np.float32([[-0.7], [0.7]])


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    acme_ext.rollout(Dial, lambda x: 20 + 0 * x, episodes=100, exploration=0.5, save=path)
    return path


@pytest.fixture(scope="module")
def offline(log, tmp_path_factory):
    folder, logger = tmp_path_factory.mktemp("offline"), InMemoryLogger()
    watching = {"eval_env": Dial, "eval_every": 200, "logger": logger}
    policy = acme_ext.train(
        "awac", log, steps=500, held_out=0, conservative_weight=0.3, out=folder, **watching, **SMALL
    )
    return policy, folder, logger.data


def test_a_logger_gets_the_rows_of_the_curve(offline):
    policy, folder, rows = offline
    pd.testing.assert_frame_equal(pd.DataFrame(rows), pd.read_csv(folder / "metrics.csv"))
    tests = [row for row in rows if "test_return" in row]
    assert [row["steps"] for row in tests] == [200, 400, 500]
    assert tests[-1]["test_return"] == pytest.approx(policy.test.mean_return, rel=1e-4)
    assert json.loads((folder / "results.json").read_text())["mean_return"] == policy.test.mean_return


def test_tests_leave_a_policy_from_a_log_as_it_would_be(log, offline):
    unwatched = acme_ext.train("awac", log, steps=500, held_out=0, conservative_weight=0.3, **SMALL)
    np.testing.assert_array_equal(unwatched(STATES), offline[0](STATES))
    np.testing.assert_allclose(unwatched(STATES), 20 + 5 * STATES, atol=2)


def test_fine_tuning_goes_on_from_the_critics_and_resumes_exactly(log, offline, tmp_path):
    before, folder, rows = offline
    logger, options = InMemoryLogger(), {"start_from": folder, "keep": "last", "learning_rate": 0.001, "steps": 60}
    after = acme_ext.train("awac", log, Dial, logger=logger, **options)
    assert logger.data[0]["steps"] == 0 and "test_return" in logger.data[0]
    assert logger.data[1]["critic_loss"] < 3 * rows[-1]["critic_loss"] < rows[0]["critic_loss"]
    assert logger.data[-1]["learner_steps"] == 60
    assert 0 < abs(after(STATES) - before(STATES)).max() < 1

    class Interrupting(InMemoryLogger):
        def write(self, data):
            if data["steps"] > 30:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        acme_ext.train("awac", log, Dial, out=tmp_path, logger=Interrupting(), **options)
    np.testing.assert_array_equal(acme_ext.train("awac", log, Dial, out=tmp_path, **options)(STATES), after(STATES))
    np.testing.assert_allclose(
        tf.saved_model.load(str(tmp_path / "snapshots/policy"))(STATES), after(STATES), rtol=1e-5
    )


@pytest.mark.slow
def test_fine_tuning_learns_what_the_log_could_not_teach(tmp_path):
    acme_ext.rollout("gymnasium:CartPole-v1", "uniform", episodes=2, save=tmp_path / "log.parquet")
    options = {"hidden_sizes": [32], "held_out": 0, "learning_rate": 0.005, "conservative_weight": 0}
    before = acme_ext.train("cql", tmp_path / "log.parquet", steps=1, out=tmp_path / "run", **options)
    after = acme_ext.train(
        "cql",
        tmp_path / "log.parquet",
        "gymnasium:CartPole-v1",
        start_from=tmp_path / "run",
        steps=2500,
        eval_every=500,
        eval_episodes=5,
    )
    assert after.evaluation.mean_return > 2 * acme_ext.rollout("gymnasium:CartPole-v1", before, episodes=5).mean_return


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithm": "iql"}, "no run of iql on a log"),
        ({"algorithm": "bc"}, "cannot go on learning online"),
        ({"data": {"obs": [0.0], "action": [0.5], "reward": [0], "terminated": [1]}}, "learned from another log"),
        ({"env": "gymnasium:CartPole-v1"}, "The log's actions are"),
        ({"env": "gymnasium:Pendulum-v1"}, "observations are not the log's"),
        ({"hidden_sizes": [8]}, "The networks are those of"),
        ({"start_from": None}, "give --eval_env.*give --start_from too"),
        ({"actors": 2}, "actors has no effect in fine-tuning"),
    ],
)
def test_fine_tuning_refuses_what_does_not_fit(log, offline, changes, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train(**{"algorithm": "awac", "data": log, "env": Dial, "start_from": offline[1]} | changes)


def test_fine_tuning_starts_at_the_rate_where_the_run_ended():
    task = TaskSpec(None, None, None, reward_scale=1.0, online=False, earlier_updates=2000)
    rate = NetworkAlgorithm(steps=10_000, learning_rate=1.0).schedule(task)
    assert [float(rate(tf.constant(2000.0 + x))) for x in (0, 500, 1000)] == pytest.approx([0, 0.5, 1], abs=0.02)


def test_fine_tuning_refuses_actions_in_other_units(log, offline):
    class Small(Dial):
        def action_spec(self):
            return super().action_spec().replace(minimum=-0.01, maximum=0.01)

    with pytest.raises(InputError, match="lie outside the environment's"):
        acme_ext.train("awac", log, Small, start_from=offline[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_every": 10}, "without --eval_env"),
        ({"keep": "best"}, "keeps its last policy"),
        ({"keep": "first"}, "keep is 'first'"),
        ({"logger": InMemoryLogger}, "Give an instance"),
        ({"eval_env": "gymnasium:Pendulum-v1"}, "cannot play in eval_env"),
        ({"dueling": False}, "dueling has no effect on continuous cql"),
    ],
)
def test_options_that_cannot_be_used_on_a_log(log, options, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train("cql", log, held_out=0, hidden_sizes=[4], **options)


@pytest.mark.parametrize("algorithm", ["cql", "rebrac"])
def test_the_command_trains_from_a_log_of_continuous_actions(algorithm, log, tmp_path):
    own = "--action_samples=2" if algorithm == "cql" else "--critic_penalty=0.1"
    flags = [f"--algorithm={algorithm}", f"--data={log}", "--held_out=0", "--hidden_sizes=4", "--steps=5", own]
    assert main(["train", *flags, "--eval_env=tests.agents.worlds:Dial", "--eval_every=5", f"--out={tmp_path}"]) == 0
    assert pd.read_csv(tmp_path / "metrics.csv").test_return.notna().tolist() == [True]


def test_a_test_that_hangs_is_left_out(log, monkeypatch):
    class Stuck(Dial):
        calls = 0

        def step(self, action):
            Stuck.calls += 1
            if Stuck.calls == 2:  # The first shows that the environment fits.
                time.sleep(600)
            return super().step(action)

    monkeypatch.setitem(watchdog.SECONDS, "step", 3)
    logger = InMemoryLogger()
    with pytest.warns(InputWarning, match="step did not return within 3 s"):
        acme_ext.train("bc", log, steps=2, held_out=0, eval_env=Stuck, eval_every=1, logger=logger)
    assert ["test_return" in row for row in logger.data] == [False, True]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mine(ReplayAlgorithm):
    """An online algorithm, from public names alone."""

    name, actions = "mine", "continuous"

    def build(self, task, dataset, **options):
        policy = PolicyNetwork(task.actions, self.hidden, scaling=task.scaling, seed=self.seed)
        critics = [CriticNetwork(task.actions, self.hidden, scaling=task.scaling, seed=seed) for seed in (1, 2)]
        options |= {"action_spec": task.actions, "learning_rate": self.schedule(task)}
        learner = TD3Learner(policy, critics, self.discount, dataset, **options)
        return BuiltAgent(learner, policy, ActionNoise(policy, task.actions, 0.3))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["sac", "td3", Mine])
def test_online_algorithms_learn(algorithm):
    options = SMALL | {"hidden_sizes": [32, 32], "min_observations": 200, "steps": 1200}
    policy = acme_ext.train(algorithm, env=Dial, keep="last", eval_episodes=3, **options)
    np.testing.assert_allclose(policy(STATES), 20 + 5 * STATES, atol=1.5)
    assert policy.evaluation.episodes == 3
