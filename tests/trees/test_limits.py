"""`limits`: the policy keeps to its budget, and buys about the most that the budget can."""

import json

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.errors import InputError
from tests.trees.trials import train, uniform

CALLS = {"cost": {"call": 1.0, "none": 0.0}}


@pytest.mark.parametrize("algorithm", ["tree", "fqi"])
def test_a_budget_goes_to_those_who_gain_most(algorithm):
    people = uniform("score", "noise", count=8000)
    policy = train(algorithm, people, {"call": people.score, "none": 0}, costs=CALLS, limits={"cost": 0.3})
    calls = policy.recommend(people) == "call"
    assert calls.mean() <= 0.3 and (calls * people.score).mean() > 0.85 * (1 - 0.7**2) / 2


def test_a_budget_is_spent_though_all_gain_alike():
    people = uniform("a", count=8000)
    policy = train("tree", people, {"call": 1, "none": 0}, noise=0.01, costs=CALLS, limits={"cost": 0.4})
    assert 0.35 < np.mean(policy.recommend(people) == "call") <= 0.4


def test_two_limits_hold_together():
    people = uniform("a", "b", count=8000)
    costs = {"calls": {"call": 1, "mail": 0, "none": 0}, "stamps": {"call": 0, "mail": 1, "none": 0}}
    effects = {"call": 2 * people.a, "mail": people.b, "none": 0}
    policy = train("tree", people, effects, costs=costs, limits={"calls": 0.2, "stamps": 0.3})
    shares = policy.recommend(people).value_counts(normalize=True)
    assert 0.15 < shares["call"] <= 0.2 and 0.2 < shares["mail"] <= 0.3


def test_a_limit_counts_the_whole_life_that_a_gift_prolongs():
    """A gift costs 1, and halves the chance of leaving for those above 0.5. One of them then lives 1 / 0.19 steps."""
    rng, rows = np.random.default_rng(0), []
    people = uniform("a").assign(episode=range(4000))
    while len(people):
        gift = rng.integers(2, size=len(people))
        leaves = rng.random(len(people)) < np.where(gift & (people.a > 0.5), 0.1, 0.3)
        rows.append(people.assign(step=len(rows), action=gift, cost=gift, reward=1.0, terminated=leaves))
        people = people[~leaves]
    options = {"columns": {"observation": "a"}, "discount": 0.9, "held_out": 0, "limits": {"cost": 1.0}}
    policy = acme_ext.train("tree", pd.concat(rows), **options)
    gifts = policy.recommend(new := uniform("a", seed=5)).to_numpy()
    assert 0.8 < np.mean(gifts / np.where(new.a > 0.5, 0.19, 0.37)) < 1.08 and new.a[gifts == 1].min() > 0.45
    assert acme_ext.train("tree", pd.concat(rows), **options | {"limits": {"cost": 0}}).describe() == "Always choose 0."


@pytest.mark.parametrize("algorithm", ["tree", "auto"])
def test_a_limit_that_cannot_be_met_names_the_least(algorithm):
    costs = {"cost": {"call": 3.0, "none": 0.5}}
    with pytest.raises(InputError, match=r"at or under 0.2. The least that is possible is about 0.5 of 'cost'"):
        train(algorithm, uniform("a", count=1000), {"call": 1, "none": 0}, costs=costs, limits={"cost": 0.2})


def test_a_limit_of_nothing_is_met_by_doing_nothing():
    policy = train("tree", uniform("a"), {"call": 1, "none": 0}, costs=CALLS, limits={"cost": 0})
    assert policy.describe() == "Always choose none."


@pytest.mark.slow
def test_the_report_shows_the_tree_and_what_each_budget_buys(tmp_path):
    """Calling the top share s gains s - s²/2, and the logging policy gains 1/4."""
    people = uniform("score", count=12_000)
    options = {"costs": CALLS, "limits": {"cost": 0.5}, "held_out": 0.5, "out": tmp_path}
    answer = train("tree", people, {"call": people.score, "none": 0}, noise=0.2, **options).evaluation["trained"]
    spent = np.array([point.spending.value for point in answer.frontier.points])
    assert spent.min() < 0.01 and spent.max() > 0.85 and len(spent) >= 5
    assert [point.gain.value for point in answer.frontier.points] == pytest.approx(
        spent - spent**2 / 2 - 0.25, abs=0.03
    )
    assert answer.changed_share == pytest.approx(0.5, abs=0.02)
    assert answer.gain_per_change.value == pytest.approx(0.25, abs=0.04)
    page = (tmp_path / "held_out/report.html").read_text()
    assert "Switch to <bdi>trained" in page and "What a budget buys" in page and "score is at most" in page
    assert json.loads((tmp_path / "results.json").read_text())["policies"][0]["frontier"]["limit"] == 0.5
