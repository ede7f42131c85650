"""`tree`, `fqi` and `constant` find the rules that are known to be best, and no rule in noise."""

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.errors import InputError
from tests import logs
from tests.trees.trials import train, trial, uniform


def test_a_tree_finds_two_columns_that_matter_only_together():
    people = uniform("a", "b", "c", "d")
    helps = (people.a > 0.5) != (people.b > 0.5)
    policy = train("tree", people, {"call": np.where(helps, 1, -1), "none": 0}, max_depth=2)
    assert np.mean((policy.recommend(people) == "call") == helps) > 0.97


def test_a_tree_reads_in_words():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"visits": rng.choice([0, 1, 2, 3, np.nan], 4000), "plan": rng.choice(list("abcde"), 4000)})
    helps = people.plan.isin(["b", "d"]) & ~(people.visits > 1)
    words = train("tree", people, {"call": np.where(helps, 1, -1), "none": 0}).describe()
    assert "plan is “b” or “d”" in words and "visits is at most 1 or blank" in words
    assert words.count("choose") == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_asks_nothing_where_one_action_is_best_for_all(seed):
    people = uniform("a", "b", "c", seed=seed).assign(store=np.resize([f"s{i}" for i in range(25)], 4000))
    assert train("tree", people, {"call": 0.1, "none": 0}, seed=seed).describe() == "Always choose call."


@pytest.mark.parametrize("algorithm", ["tree", "fqi"])
def test_it_looks_beyond_the_next_reward(algorithm):
    """In state 0 the best action earns less at once. Dynamic programming gives [1, 0]."""
    policy = acme_ext.train(algorithm, logs.two_states(100), discount=0.9, held_out=0)
    assert policy([[0.0], [1.0]]).tolist() == [1, 0]


@pytest.mark.parametrize("algorithm", ["tree", "fqi"])
def test_hundreds_of_categories_count_where_they_matter_and_hide_nothing_where_they_do_not(algorithm):
    stores = np.random.default_rng(3).integers(300, size=8000)
    people = uniform("a", count=8000).assign(store=[f"s{each}" for each in stores])
    for effect in (np.where(stores % 2, 3, -3), np.where(people.a > 0.5, 0.12, -0.12)):
        calls = train(algorithm, people, {"call": effect, "none": 0}).recommend(people) == "call"
        assert np.mean(calls == (effect > 0)) > 0.9


def test_it_keeps_to_legal_actions():
    people = uniform("a")
    log = trial(people, {"call": 2, "mail": 1, "none": 0})
    log = log[(log.a < 0.7) | (log.action != "call")].drop(columns="action_prob")
    log["legal_actions"] = [["call", "mail", "none"][int(a >= 0.7) :] for a in log.a]
    policy = acme_ext.train("tree", log, columns={"observation": "a"}, held_out=0)
    assert (policy.recommend(log) == np.where(log.a < 0.7, "call", "mail")).all()
    assert policy.recommend(log, gain_over="none").gain_call.isna().tolist() == (log.a >= 0.7).tolist()
    with pytest.raises(InputError, match="not legal"):
        policy.to_sql("sqlite")


@pytest.mark.parametrize("algorithm", ["tree", "fqi"])
def test_it_takes_no_action_where_the_log_never_does(algorithm):
    people = uniform("a")
    log = trial(people, {"call": 1, "none": 0}).drop(columns="action_prob")
    log = log[(log.a < 0.5) | (log.action == "none")]
    calls = acme_ext.train(algorithm, log, columns={"observation": "a"}, held_out=0).recommend(people) == "call"
    assert calls[people.a < 0.45].all() and not calls[people.a > 0.55].any()


@pytest.mark.parametrize("algorithm", ["constant", "tree", "fqi", "fpi"])
def test_expected_gains_rank_people(algorithm, tmp_path):
    people = uniform("a", "b")
    train(algorithm, people, {"call": 1 + 2 * people.a, "mail": 0.5, "none": 0}, out=tmp_path / "run")
    gains = acme_ext.load_policy(tmp_path / "run").recommend(people, gain_over="none")
    assert list(gains) == ["action", "gain", "gain_call", "gain_mail"]
    assert abs(gains.gain - (1 + 2 * people.a)).mean() < 0.1 and abs(gains.gain_mail - 0.5).mean() < 0.1


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("tree", {"max_depth": 7}, "max_depth is 7"),
        ("constant", {"action": "fax"}, "action is 'fax', but the actions are"),
        ("cql", {"limits": {"cost": 1}}, "limits has no effect on cql"),
        ("tree", {"limits": 0.2}, "Give a number for each column"),
        ("tree", {"limits": {"cost": float("nan")}}, "Give a finite number"),
        ("tree", {"limits": {"cost": 1}}, "cost"),
    ],
)
def test_bad_options_are_named(algorithm, options, message):
    with pytest.raises(InputError, match=message):
        train(algorithm, uniform("a", count=100), {"call": 1, "none": 0}, **options)


def test_other_policies_say_what_they_lack():
    policy = acme_ext.load_policy(lambda table: table.a > 0.5, policy_input="table")
    with pytest.raises(InputError, match="is no decision tree"):
        policy.describe()
    with pytest.raises(InputError, match="has no expected gains"):
        policy.recommend(uniform("a"), gain_over=0)
