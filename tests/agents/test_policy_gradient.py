import acme
import dm_env
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree
from acme import types
from acme.utils import loggers
from dm_env import specs
from hypothesis import given, settings
from hypothesis import strategies as st

import acme_ext
from acme_ext.agents import ActorCriticAgent, PGAgent, make_agent
from acme_ext.agents.pg import to_episode_ends
from acme_ext.errors import InputError
from acme_ext.saving import Checkpointer
from tests.agents.worlds import Dial, Doors
from tests.learners.problems import linear


class Fork(dm_env.Environment):
    """Action 0 pays 2 and ends the episode. Action 1 pays 1, and a time limit cuts it with `discount` still to come."""

    def __init__(self, discount=1.0):
        self._discount = discount

    def reset(self):
        return dm_env.restart(np.ones(1))

    def step(self, action):
        return dm_env.truncation(1.0, np.ones(1), self._discount) if action else dm_env.termination(2.0, np.ones(1))

    def observation_spec(self):
        return specs.Array((1,), np.float64)

    def action_spec(self):
        return specs.DiscreteArray(2)


DOORS, DIAL, FORK = (acme.make_environment_spec(world()) for world in (Doors, Dial, Fork))
SMALL = {"hidden_sizes": [8]}


def play(agent, world, episodes):
    acme.EnvironmentLoop(world, agent, logger=loggers.NoOpLogger()).run(episodes)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.floats(0, 1))
def test_returns_equal_the_sums_written_out(lengths, gamma):
    ends = np.cumsum(lengths)
    rows, (rewards, discounts) = np.arange(ends[-1]), np.random.default_rng(0).uniform(size=(2, ends[-1]))
    long = to_episode_ends(types.Transition(rows, rows, rewards, discounts, rows + 1), ends, gamma)
    for row, end in zip(rows, np.repeat(ends, lengths), strict=True):
        total = sum(np.prod(gamma * discounts[row:later]) * rewards[later] for later in range(row, end))
        assert long.reward[row] == pytest.approx(total)
        assert long.discount[row] == pytest.approx(gamma ** (end - row - 1) * np.prod(discounts[row:end]))
        assert long.next_observation[row] == end


@pytest.mark.parametrize(("discount", "best"), [(1.0, 1), (0.0, 0)])
def test_pg_tells_a_time_limit_from_an_end(discount, best):
    agent = PGAgent(FORK, learning_rate=0.03, **SMALL)
    play(agent, Fork(discount), 150)
    assert agent.discount == agent.discount_factor == 0.95
    assert agent.policy.probabilities(np.ones((1, 1)))[0, best] > 0.9


def test_pg_updates_once_an_episode_with_one_graph_for_every_length():
    traces = []
    policy = snt.Sequential([lambda x: traces.append(x) or x, linear([[0, 0]], np.float64)])
    agent, x = PGAgent(FORK, policy, **SMALL), np.ones(1)
    for length in range(1, 8):
        agent.observe_first(dm_env.restart(x))
        for step in range(1, length + 1):
            agent.observe(agent.select_action(x), (dm_env.termination if step == length else dm_env.transition)(1.0, x))
            agent.update()
            assert agent.learner.num_steps == length - (step < length)
        if length == 1:
            traces.clear()
    assert not traces


def test_pg_finds_the_best_continuous_action_and_keeps_to_the_bounds():
    class StrictDial(Dial):
        def step(self, action):
            return super().step(self.action_spec().validate(action))

    agent = make_agent("pg", DIAL, steps=2400, batch_size=16, discount=0, learning_rate=0.03, **SMALL)
    play(agent, StrictDial(), 600)
    x = np.array([[-0.6], [0.0], [0.6]])
    np.testing.assert_allclose(agent.policy(x), 20 + 5 * x, atol=1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: PGAgent(DOORS, batch_size=10, steps=120, **SMALL),
        lambda: ActorCriticAgent(DOORS, actor_kwargs=SMALL, critic_kwargs={"min_observations": 20, **SMALL}),
        lambda: make_agent("dqn", DOORS, min_observations=20, **SMALL),
    ],
    ids=["pg", "actor_critic", "dqn"],
)
def test_resumes_exactly_with_steps_still_to_learn_from(build, tmp_path):
    def carry_on(agent):
        play(agent, Doors(), 25)
        return [variable.numpy() for variable in agent.policy.trainable_variables]

    first, second = build(), build()
    early = carry_on(first)
    Checkpointer({"agent": first}, directory=tmp_path).save(force=True)
    assert Checkpointer({"agent": second}, directory=tmp_path).restored
    for before, whole, resumed in zip(early, carry_on(first), carry_on(second), strict=True):
        np.testing.assert_array_equal(resumed, whole)
        assert not np.array_equal(before, whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("pg", {"steps": 600}), ("actor_critic", {"steps": 2100, "min_observations": 100})],
)
def test_train_learns_without_an_illegal_action_and_leaves_a_snapshot(algorithm, options, tmp_path):
    policy = acme_ext.train(
        algorithm, env=Doors, out=tmp_path, discount=0.5, learning_rate=0.005, hidden_sizes=[32], **options
    )
    assert policy.evaluation.mean_return > 2.4  # Chance gives 1.5.
    seen = tree.map_structure(lambda leaf: leaf[None], Doors().reset().observation)
    snapshot = tf.saved_model.load(str(tmp_path / "snapshots" / "policy"))
    assert snapshot(seen)[0] == seen["observation"]["sign"][0, 0]
    assert snapshot.probabilities(seen)[0, 2] == 0


