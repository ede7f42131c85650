import numpy as np
import pytest
from dm_env import specs

from acme_ext.agents import OUProcess
from acme_ext.agents.exploration import ActionNoise, EpsilonGreedy, ParameterNoise
from acme_ext.networks import GreedyPolicy, PolicyNetwork, QNetwork, create_variables

BOX, SEEN = specs.BoundedArray((1,), np.float32, 10, 30), np.ones(2, np.float32)


def built(network):
    create_variables(network, [specs.Array((2,), np.float32)])
    return network


def test_the_ou_process_has_its_stationary_mean_spread_and_memory():
    process = OUProcess(4000, mu=1.0)
    *_, before, after = (process.noise() for _ in range(60))
    assert after.mean() == pytest.approx(1, abs=0.01)
    assert after.std() == pytest.approx(0.1 / np.sqrt(1 - 0.85**2), rel=0.05)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(0.85, abs=0.02)


@pytest.mark.parametrize("theta", [0.15, 1.0])
def test_action_noise_is_a_share_of_half_the_range(theta):
    noise, rng = ActionNoise(built(PolicyNetwork(BOX, [4])), BOX, 0.2, theta), np.random.default_rng(0)
    noise.begin_episode(rng)
    assert np.std([noise.act(SEEN, 0, rng) for _ in range(600)]) == pytest.approx(2, rel=0.2)


def test_parameter_noise_adapts_to_its_scale_and_leaves_the_policy_alone():
    policy, rng, shifts = built(PolicyNetwork(BOX, [8])), np.random.default_rng(0), []
    noise, clean = ParameterNoise(policy, BOX, 0.2), policy(SEEN[None]).numpy()
    for _ in range(60):
        noise.begin_episode(rng)
        shifts.append(noise.act(SEEN, 0, rng) - clean)
    assert 1 < np.median(np.abs(shifts[20:])) < 4
    assert policy(SEEN[None]) == clean


def test_epsilon_falls_to_its_floor():
    policy, rng = built(GreedyPolicy(QNetwork(4, [4]))), np.random.default_rng(0)
    explorer, best = EpsilonGreedy(policy, specs.DiscreteArray(4), 0.2, decay_steps=100), int(policy(SEEN[None])[0])
    for step, epsilon in [(0, 1), (50, 0.5), (1000, 0.2)]:
        strayed = np.mean([explorer.act(SEEN, step, rng) != best for _ in range(400)])
        assert strayed == pytest.approx(0.75 * epsilon, abs=0.06)
