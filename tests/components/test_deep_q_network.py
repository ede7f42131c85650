import inspect

import numpy as np
import pytest
import tensorflow as tf

from acme_ext.agents import DeepQNetwork
from acme_ext.errors import InputError
from acme_ext.saving import Checkpointer, Snapshotter

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")


def small(**options):
    return DeepQNetwork(2, 1, 1, 4, **{"n_lstm_step": 2, "batch_size": 8, "seed": 0} | options)


def values(module):
    return np.concatenate([variable.numpy().ravel() for variable in module.variables])


def test_the_arguments_and_their_defaults():
    parameters = inspect.signature(DeepQNetwork).parameters.values()
    assert " ".join(str(p.replace(annotation=p.empty)) for p in parameters if p.kind != p.KEYWORD_ONLY) == (
        "n_actions n_features n_lstm_features n_time learning_rate=0.01 reward_decay=0.9 e_greedy=0.99 "
        "replace_target_iter=200 memory_size=500 batch_size=32 e_greedy_increment=0.00025 n_lstm_step=10 "
        "dueling=True double_q=True N_L1=20 N_lstm=20"
    )


def test_late_transitions_train_on_the_past_that_choose_action_saw():
    agent, rng = small(n_lstm_step=3, e_greedy=1.0, e_greedy_increment=None), np.random.default_rng(0)
    loads, actions = [0, 0, 0, *rng.integers(2, size=12)], []
    for t in range(12):
        actions.append(agent.choose_action([t]))
        agent.update_lstm([loads[t + 3]])
    for t in rng.permutation(11):
        agent.store_transition([t], [loads[t + 2]], float(actions[t]), -t, [t + 1], [loads[t + 3]])
    agent.store_transition([11], np.c_[loads[11:14]], actions[11], -11, [12], np.c_[loads[12:15]])

    batch = agent.memory.sample(200).data
    steps = -batch.reward.astype(int)
    assert len(set(steps)) == agent.memory_counter == 12
    assert batch.observation["history"][..., 0].tolist() == [loads[t : t + 3] for t in steps]
    assert batch.next_observation["history"][..., 0].tolist() == [loads[t + 1 : t + 4] for t in steps]
    seen = np.concatenate([entry["q_value"] for entry in agent.store_q_value])
    np.testing.assert_allclose(agent.network(batch.observation), seen[steps], atol=1e-5)


def recall(agent, blank):
    """Trains the agent to name the load of three steps ago. Returns how often it then does."""
    rng = np.random.default_rng(0)
    cues = rng.integers(2, size=900)
    loads, right = np.zeros(900) if blank else 2.0 * cues - 1, []
    agent.update_lstm(loads[0])
    for t in range(899):
        action = agent.choose_action([0], explore=t < 600)
        agent.update_lstm(loads[t + 1])
        right.append(action == cues[t - 3])
        if t < 600:
            agent.store_transition([0], loads[t], action, right[-1], [0], loads[t + 1], terminated=True)
            agent.learn()
    return np.mean(right[600:])


@pytest.mark.slow
def test_it_solves_a_task_that_needs_its_history_and_fails_with_a_blank_one():
    assert recall(small(n_lstm_step=4, batch_size=32), blank=False) > 0.95
    assert recall(small(n_lstm_step=4, batch_size=32), blank=True) < 0.6


def test_learning_from_one_terminal_transition():
    agent = small(replace_target_iter=3, e_greedy=0.5, e_greedy_increment=0.2)
    agent.learn()
    assert (agent.learn_step_counter, agent.epsilon, agent.cost) == (0, 0, None)

    agent.store_transition([1], [1], 1, 2.0, [1], [1], terminated=True)
    before = values(agent.network)
    with tf.GradientTape() as tape:
        loss = (agent.network(agent.memory.sample(1).data.observation)[0, 1] - 2) ** 2 / 2
    gradient = np.concatenate([np.ravel(part) for part in tape.gradient(loss, agent.network.variables)])
    agent.learn()
    assert agent.cost == pytest.approx(float(loss), rel=1e-4)
    step = 0.01 * gradient / np.sqrt(0.9 + 0.1 * gradient**2)  # RMSProp, with its accumulator starting at 1.
    np.testing.assert_allclose(values(agent.network), before - step, atol=1e-6)

    history = []
    for _ in range(3):
        agent.learn()
        synchronised = np.array_equal(values(agent.learner.state["target_network"]), values(agent.network))
        history.append((agent.epsilon, synchronised))
    assert history == [(0.4, False), (0.5, False), (0.5, True)]


