"""Logs whose features are not the whole state, against values worked out by hand."""

import json

import numpy as np
import pandas as pd
import pytest

import acme_ext
from benchmarks.calibration import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

WEEKS = 8


def panel(reward, chance=0.5, people=1500, first_weeks=0):
    """Takes functions of the actions `[E, T]` and the calendar weeks. Nobody leaves, and no feature matters."""
    rng = np.random.default_rng(0)
    weeks = np.arange(WEEKS) + np.broadcast_to(first_weeks, people)[:, None]
    actions = (rng.random(weeks.shape) < (chance(weeks) if callable(chance) else chance)).astype(int)
    columns = {
        "episode": np.repeat(np.arange(people), WEEKS),
        "date": np.datetime64("2025-01-06") + 7 * weeks.ravel(),
        "obs": rng.normal(size=actions.size),
        "action": np.where(actions, "offer", "none").ravel(),
        "reward": rng.normal(reward(actions, weeks), 0.5).ravel(),
        "cost": earlier(actions, 1).ravel(),
    }
    return pd.DataFrame(columns | {"terminated": False, "truncated": np.tile(np.arange(WEEKS) == WEEKS - 1, people)})


def earlier(actions, lag):
    return np.pad(actions, [(0, 0), (lag, 0)])[:, :WEEKS]


def late_gain(actions, weeks):
    return 2 * earlier(actions, 3) - actions


def tiring(actions, weeks):
    return 4 * actions * np.exp(-sum(0.7**lag * earlier(actions, lag + 1) for lag in range(WEEKS)))


def needing_a_pause(actions, weeks):
    return 2 * actions * (1 - earlier(actions, 1))


def report_on(log, **options):
    return acme_ext.evaluate(log, {"p": "always:offer"}, **{"discount": 1, "horizon": WEEKS} | options)


def is_near(estimate, truth, width):
    low, high = estimate.interval
    return abs(estimate.value - truth) < 0.75 * (high - low) < 0.75 * width


@pytest.mark.parametrize(
    ("reward", "words"),
    [
        (late_gain, "'offer' adds 2 more than 'none' to the reward 3 steps later."),
        (tiring, "Repeating 'offer' builds up"),
        (needing_a_pause, "An action changes what another does to the reward on the next step."),
    ],
)
def test_what_earlier_actions_do_is_found_and_counted(reward, words):
    truth = reward(np.ones((1, WEEKS), int), None).sum()
    report = report_on(panel(reward))
    assert is_near(report["p"], truth, width=1.2)
    assert any(words in sentence for sentence in report.history)
    assert words in str(report)
    assert not report["p"].warnings


def test_a_late_gain_counts_beyond_the_log_too():
    found = report_on(panel(late_gain), discount=0.9, horizon=None)["p"]
    assert is_near(found, (2 * 0.9**3 - 1) / (1 - 0.9), width=1.5)


def test_history_serves_metrics_and_segments(tmp_path):
    log = panel(late_gain).assign(half=lambda log: log.episode % 2)
    found = report_on(log, metrics=["cost"], by="half", out=tmp_path)["p"]
    assert found.metrics["cost"].value == pytest.approx(WEEKS - 1, abs=0.05)
    assert [is_near(each, 2, width=1.6) for each in found.segments.values()] == [True, True]
    assert "3 steps later" in json.loads((tmp_path / "results.json").read_text())["history"][0]
    assert "3 steps later" in (tmp_path / "report.html").read_text()


def test_a_segment_that_is_too_small_to_show_a_delay_keeps_that_of_the_whole_log():
    log = panel(lambda actions, weeks: 0.1 * earlier(actions, 1) - 0.05 * actions, people=2400)
    segments = report_on(log.assign(region=log.episode % 8), by="region")["p"].segments.values()
    assert np.mean([each.difference.value for each in segments]) == pytest.approx((0.7 - 0.4) / 2, abs=0.1)


def test_a_named_estimator_keeps_the_features_and_warns():
    found = report_on(panel(late_gain), estimator="linear")["p"]
    assert found.value == pytest.approx(-WEEKS + 5, abs=0.3)
    assert ([each.code for each in found.warnings], found.decision) == (["history_ignored"], "cannot_tell")
    assert "3 steps later" in found.warnings[0].message


