"""Logs that break what every estimator assumes, beside ones that only look as if they did."""

import warnings

import numpy as np
import pandas as pd
import pytest

import acme_ext


def customers(count=600, weeks=6):
    """A mood of 0 to 2 drifts, and action 1 lifts it. The reward is the mood, with noise."""
    rng, rows = np.random.default_rng(0), []
    mood = rng.integers(3, size=count)
    for week in range(weeks):
        action = rng.integers(2, size=count)
        columns = {"episode": np.arange(count), "step": week, "obs_mood": mood, "action": action, "action_prob": 0.5}
        rows.append(pd.DataFrame(columns | {"reward": rng.normal(mood, 0.5)}))
        mood = np.clip(mood + action - (rng.random(count) < 0.5), 0, 2)
    return pd.concat(rows).sort_values(["episode", "step"], ignore_index=True)


def answer(log, policy="always:1", **options):
    with warnings.catch_warnings(action="ignore"):
        found = acme_ext.evaluate(log, {"p": policy}, **{"discount": 0.8, "estimator": "linear"} | options)["p"]
    return found, {caveat.code: caveat.message for caveat in found.warnings}


def later(log, weeks=1):
    return log.groupby("episode").reward.shift(-weeks, fill_value=0)


@pytest.mark.parametrize(
    ("feature", "source"),
    [
        (later, "the next row's reward"),
        (lambda log: (100 * later(log, 2)).round(), "the reward 2 rows later"),
        (lambda log: 5 - 3 * log.action, "the row's own action"),
        (lambda log: np.where(log.action, "sent", "none"), "the row's own action"),
    ],
)
def test_a_copy_is_named_and_nothing_is_decided(feature, source):
    found, messages = answer(customers().assign(obs_extra=feature))
    assert f"'obs_extra' is a copy of {source}" in messages["leak"]
    assert found.decision == "cannot_tell"


@pytest.mark.parametrize(
    "feature",
    [
        lambda log: log.groupby("episode").reward.shift(1, fill_value=0),
        lambda log: log.groupby("episode").action.shift(1, fill_value=0),
        lambda log: log.obs_mood + np.random.default_rng(1).normal(0, 0.1, len(log)),
    ],
)
def test_the_past_and_a_good_predictor_are_no_leak(feature):
    found, messages = answer(customers().assign(obs_extra=feature))
    assert (messages, found.decision) == ({}, "better")


@pytest.mark.parametrize("estimator", ["auto", "linear"])
@pytest.mark.parametrize("horizon", [None, 6])
def test_a_running_total_gets_no_verdict(estimator, horizon):
    log = customers().assign(reward=lambda log: log.groupby("episode").reward.cumsum())
    found, messages = answer(log, estimator=estimator, horizon=horizon)
    assert "running total" in messages["not_markov"]
    assert found.decision == "cannot_tell"


