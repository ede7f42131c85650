"""SAC, TD3 and their offline kin, on problems whose answers have a closed form."""

import numpy as np
import pytest
from dm_env import specs
from scipy import integrate, stats

from acme_ext import Dataset, learners
from acme_ext.errors import InputError
from acme_ext.networks import CriticNetwork, GaussianPolicy, PolicyNetwork, SquashedGaussianPolicy
from acme_ext.replay import InMemoryBatches

BOX = specs.BoundedArray([1], np.float32, -2, 2)
STATE = np.zeros((1, 1), np.float32)
RNG = np.random.default_rng(0)


def one_state(actions, rewards, length=1):
    """A log whose episodes are cut after `length` steps, or if that is 1, end there."""
    states = np.zeros((len(actions), 1), np.float32)
    ends = {
        "episode_lengths": [length] * (len(actions) // length),
        "terminated": [length == 1] * (len(actions) // length),
    }
    return Dataset(observations=states, next_observations=states, actions=actions[:, None], rewards=rewards, **ends)


def trained(kind, policy, log, steps=1500, discount=0.5, **options):
    critics = [CriticNetwork(BOX, [32, 32], seed=seed) for seed in range(2)]
    rates = {"learning_rate": lambda done: 0.01 * (1.01 - done / steps), "target_update_rate": 0.1}
    batches = InMemoryBatches(log, 128)
    learner = kind(policy, critics, discount, batches, action_spec=BOX, checkpoint=False, **rates, **options)
    learner.run(steps)
    return learner


def q(learner, action):
    return float(learner.state["critic_1"](STATE, np.float32([[action]]))[0])


ANYWHERE = RNG.uniform(-2, 2, 2000)


def test_td3_finds_the_peak_and_its_value():
    policy = PolicyNetwork(BOX, [8])
    learner = trained(learners.TD3Learner, policy, one_state(ANYWHERE, 1 - (ANYWHERE - 1) ** 2, 10), target_noise=0)
    assert policy(STATE).numpy().item() == pytest.approx(1, abs=0.15)
    assert q(learner, 1) == pytest.approx(1 / (1 - 0.5), abs=0.1)


def test_sac_holds_its_entropy_to_the_target_and_counts_it_as_reward():
    """With r = -(a - 0.5)², a Gaussian policy of spread σ has the temperature 2σ², and earns -σ² plus that times H."""
    policy = SquashedGaussianPolicy(BOX, [8])
    learner = trained(
        learners.SACLearner, policy, one_state(ANYWHERE, -((ANYWHERE - 0.5) ** 2), 10), target_entropy=-0.3
    )
    mean, scale = (part.numpy().item() for part in policy.moments(STATE))
    log_slope = integrate.quad(lambda x: stats.norm.pdf(x, mean, scale) * np.log(1 - np.tanh(x) ** 2), -3, 3)[0]
    assert stats.norm.entropy(mean, scale) + log_slope == pytest.approx(-0.3, abs=0.05)
    assert policy(STATE).numpy().item() == pytest.approx(0.5, abs=0.1)
    spread = 2 * np.exp(-0.3) / np.sqrt(2 * np.pi * np.e)
    assert learner.metrics["temperature"] == pytest.approx(2 * spread**2, rel=0.25)
    assert q(learner, 0.5) == pytest.approx(-(spread**2) - 0.3 * 2 * spread**2, abs=0.05)


def test_awac_tilts_the_logged_actions_by_their_advantage():
    """Weights of exp(a / λ) move a Gaussian's mean by σ² / λ."""
    actions = RNG.normal(0, 0.5, 4000)
    mean = PolicyNetwork(BOX, [8])
    trained(learners.AWACLearner, GaussianPolicy(mean, BOX), one_state(actions, actions), temperature=0.5)
    assert mean(STATE).numpy().item() == pytest.approx(0.5, abs=0.08)


def test_rebrac_charges_the_distance_to_the_policy_and_to_the_target():
    """With a reward of 1 the policy takes the mean action, whose squared distance is then the log's variance."""
    policy = PolicyNetwork(BOX, [8])
    log = one_state(RNG.uniform(0, 2, 2000), np.ones(2000), length=1000)
    learner = trained(learners.ReBRACLearner, policy, log, actor_penalty=10, critic_penalty=6, target_noise=0)
    assert policy(STATE).numpy().item() == pytest.approx(1, abs=0.1)
    assert q(learner, 1) == pytest.approx((1 - 0.5 * 6 / 12) / (1 - 0.5), abs=0.05)


def test_rebrac_needs_the_logged_next_action():
    with pytest.raises(InputError, match="logged_next_action"):
        critics = [CriticNetwork(BOX, [], seed=seed) for seed in range(2)]
        batches = one_state(ANYWHERE, ANYWHERE).as_tf_dataset()
        learners.ReBRACLearner(PolicyNetwork(BOX, []), critics, 0.9, batches, action_spec=BOX, checkpoint=False)


@pytest.mark.parametrize(("weight", "keeps_to_the_log"), [(0, False), (5, True)])
def test_cql_does_not_follow_a_slope_out_of_the_log(weight, keeps_to_the_log):
    actions = RNG.uniform(-1.5, -0.5, 2000)
    policy = SquashedGaussianPolicy(BOX, [8])
    options = {"conservative_weight": weight, "action_samples": 3, "policy_learning_rate": None}
    learner = trained(learners.ContinuousCQLLearner, policy, one_state(actions, actions), steps=750, **options)
    assert (policy(STATE).numpy().item() < -0.4) == keeps_to_the_log
    assert (q(learner, 1.5) < q(learner, -1)) == keeps_to_the_log
