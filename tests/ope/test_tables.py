"""The default answer on the kinds of column that business tables have, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import acme_ext
from acme_ext.ope import EvaluationTask, nuisances


def answer(log, policy="always:1", **options):
    found = acme_ext.evaluate(log, {"p": policy}, **options)["p"]
    assert not found.warnings
    return found


def holds(estimate, truth, width):
    low, high = estimate.interval
    slack = (high - low) / 4  # One seed in twenty would miss without it.
    return low - slack < truth < high + slack and high - low < width


def decisions(**columns):
    return pd.DataFrame(columns).assign(episode=lambda log: log.index, terminated=True)


def members(features, margin, leaving, chance=0.5, months=8, seed=0):
    """Each month, action 1 adds 1 to a member's margin. The export stops with most members still there."""
    rng, table, blocks = np.random.default_rng(seed), pd.DataFrame(features), []
    table = table.assign(episode=table.index, margin=margin, leaving=leaving, chance=chance)
    for month in range(months):
        action = (rng.random(len(table)) < table.chance).astype(int)
        left = rng.random(len(table)) < table.leaving
        blocks.append(
            table.assign(step=month, action=action, reward=rng.normal(table.margin + action), terminated=left)
        )
        table = table[~left]
    return pd.concat(blocks).drop(columns=["margin", "leaving", "chance"])


@pytest.mark.parametrize("digits", [0, 3])
def test_a_column_that_never_changes_is_not_credited_with_a_members_luck(digits):
    log = members({"obs_salary": np.random.default_rng(1).lognormal(9, 0.7, 2500).round(digits)}, 4, 0.12)
    assert holds(answer(log, discount=0.95), 5 / (1 - 0.95 * 0.88), width=4)
    with pytest.raises(acme_ext.errors.InputError, match="states that recur"):
        answer(log, estimator="tabular")


@pytest.mark.parametrize("spell", [lambda code: code, lambda code: [f"S{x}" for x in code]])
def test_shops_that_differ_and_that_treat_differently_whether_numbered_or_named(spell):
    rng = np.random.default_rng(0)
    quality, shop = rng.normal(size=500), rng.integers(500, size=20_000)
    action = (rng.random(len(shop)) < special.expit(quality[shop])).astype(int)
    log = decisions(obs_shop=spell(7000 + 3 * shop), action=action, reward=rng.normal(3 * quality[shop] + action))
    assert holds(answer(log).difference, 1 - action.mean(), width=0.12)


def test_shops_over_many_months():
    rng = np.random.default_rng(0)
    quality, shop = rng.normal(size=60), rng.integers(60, size=3000)
    margin, leaving = 5 + 2 * quality[shop], special.expit(-2 - quality[shop] / 2)
    log = members({"obs_shop": rng.permutation(900)[shop]}, margin, leaving, special.expit(quality[shop]))
    found = answer(log, discount=0.9)
    assert holds(found, np.mean((margin + 1) / (1 - 0.9 * (1 - leaving))), width=4.5)
    assert "level effects" in found.reason


@pytest.mark.parametrize("chance_of_rising", [1, 0.3])
def test_a_count_that_runs_on_beyond_the_log(chance_of_rising):
    log = members({"obs_orders": np.random.default_rng(1).integers(40, size=4000)}, 4, 0.04)
    rises = np.random.default_rng(2).random(len(log)) < chance_of_rising
    log["obs_orders"] += log.assign(rises=rises).groupby("episode").rises.cumsum()
    assert holds(answer(log, discount=0.99), 5 / (1 - 0.99 * 0.96), width=35)


def test_an_effect_that_turns_on_two_skewed_columns_together():
    rng = np.random.default_rng(0)
    spend, visits = rng.lognormal(0, 2, (2, 8000))
    is_keen = (spend > 3) ^ (visits > 0.5)
    action = (rng.random(8000) < np.where(is_keen, 0.85, 0.2)).astype(int)
    reward = rng.normal(4 * is_keen + action * (1 + is_keen))
    log = decisions(obs_spend=spend, obs_visits=visits, action=action, reward=reward)
    assert holds(answer(log), 1 + 5 * is_keen.mean(), width=0.3)


def sticky_panel(people=600, years=8):
    """Most keep last year's action, and the log has no probabilities. Action 1 adds 0.1 to a wage of about 1.5."""
    rng, blocks = np.random.default_rng(0), []
    schooling, before = rng.normal(size=people), rng.integers(2, size=people)
    for year in range(years):
        chance = special.expit(4 * before - 2 + 0.3 * schooling)
        action = (rng.random(people) < chance).astype(int)
        row = {
            "episode": range(people),
            "step": year,
            "obs_schooling": schooling,
            "obs_before": before,
            "chance": chance,
        }
        row |= {"action": action, "reward": rng.normal(1.5 + 0.1 * action, 0.3), "terminated": year == years - 1}
        blocks.append(pd.DataFrame(row | {"obs_year": year}))
        before = action
    return pd.concat(blocks).sort_values(["episode", "step"])


def test_the_model_of_the_logger_is_calibrated():
    table = sticky_panel()
    log = acme_ext.load_dataset(table)
    fitted = nuisances.logging_policy(EvaluationTask.create(log)).probabilities(log.observations)[:, 1]
    assert abs(fitted - table.chance).mean() < 0.015
    taken = np.where(table.action, table.chance, 1 - table.chance)
    found, exact = (answer(x, discount=1, estimator="pdis") for x in (log, table.assign(action_prob=taken)))
    assert holds(found, 8 * 1.6, width=1.3 * np.ptp(exact.interval))


def test_a_logger_that_ignores_the_features_is_not_fitted_to_them():
    rng = np.random.default_rng(0)
    features = {f"obs_{i}": rng.normal(size=200) for i in range(12)}
    log = acme_ext.load_dataset(decisions(**features, action=np.arange(200) % 2, reward=1.0))
    assert nuisances.importance_ratios(EvaluationTask.create(log, "uniform")).std() < 0.1


def trial(seed, patients=200):
    """Two randomised stages, and one score at the end. Always taking 1 is worth 4."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(2, size=(2, patients))
    age, improved = rng.normal(size=patients), (rng.random(patients) < 0.4 + 0.2 * first).astype(int)
    score = rng.normal(2.4 + 0.4 * first + 0.6 * second + improved + 0.3 * age)
    shared = {"episode": range(patients), "obs_age": age}
    stages = [
        {"step": 0, "obs_stage": 0, "obs_first": np.nan, "obs_improved": 0, "action": first, "reward": 0.0},
        {"step": 1, "obs_stage": 1, "obs_first": first, "obs_improved": improved, "action": second, "reward": score},
    ]
    followed = score[(first == 1) & (second == 1)]
    log = pd.concat(pd.DataFrame(shared | stage | {"terminated": stage["step"]}) for stage in stages)
    return log, 2 * 1.96 * followed.std(ddof=1) / np.sqrt(len(followed))


def test_a_short_trial_is_as_tight_as_the_mean_of_those_who_followed_the_rule():
    found = [(answer(log, discount=1), plain) for log, plain in map(trial, range(20))]
    assert np.mean([np.ptp(each.interval) / plain for each, plain in found]) < 1.05
    assert sum(each.interval[0] < 4 < each.interval[1] for each, _ in found) >= 17


def test_a_treatment_that_is_kept_is_no_leak_in_the_column_that_recalls_it():
    log = trial(0)[0]
    log["action"] = log.obs_first.fillna(log.action).astype(int)
    found = acme_ext.evaluate(log, {"p": "always:1"}, discount=1)["p"]
    assert "leak" not in [caveat.code for caveat in found.warnings]