@pytest.mark.parametrize("opening", [0, 60])
def test_so_does_one_that_levels_off_or_has_an_opening_balance(opening):
    log = customers(count=200, weeks=20)
    sales = np.random.default_rng(0).exponential(size=len(log)) * 0.7 ** log.groupby("episode").cumcount()
    _, messages = answer(log.assign(reward=opening + sales.groupby(log.episode).cumsum()))
    assert "running total" in messages["not_markov"]


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
def test_a_speed_that_builds_up_and_levels_off_is_no_running_total():
    """The feature shows the speed roughly, so what it leaves of the reward lasts from row to row, as a total's does."""
    rng, speeds = np.random.default_rng(0), [np.zeros(40)]
    for _ in range(199):
        speeds.append(0.95 * speeds[-1] + rng.normal(0.5, 0.1, 40))
    speed, step = np.transpose(speeds).ravel(), np.tile(np.arange(200), 40)
    log = pd.DataFrame({"episode": np.arange(8000) // 200, "step": step, "obs": speed + rng.normal(0, 1, 8000)})
    log = log.assign(action=rng.integers(2, size=8000), reward=speed, terminated=False, truncated=step == 199)
    found = acme_ext.evaluate(log, "logged", estimator="linear", discount=0.9)["logged"]
    assert not any("running total" in each.message for each in found.warnings)


def test_a_past_that_no_summary_holds_gets_no_verdict():
    log = customers(count=2000).assign(obs_luck=lambda log: np.random.default_rng(1).normal(size=len(log)))
    log["reward"] += 3 * log.obs_luck * log.groupby("episode").obs_luck.shift(1, fill_value=0)
    found, messages = answer(log, estimator="auto")
    assert (list(messages), found.decision) == (["not_markov"], "cannot_tell")


def test_an_order_in_transit_is_no_leak_but_a_reward_that_the_action_moved_is():
    log = customers().assign(obs_transit=lambda x: x.groupby("episode").action.shift(1, fill_value=0))
    log["reward"] = log["obs_stock"] = log.groupby("episode").obs_transit.shift(1, fill_value=0)
    assert "leak" not in answer(log, columns={"observation": "obs_stock,obs_transit"})[1]
    log = customers().assign(reward=lambda x: x.reward + x.action, obs_paid=lambda x: x.reward)
    assert "'obs_paid' is a copy of the row's own reward" in answer(log)[1]["leak"]


@pytest.mark.parametrize("horizon", [None, 6])
def test_an_action_that_shows_a_step_late(horizon):
    log = customers(count=1000)
    log["obs_mood"] = log.groupby("episode").action.shift(2, fill_value=0)
    log["reward"] = np.random.default_rng(0).normal(log.obs_mood, 0.1)
    assert "history_ignored" in answer(log, horizon=horizon)[1]
    found, messages = answer(log, horizon=horizon, estimator="auto")
    assert (found.value, messages) == (pytest.approx(sum(0.8**t for t in range(2, horizon or 99)), rel=0.02), {})


@pytest.mark.parametrize(
    ("plan", "is_markov"), [(lambda log: log.step < 2, False), (lambda log: log.obs_mood < 1, True)]
)
def test_a_column_that_goes_by_more_than_the_observation(plan, is_markov):
    log = customers().assign(plan=lambda log: plan(log).astype(int))
    assert ("not_markov" not in answer(log, "column:plan", estimator="tabular")[1]) == is_markov


def decisions(chances, means, seed=0):
    """One step each, by a logger with these probabilities `[N, A]`, and with these mean rewards `[N, A]`."""
    rng, rows = np.random.default_rng(seed), np.arange(len(chances))
    actions = (rng.random((len(rows), 1)) > chances.cumsum(1)[:, :-1]).sum(1)
    columns = {"episode": rows, "obs": np.linspace(-1, 1, len(rows))[rng.permutation(len(rows))], "action": actions}
    rewards = rng.normal(means[rows, actions], 0.2)
    return pd.DataFrame(columns | {"action_prob": chances[rows, actions], "reward": rewards, "terminated": True})


def test_exact_probabilities_of_many_actions_are_believed():
    log = decisions(np.full((4000, 100), 0.01), np.tile(np.linspace(0, 1, 100), (4000, 1)))
    found, messages = answer(log, "always:99", estimator="auto")
    assert "bad_propensities" not in messages
    assert found.interval[0] < 1 < found.interval[1] < found.interval[0] + 0.25


def test_two_loggers_are_believed_though_one_never_takes_an_action():
    chances = np.repeat([[0.1, 0.2, 0.7], [0.8, 0.2, 0]], [1200, 2800], axis=0)
    found, messages = answer(decisions(chances, np.tile([0.0, 1, 3], (4000, 1))), "uniform", estimator="wis")
    assert (found.value, messages) == (pytest.approx(4 / 3, abs=0.08), {})


def test_logged_probabilities_undo_a_cause_that_the_log_does_not_show():
    """The logger gives action 1 to those who would do well anyway. It adds nothing."""
    keen = np.arange(6000) % 2
    log = decisions(np.array([[0.8, 0.2], [0.2, 0.8]])[keen], np.column_stack([keen, keen]).astype(float))
    found, messages = answer(log, estimator="auto")
    assert (found.value, found.decision, messages) == (pytest.approx(0.5, abs=0.04), "cannot_tell", {})
    misled, _ = answer(log)
    assert misled.interval[0] < 0.5 < 0.75 < misled.value
