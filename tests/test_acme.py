"""Our learners among Acme's own parts, on real Reverb servers."""

import types

import acme
import dm_env
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme import specs
from acme.agents.agent import Agent
from acme.agents.tf.actors import FeedForwardActor
from acme.tf.variable_utils import VariableClient
from acme.utils.loggers import NoOpLogger

import acme_ext
from acme_ext import learners
from acme_ext.networks import ValueFunction, create_variables
from acme_ext.replay import enable_reverb, make_replay
from tests.learners.problems import Fixed, dfiv

pytestmark = pytest.mark.filterwarnings("ignore:Reverb's server listens")

TABLE = "priority_table"
DISCRETE = specs.DiscreteArray(2)
CONTINUOUS = specs.BoundedArray((1,), np.float32, -1, 1)
QUICK = {"checkpoint": False, "jit_compile": False}


class Clock(dm_env.Environment):
    """Three steps, each of which pays 1 plus the action. The observation is the step, one-hot."""

    def __init__(self, actions):
        self._actions = actions

    def reset(self):
        self._step = 0
        return dm_env.restart(self._observe())

    def step(self, action):
        self._step += 1
        timestep = dm_env.termination if self._step == 3 else dm_env.transition
        return timestep(1.0 + float(np.sum(action)), self._observe())

    def _observe(self):
        return np.eye(4, dtype=np.float32)[self._step]

    def observation_spec(self):
        return specs.Array((4,), np.float32)

    def action_spec(self):
        return self._actions


class Critic(snt.Module):
    def __init__(self):
        super().__init__()
        self.layer = linear(1, start=0.1)

    def __call__(self, observation, action):
        return self.layer(tf.concat([observation, snt.flatten(tf.cast(action[:, None], tf.float32))], axis=1))


def linear(size, start=0.0):
    return snt.Linear(size, w_init=snt.initializers.Constant(start))


def greedy(network):
    return lambda observation: tf.argmax(network(observation), axis=1, output_type=tf.int32)


def always_one(observation):
    return tf.ones_like(observation[:, 0], tf.int32)


def dqn(dataset, **options):
    return learners.DQNLearner(linear(2), linear(2), 0.9, 0.2, 0.01, 5, dataset, **QUICK, **options)


def ddpg(dataset, **options):
    return learners.DDPGLearner(linear(1), Critic(), linear(1), Critic(), 0.9, 5, dataset, **QUICK, **options)


def cql(dataset):
    return learners.CQLLearner(linear(2), linear(2), 0.9, dataset, **QUICK)


def td3_bc(dataset):
    return learners.TD3BCLearner(linear(1), [Critic(), Critic()], 0.9, dataset, action_spec=CONTINUOUS, **QUICK)


def bc(dataset):
    return learners.BCLearner(linear(2), dataset, **QUICK)


def run(environment, actor, episodes):
    acme.EnvironmentLoop(environment, actor, logger=NoOpLogger()).run(num_episodes=episodes)


@pytest.fixture
def serve():
    """Returns a function that sets up a server, an adder and a dataset with nothing of ours but the bridge."""
    reverb = pytest.importorskip("reverb")
    from acme.adders.reverb import NStepTransitionAdder
    from acme.datasets import make_reverb_dataset

    enable_reverb()
    servers = []

    def start(environment):
        signature = NStepTransitionAdder.signature(acme.make_environment_spec(environment))
        sampler, remover = reverb.selectors.Prioritized(1.0), reverb.selectors.Fifo()
        table = reverb.Table(TABLE, sampler, remover, 1000, reverb.rate_limiters.MinSize(1), signature=signature)
        servers.append(reverb.Server([table]))
        client = servers[-1].localhost_client()
        dataset = make_reverb_dataset(client.server_address, batch_size=32, num_parallel_calls=1)
        return types.SimpleNamespace(client=client, adder=NStepTransitionAdder(client, 1, 0.9), dataset=dataset)

    yield start
    for server in servers:
        server.stop()