def test_parts_given_as_instances_are_used_and_advantages_average_0_under_the_actor():
    actor = PGAgent(FORK, linear([[np.log(3), 0]], np.float64), hparams={"discount_factor": 0.9})
    critic = make_agent("dqn", FORK, discount=0.9, **SMALL)
    with ActorCriticAgent(FORK, actor=actor, critic=critic) as agent:
        assert isinstance(agent, acme.Actor)
        assert (agent.actor, agent.critic, agent.discount_factor) == (actor, critic, 0.9)
        gap = np.diff(critic.policy.q_values(np.ones((1, 1)))[0])[0]
        np.testing.assert_allclose(agent._advantages(np.ones((2, 1)), np.arange(2)), [-gap / 4, 3 * gap / 4], rtol=1e-4)
        play(agent, Fork(), 40)
        assert actor.learner.num_steps == 0  # The critic has not begun.
    with pytest.raises(InputError, match="actor was built for other"):
        ActorCriticAgent(DOORS, actor=actor, critic=critic)
    with pytest.raises(InputError, match=r"actor's discount_factor is 0\.9, and the critic's is 0\.95"):
        ActorCriticAgent(FORK, actor=actor)
    with pytest.raises(InputError, match="critic is a PGAgent"):
        ActorCriticAgent(FORK, critic=actor)
    with pytest.raises(InputError, match="critic_kwargs have no effect"):
        ActorCriticAgent(FORK, critic=critic, critic_kwargs={"seed": 1})


def test_parts_are_built_from_hparams_and_keywords():
    hparams = {"actor_hparams": {"discount_factor": 0.5}, "critic_hparams": {"hidden_sizes": [5]}}
    agent = ActorCriticAgent(FORK, hparams=hparams, actor_kwargs=SMALL, critic_kwargs={"discount_factor": 0.5})
    assert agent.discount == agent.actor.discount_factor == agent.critic.discount == 0.5
    for part, width in [(agent.actor, 8), (agent.critic, 5)]:
        assert (1, width) in [tuple(variable.shape) for variable in part.policy.variables]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PGAgent(FORK, hparams={"discount": 0.9}), "unknown key 'discount'"),
        (lambda: PGAgent(FORK, discount_factor="0.9"), "discount_factor is '0.9'"),
        (lambda: PGAgent(FORK, discount_factor=True), "discount_factor is True"),
        (lambda: PGAgent(FORK, discount_factor=1.5), "discount_factor is 1.5"),
        (lambda: PGAgent(FORK, batch_size=2.0), "batch_size is 2.0"),
        (lambda: PGAgent(FORK, hparams={"seed": 1}, seed=2), "seed twice"),
        (lambda: PGAgent(Fork()), "make_environment_spec"),
        (lambda: ActorCriticAgent(Fork()), "make_environment_spec"),
        (lambda: make_agent("dqn", Fork()), "make_environment_spec"),
        (lambda: PGAgent(FORK, hparams=[]), "hparams is"),
        (lambda: PGAgent(FORK, {"seed": 1}), "Give a Sonnet module"),
        (lambda: PGAgent(FORK, linear([[0, 0, 0]], np.float64)), r"logits of shape \[2\]"),
        (lambda: make_agent("pg", FORK, replay="reverb"), "replay has no effect"),
        (lambda: ActorCriticAgent(DIAL), "needs discrete actions"),
        (lambda: ActorCriticAgent(FORK, hparams={"actor_hparam": {}}), "Did you mean actor_hparams"),
        (lambda: ActorCriticAgent(FORK, hparams={"critic_type": "os.system"}), "critic_type is"),
        (lambda: ActorCriticAgent(FORK, actor="PGAgent"), "actor is a str"),
        (lambda: ActorCriticAgent(FORK, critic_kwargs={"dueling": "no"}), "critic.dueling is 'no'"),
        (lambda: ActorCriticAgent(FORK, critic_kwargs={"exploration": 0.1}), "unknown key 'exploration'"),
    ],
)
def test_refuses_by_name(build, message):
    with pytest.raises(InputError, match=message):
        build()
