"""The spread of one episode's return, against closed forms and Monte Carlo."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import acme_ext
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


def always(observations):
    return np.ones(len(observations), int)


def play(episodes, steps, seed, policy=None, luck=0.0):
    """A mood drifts, action 1 lifts it, and a low one may end the episode. `luck` is each one's own, and hidden."""
    rng, rows = np.random.default_rng(seed), []
    ids, mood, own = np.arange(episodes), rng.normal(size=episodes), rng.normal(0, luck, episodes)
    for step in range(steps):
        actions = rng.integers(2, size=len(ids)) if policy is None else policy(mood)
        rewards = 2 + mood + own[ids] + rng.normal(0, 0.5, len(ids))
        ended = rng.logistic(size=len(ids)) < -3 - mood
        following = 0.7 * mood + 0.4 * actions + rng.normal(0, 0.5, len(ids))
        row = {"episode": ids, "step": step, "obs": mood, "action": actions, "action_prob": 0.5, "reward": rewards}
        rows.append(pd.DataFrame(row | {"terminated": ended, "truncated": ~ended & (step == steps - 1)}))
        rows[-1]["next_obs"] = following
        ids, mood = ids[~ended], following[~ended]
    return pd.concat(rows).sort_values(["episode", "step"])


def true_returns(steps, discount, **world):
    log = play(30_000, steps, 1, always, **world)
    return np.sort(np.bincount(log.episode, log.reward * discount**log.step))


def assert_near(answer, returns, within):
    for share in answer.quantiles:
        lowest = returns[: int(share * len(returns))]
        for found, truth in ((answer.quantiles[share], lowest[-1]), (answer.cvar[share], lowest.mean())):
            assert found.interval[0] <= truth <= found.interval[1]
            assert found.value == pytest.approx(truth, abs=within * returns.std())


def test_returns_that_outlast_the_logged_episodes():
    answer = acme_ext.evaluate(play(3000, 10, 0), always, discount=0.85, quantiles=[0.1, 0.5, 0.9])["always"]
    returns = true_returns(40, 0.85)
    assert_near(answer, returns, within=0.25)
    assert np.ptp(answer.quantiles[0.5].interval) < 0.3 * returns.std()


def test_a_lasting_difference_that_no_feature_shows_widens_the_spread():
    answer = acme_ext.evaluate(play(3000, 8, 0, luck=1), always, discount=1, horizon=8, quantiles=[0.1, 0.9])["always"]
    assert_near(answer, true_returns(8, 1, luck=1), within=0.35)


def test_one_decision_each_and_what_is_written(tmp_path):
    """Action 1 pays a normal reward with a mean of 1 and a spread of 2. The logger takes it more often for large x."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    chances = 0.2 + 0.6 * (x > 0)
    actions = (rng.random(8000) < chances).astype(int)
    log = pd.DataFrame({"episode": range(8000), "obs": x, "action": actions, "reward": actions * (1 + 2 * x)})
    log = log.assign(action_prob=np.where(actions, chances, 1 - chances), terminated=True)
    report = acme_ext.evaluate(log, always, quantiles=[0.25], out=tmp_path)
    answer, edge = report["always"], stats.norm.ppf(0.25)
    for found, truth in ((answer.quantiles, 1 + 2 * edge), (answer.cvar, 1 - 2 * stats.norm.pdf(edge) / 0.25)):
        low, high = found[0.25].interval
        assert low < truth < high < low + 0.4

    written = json.loads((tmp_path / "results.json").read_text())["policies"][0]
    assert written["cvar"]["0.25"]["value"] == answer.cvar[0.25].value
    assert report.to_frame().question.tolist() == ["reward", "quantile", "cvar"]
    assert "their mean" in str(report)
    assert "How episodes vary" in (tmp_path / "report.html").read_text()


def test_an_action_that_was_never_taken_leaves_the_quantiles_open():
    log = play(500, 4, 0, lambda mood: (mood > 1).astype(int)).assign(action_prob=1.0)
    low, high = acme_ext.evaluate(log, always, horizon=4, quantiles=[0.5])["always"].quantiles[0.5].interval
    assert low < log.reward.min() and high > 2 * log.reward.max()


@pytest.mark.parametrize("quantiles", [[0], [10], [0.5, 1.0], ["low"]])
def test_a_share_must_lie_between_0_and_1(quantiles):
    with pytest.raises(InputError, match="such as 0.1"):
        acme_ext.evaluate(play(10, 2, 0), always, quantiles=quantiles)