def test_with_no_history_the_features_are_the_state():
    report = report_on(panel(needing_a_pause), history="none")
    assert report.history == ()
    assert "not_markov" in [each.code for each in report["p"].warnings]
    with pytest.raises(acme_ext.errors.InputError, match="Choose auto or none"):
        report_on(panel(tiring), history="all")


def test_a_sound_log_pays_nothing():
    log = panel(lambda actions, weeks: actions)
    with_history, without = report_on(log), report_on(log, history="none")
    assert (with_history.history, with_history["p"].interval) == ((), without["p"].interval)


def test_a_trend_is_not_taken_for_the_effect_of_a_logger_that_changed_with_it():
    starts = np.arange(1500) % 10
    log = panel(lambda actions, weeks: weeks / 2 + actions, lambda weeks: 0.2 + weeks / 28, first_weeks=starts)
    report = report_on(log)
    assert is_near(report["p"].difference, WEEKS * (log.action == "none").mean(), width=1.5)
    assert report.history == ("The date bears on the reward.",)


def test_beyond_the_log_a_trend_widens_the_interval():
    found = report_on(panel(lambda actions, weeks: weeks / 2 + actions), discount=0.9, horizon=None)["p"]
    standing_still, going_on = (sum(0.9**t * (1 + min(t, most) / 2) for t in range(200)) for most in (7, 10))
    assert found.interval[0] < standing_still < going_on < found.interval[1]


def test_one_step_decisions_are_adjusted_for_the_day_of_the_week():
    rng = np.random.default_rng(0)
    days = rng.integers(60, size=6000)
    is_weekend = days % 7 >= 5
    action = (rng.random(6000) < np.where(is_weekend, 0.8, 0.3)).astype(int)
    log = {"episode": range(6000), "date": np.datetime64("2025-01-06") + days, "obs": rng.normal(size=6000)}
    log |= {"action": action, "reward": rng.normal(3 * is_weekend + action), "terminated": True}
    report = acme_ext.evaluate(pd.DataFrame(log), {"p": "always:1"})
    assert is_near(report["p"], 1 + 3 * is_weekend.mean(), width=0.25)
    assert report.history == ("The day of the week bears on the reward.",)


def test_one_step_decisions_are_adjusted_for_paydays():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(240, size=12_000), "D")
    is_payday = np.isin(dates.day, [1, 15, 28])
    action = (rng.random(12_000) < np.where(is_payday, 0.85, 0.3)).astype(int)
    log = {"episode": range(12_000), "date": dates, "obs": rng.normal(size=12_000), "action": action}
    log |= {"reward": rng.normal(3 * is_payday), "terminated": True}
    assert is_near(acme_ext.evaluate(pd.DataFrame(log), {"p": "always:1"})["p"].difference, 0, width=0.15)


def test_people_who_differ_for_good():
    """Half pay 3 a week and leave with chance 0.02. The rest pay 1 and leave with chance 0.3, or 0.1 after an offer."""
    rng, blocks, people = np.random.default_rng(0), [], np.arange(4000)
    for week in range(WEEKS):
        is_loyal, action = people % 2 == 0, rng.integers(2, size=len(people))
        left = rng.random(len(people)) < np.where(is_loyal, 0.02, 0.3 - 0.2 * action)
        row = {"episode": people, "step": week, "obs": rng.normal(size=len(people)), "action": action}
        blocks.append(pd.DataFrame(row | {"reward": rng.normal(1 + 2 * is_loyal), "terminated": left}))
        people = people[~left]
    report = acme_ext.evaluate(pd.concat(blocks), {"p": "always:1"}, discount=1, horizon=WEEKS)
    assert is_near(report["p"], sum(3 * 0.98**t + 0.9**t for t in range(WEEKS)) / 2, width=1.3)
    assert any("differ for good" in sentence for sentence in report.history)


def test_a_flow_over_dates_that_runs_away_gives_way_to_the_plain_one():
    world = KINDS["demand"].draw(100)
    question = {"discount": world.discount, "horizon": world.horizon, "seed": 100}
    report = acme_ext.evaluate(world.export(), "logged", columns=world.columns(), **question)
    assert report.baseline.value == pytest.approx(world.truths().mean(), rel=0.03)