def test_epsilon_is_the_chance_of_acting_greedily_and_the_log_of_values_is_bounded():
    agent, batch = small(memory_size=5), np.ones((2000, 1))
    best = agent.choose_action([1], explore=False)
    for agent.epsilon, share in [(0, 0.5), (0.6, 0.8), (1, 1)]:
        assert np.mean(agent.choose_action(batch) == best) == pytest.approx(share, abs=0.03)
    assert len(agent.store_q_value) == 5
    assert agent.choose_action(batch[:0]).shape == (0,)


def test_the_stores_grow_by_whole_episodes():
    agent = small()
    agent.do_store_reward(1, 2, -3)
    agent.do_store_action(0, 0, 1)
    agent.do_store_delay(0, 3, 7)
    assert np.array_equal(agent.reward_store, [[0, 0, 0, 0], [0, 0, -3, 0]])
    assert np.array_equal(agent.action_store, [[1, -1, -1, -1]])
    assert np.array_equal(agent.delay_store, [[0, 0, 0, 7]])


@pytest.mark.slow
def test_it_resumes_exactly_with_a_transition_outstanding_and_its_snapshot_acts_alike(tmp_path):
    def go(agent, steps):
        for t in steps:
            agent.do_store_action(t // 4, t % 4, agent.choose_action([t]))
            agent.update_lstm([t + 1])
            if t >= 2:
                agent.store_transition([t - 2], [t - 2], t % 2, -t, [t - 1], [t - 1])
            agent.learn()
        logged = [entry["q_value"].tolist() for entry in agent.store_q_value]
        return values(agent.network).tolist(), np.ravel(agent.action_store).tolist(), logged, agent.memory_counter

    first, second = small(e_greedy_increment=0.1), small(e_greedy_increment=0.1, seed=1)
    go(first, range(8))
    Checkpointer({"agent": first}, directory=tmp_path).save(force=True)
    assert Checkpointer({"agent": second}, directory=tmp_path).restored
    assert go(first, range(8, 16)) == go(second, range(8, 16))

    Snapshotter({"policy": first.policy}, directory=tmp_path).save(force=True)
    snapshot, rows = tf.saved_model.load(str(tmp_path / "snapshots/policy")), np.linspace(-30, 30, 9)[:, None]
    inputs = {"observation": rows, "history": np.array([first.lstm_history] * 9)}
    np.testing.assert_array_equal(snapshot(inputs), first.choose_action(rows, explore=False))
    np.testing.assert_allclose(snapshot.q_values(inputs), first.network(inputs), atol=1e-4)


def test_bad_input_is_refused_by_name():
    agent = small()
    for call, message in [
        (lambda: small(e_greedy=2), "e_greedy is 2"),
        (lambda: agent.choose_action([1, 2]), "observation has the shape"),
        (lambda: agent.choose_action([[1], [1, 2]]), "observation is"),
        (lambda: agent.update_lstm([np.nan]), "lstm_s holds NaN"),
        (lambda: agent.store_transition([0], np.ones((3, 1)), 0, 0, [0], [0]), "lstm_s has the shape"),
        (lambda: agent.store_transition([0], [0], 2, 0, [0], [0]), "from 0 to 1"),
        (lambda: agent.store_transition([0], [0], 0.5, 0, [0], [0]), "a is 0.5"),
        (lambda: agent.do_store_delay(0, 4, 1), "Raise n_time"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert agent.memory_counter == len(agent.memory) == 0


def test_agents_differ_unless_they_are_given_one_seed():
    first, second = (DeepQNetwork(2, 1, 1, 4, n_lstm_step=1) for _ in range(2))
    assert not np.array_equal(values(first.network), values(second.network))
    assert not np.array_equal(first.choose_action(np.zeros((99, 1))), second.choose_action(np.zeros((99, 1))))
    np.testing.assert_array_equal(values(small().network), values(small().network))


def test_the_stores_take_keywords_and_only_numbers():
    agent = small()
    for name in ("reward", "action", "delay"):
        record, store = getattr(agent, f"do_store_{name}"), getattr(agent, f"{name}_store")
        record(episode=0, time=1, value=0.1)
        with pytest.raises(InputError, match="value is None"):
            record(1, 1, None)
        assert [row[1] for row in store] == [0.1]


@pytest.mark.parametrize("name", ["dueling", "double_q"])
def test_a_flag_is_true_or_false(name):
    with pytest.raises(InputError, match=f"{name} is None"):
        small(**{name: None})
