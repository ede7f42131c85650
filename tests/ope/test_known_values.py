"""The default answer against values known exactly, on the problems that other tools get wrong."""

import numpy as np
import pytest

import acme_ext
from tests import logs

SEEK, MIXED = [[0, 1], [1, 0]], [[0.9, 0.1], [0.3, 0.7]]


def values_of(log, policy, **options):
    """Returns each estimator's value. With `steps`, FQE runs beside the default."""
    answer = acme_ext.evaluate(log, {"policy": policy}, **{"discount": 0.9} | options)["policy"]
    assert not answer.warnings
    return {name: estimate.value for name, estimate in answer.estimates.items()}


def near(value, rel=0.02, names=("drl", "fqe")):
    return pytest.approx(dict.fromkeys(names, value), rel=rel)


@pytest.mark.parametrize(("log", "value"), [(logs.corridor, 4.0951), (logs.treadmill, 10), (logs.lottery, 10)])
@pytest.mark.slow
def test_ends_time_limits_and_rare_rewards(log, value):
    assert values_of(log(), "uniform") == near(value, names=["drl"])


@pytest.mark.slow
def test_a_policy_that_differs_by_state_and_is_unaffected_by_its_company():
    log, policies = logs.two_states(), {"seek": logs.by_state(SEEK), "mixed": logs.by_state(MIXED)}
    together = acme_ext.evaluate(log, policies, discount=0.9, steps=200)
    for name, chances, decision in (("seek", SEEK, "better"), ("mixed", MIXED, "worse")):
        truth = logs.two_state_value(chances, 0.9)
        assert {key: each.value for key, each in together[name].estimates.items()} == near(truth)
        assert together[name].interval[0] < truth < together[name].interval[1]
        assert together[name].decision == decision
    assert acme_ext.evaluate(log, {"mixed": policies["mixed"]}, discount=0.9, steps=200)["mixed"] == together["mixed"]


@pytest.mark.slow
def test_a_horizon_may_outlast_the_logged_episodes():
    found = values_of(logs.two_states(length=8, episodes=2000), logs.by_state(SEEK), discount=1, horizon=12, steps=800)
    assert found == near(logs.two_state_value(SEEK, 1, horizon=12))


@pytest.mark.slow
def test_the_logging_policy_is_fitted_beyond_the_time_limit():
    assert values_of(logs.two_states(length=8, episodes=2000), "logged", steps=100) == near(
        logs.two_state_value(0.5, 0.9)
    )


def test_a_random_continuous_policy_in_a_linear_system():
    """x' = x/2 + a from x = 1, with reward -x². The policy draws a ~ N(-x/4, 0.3²), so E[x²] has a recursion."""
    rng, episodes, length = np.random.default_rng(0), 1000, 10
    actions, states = rng.normal(0, 0.6, (length, episodes)), [np.ones(episodes)]
    for action in actions:
        states.append(states[-1] / 2 + action)
    now, following, actions = (np.transpose(part).reshape(-1, 1) for part in (states[:-1], states[1:], actions))
    log = acme_ext.Dataset(
        observations=now,
        actions=actions,
        rewards=-(now[:, 0] ** 2),
        next_observations=following,
        episode_lengths=[length] * episodes,
        terminated=[False] * episodes,
    )
    square, truth = 1.0, 0.0
    for step in range(300):
        square, truth = square / 16 + 0.09, truth - 0.9**step * square
    assert values_of(log, lambda x, rng: rng.normal(-x / 4, 0.3), steps=600) == near(truth, rel=0.04)
