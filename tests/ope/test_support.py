"""Where the logger never takes an action there are only bounds, and no verdict rests on them."""

import numpy as np
import pandas as pd
import pytest

import acme_ext

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


def decisions(**columns):
    return pd.DataFrame(columns).assign(episode=lambda log: log.index, terminated=True)


def codes(answer):
    return [caveat.code for caveat in answer.warnings]


@pytest.mark.parametrize("estimator", ["auto", "linear", "pdis"])
@pytest.mark.parametrize("probabilities", [{"action_prob": 1.0}, {}])
def test_a_fixed_rule_leaves_manskis_bounds(estimator, probabilities):
    """Three in ten were treated, and 70% of those recovered. The rest might all have, or none."""
    rng = np.random.default_rng(0)
    weight, age = rng.random((2, 4000))
    treated = weight + age > 2 - 0.6**0.5
    log = decisions(obs_weight=weight, obs_age=age, action=treated.astype(int), reward=1.0 * (rng.random(4000) < 0.7))
    answer = acme_ext.evaluate(log.assign(**probabilities), {"p": "always:1"}, estimator=estimator)["p"]
    assert answer.interval[0] < 0.22 and answer.interval[1] > 0.89
    assert estimator != "auto" or answer.interval == pytest.approx((0.21, 0.91), abs=0.05)
    assert answer.coverage.unsupported_share == pytest.approx(0.7, abs=0.03)
    assert (answer.decision, codes(answer)) == ("cannot_tell", ["poor_coverage"])


def test_the_bounds_take_in_the_whole_remaining_return():
    """State 1 is reached half of the time, and action 1 is never taken there. Rewards are 0 or 1, with mean ½."""
    rng = np.random.default_rng(0)
    step = np.tile(np.arange(10), 2000)
    state = rng.integers(2, size=len(step)) * (step > 0)
    action = rng.integers(2, size=len(step)) * (state == 0)
    log = {"episode": np.arange(len(step)) // 10, "obs": state, "action": action, "truncated": step == 9}
    log |= {"reward": rng.integers(2, size=len(step)), "terminated": np.zeros(len(step))}
    answer = acme_ext.evaluate(pd.DataFrame(log), {"p": "always:1"}, discount=0.8)["p"]
    supported_steps = 1 / (1 - 0.8 / 2)
    leaving = supported_steps * 0.8 / 2
    assert answer.interval == pytest.approx((supported_steps / 2, supported_steps / 2 + leaving / 0.2), abs=0.1)


def test_a_rule_for_a_few_who_were_never_treated_gets_no_verdict_and_says_why():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=15_000)
    action = rng.integers(2, size=len(risk)) * (risk > -2.2)
    log = decisions(obs=risk, action=action, reward=rng.normal(action, 0.3))
    policies = {"few": lambda x: (x[:, 0] <= -2.2).astype(int), "many": lambda x: (x[:, 0] > 0).astype(int)}
    report = acme_ext.evaluate(log, policies | {"none": "always:0"}, baseline="none")
    assert (report["few"].decision, codes(report["few"])) == ("cannot_tell", ["poor_coverage"])
    assert (report["many"].decision, codes(report["many"])) == ("better", [])


def test_an_action_that_is_merely_rare_has_support():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=(2, 6000))
    action = (rng.random(6000) < np.where(risk[0] > 0, 0.9, 0.03)).astype(int)
    log = decisions(obs_0=risk[0], obs_1=risk[1], action=action, reward=rng.normal(action))
    answer = acme_ext.evaluate(log, {"p": "always:1"})["p"]
    assert (answer.coverage.unsupported_share, answer.decision) == (0, "better")


def test_a_fixed_rule_beside_a_random_bucket_has_the_buckets_support():
    rng = np.random.default_rng(0)
    in_bucket = rng.random(6000) < 0.3
    action = rng.integers(2, size=6000) * in_bucket
    log = decisions(obs=rng.normal(size=6000), action=action, action_prob=1 - in_bucket / 2, reward=rng.normal(action))
    answer = acme_ext.evaluate(log, {"p": "always:1"})["p"]
    assert (answer.value, codes(answer)) == (pytest.approx(1, abs=0.1), [])


@pytest.mark.parametrize("prices", [[4.5, 6.5, 8.5, 10.5], np.r_[np.linspace(4, 6.5, 30), np.linspace(8.5, 11, 30)]])
def test_a_price_that_was_never_tried_gets_no_verdict(prices):
    rng = np.random.default_rng(0)
    price = rng.choice(prices, 6000)
    sold = rng.random(6000) < np.where(price < 7, 0.8, 0.2)
    log = decisions(obs=rng.normal(size=6000), action=price, reward=price * sold)
    report = acme_ext.evaluate(log, {"tried": "always:6.5", "untried": "always:7.5"})
    assert report["untried"].interval[0] < 7.5 * 0.2
    assert (report["untried"].decision, codes(report["untried"])) == ("cannot_tell", ["poor_coverage"])
    assert (report["tried"].value, report["tried"].decision) == (pytest.approx(6.5 * 0.8, rel=0.1), "better")


def test_the_table_prints_each_verdict_beside_the_interval_that_it_follows():
    rng = np.random.default_rng(0)
    plan = rng.choice(["large", "small", "tiny"], 3000, p=[0.6, 0.39, 0.01])
    action = rng.integers(2, size=3000)
    log = decisions(obs_plan=plan, action=action, reward=rng.normal(100 + 4 * action * (plan != "small")))
    report = acme_ext.evaluate(log, {"p": "always:1"}, by="obs_plan")
    segments = report["p"].segments
    assert [each.decision for each in segments.values()] == ["better", "cannot_tell", "cannot_tell"]
    assert [each.difference.interval[0] > 0 for each in segments.values()] == [True, False, False]
    low, high = report["p"].difference.interval
    assert f"{low:+.1f} to {high:+.1f}  better" in str(report)