@pytest.mark.parametrize(
    ("build", "actions", "name"),
    [
        (dqn, DISCRETE, "network"),
        (cql, DISCRETE, "network"),
        (bc, DISCRETE, "network"),
        (ddpg, CONTINUOUS, "policy"),
        (td3_bc, CONTINUOUS, "policy"),
    ],
)
def test_a_control_learner_runs_in_an_agent_of_acmes_parts(serve, build, actions, name):
    environment = Clock(actions)
    replay = serve(environment)
    prioritised = build in (dqn, ddpg)
    learner = build(replay.dataset, **{"replay_client": replay.client} if prioritised else {})
    network = linear(2 if actions is DISCRETE else 1)
    create_variables(network, [environment.observation_spec()])
    client = VariableClient(learner, {name: network.variables})
    actor = FeedForwardActor(greedy(network) if actions is DISCRETE else network, replay.adder, client)

    run(environment, Agent(actor, learner, min_observations=6, observations_per_step=1), episodes=5)
    actor.update(wait=True)

    assert learner.num_steps == 10
    assert network.w.numpy().any()
    for acting, learned in zip(network.variables, learner.get_variables([name])[0], strict=True):
        np.testing.assert_array_equal(acting, learned)
    priorities = {sample.info.priority for sample in replay.client.sample(TABLE, 50, emit_timesteps=False)}
    assert (priorities != {1.0}) == prioritised


@pytest.mark.parametrize("name", ["fqe", "dfiv"])
def test_an_evaluation_learner_finds_the_true_value_from_acmes_dataset(serve, name):
    environment = Clock(DISCRETE)
    replay = serve(environment)
    run(environment, FeedForwardActor(always_one, replay.adder), episodes=1)
    if name == "fqe":
        options = {"learning_rate": 0.1, "target_update_rate": 0.5}
        learner = learners.FQELearner(Critic(), always_one, 0.9, replay.dataset, **options, **QUICK)
        learner.run(200)
    else:
        features = [Fixed(lambda observation, _: observation, 4) for _ in range(2)]
        value_func = ValueFunction(features[0])
        learner = dfiv(value_func, features[1], always_one, replay.dataset, stage1_reg=1e-5, stage2_reg=1e-5, **QUICK)
        learner.run(2)
    start = environment.reset().observation[None]
    assert learner.value_func(start, always_one(start)).numpy().item() == pytest.approx(2 * (1 + 0.9 + 0.81), rel=0.05)


def test_acmes_dqn_runs_beside_ours_and_evaluate_takes_its_snapshot(tmp_path, monkeypatch):
    pytest.importorskip("reverb")
    from acme.agents.tf.dqn import DQN

    monkeypatch.setenv("HOME", str(tmp_path))  # Acme's learner snapshots under ~/acme, after its first step.
    enable_reverb()
    environment = Clock(DISCRETE)
    spec = acme.make_environment_spec(environment)
    network = snt.Linear(2, b_init=lambda shape, dtype: tf.constant([0.0, 5.0], dtype), w_init=tf.zeros)
    stock = DQN(spec, network, batch_size=8, samples_per_insert=8, min_replay_size=8, n_step=1, logger=NoOpLogger())
    with make_replay("reverb", spec, capacity=100, priority_exponent=0.6) as replay:
        learner = dqn(replay.dataset(8), replay_client=replay)
        ours = Agent(FeedForwardActor(always_one, replay.adder(2, 0.9)), learner, 8, observations_per_step=1)
        for agent in [stock, ours] * 2:
            run(environment, agent, episodes=2)
        assert len(set(next(iter(replay.dataset(100))).info.probability)) > 1
    assert learner.num_steps == 5 and network.w.numpy().any()

    actions = np.random.default_rng(0).integers(2, size=300)
    clock = np.tile([0, 1, 2], 100)
    log = acme_ext.Dataset(
        observations=np.eye(4, dtype=np.float32)[clock],
        actions=actions,
        rewards=1.0 + actions,
        next_observations=np.eye(4, dtype=np.float32)[clock + 1],
        episode_lengths=[3] * 100,
        terminated=[True] * 100,
        num_actions=2,
    )
    (snapshot,) = tmp_path.glob("acme/**/snapshots/network")
    report = acme_ext.evaluate(
        log, {"stock": str(snapshot)}, policy_output="q_values", estimator="fqe", steps=250, discount=0.9
    )
    assert report["stock"].value == pytest.approx(2 * (1 + 0.9 + 0.81), rel=0.05)
