"""Logs that stop before their episodes do, or whose steps are irregular, against values that are known."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import tree

from acme_ext import Dataset, evaluate, load_dataset, train
from acme_ext.data import CutSteps, DatasetStream
from acme_ext.data.storage import stream
from acme_ext.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

DISCOUNT = 0.95
# By [unhappy, action]. The action is a gift, which costs now and makes customers happy.
CHURN, SOURS, PROFIT = (
    np.array([[0.03, 0.03], [0.3, 0.1]]),
    np.array([[0.3, 0.1], [0.9, 0.4]]),
    np.array([[2, 1], [1, 0]]),
)


def customers(cut, count=6000, seed=0):
    """A uniform logger. The region matters to nothing, and never changes."""
    rng = np.random.default_rng(seed)
    limits = {"date": rng.integers(1, 9, count), "limit": np.full(count, 3), "random": rng.geometric(0.3, count)}[cut]
    ids, unhappy, regions, weeks = np.arange(count), np.zeros(count, int), rng.normal(size=count), []
    while ids.size:
        actions = rng.integers(2, size=len(ids))
        churned = rng.random(len(ids)) < CHURN[unhappy, actions]
        columns = {"episode": ids, "step": len(weeks), "obs_unhappy": unhappy, "obs_region": regions[ids]}
        columns |= {"action": actions, "action_prob": 0.5, "reward": PROFIT[unhappy, actions], "terminated": churned}
        weeks.append(pd.DataFrame(columns))
        stays = ~churned & (len(weeks) < limits[ids])
        ids, unhappy = ids[stays], (rng.random(len(ids)) < SOURS[unhappy, actions]).astype(int)[stays]
    return pd.concat(weeks, ignore_index=True)


def true_value(chances, horizon=2000):
    values = np.zeros(2)
    for _ in range(horizon):
        following = values[0] + SOURS * (values[1] - values[0])
        values = np.sum(chances * (PROFIT + DISCOUNT * (1 - CHURN) * following), axis=1)
    return values[0]


def gift_if_unhappy(observations):
    return observations[:, 0].astype(int)


def assert_right(answer, truth, share=0.06):
    low, high = answer.interval
    assert low <= truth <= high and answer.value == pytest.approx(truth, rel=share)


def value(log, policy=gift_if_unhappy, **options):
    return evaluate(log, {"it": policy}, **{"discount": DISCOUNT, "estimator": "linear"} | options)["it"]


@pytest.mark.parametrize("cut", ["date", "limit", "random"])
def test_cuts_of_every_kind_bias_no_value(cut):
    report = evaluate(customers(cut), {"it": gift_if_unhappy, "logged": "logged"}, discount=DISCOUNT)
    assert_right(report["it"], true_value(np.eye(2)))
    assert_right(report["logged"], true_value(0.5))


@pytest.mark.parametrize("estimator", ["linear", "wis"])
def test_the_reward_of_a_cut_step_counts_within_a_horizon(estimator):
    frame = customers("limit")
    report = evaluate(frame, {"it": gift_if_unhappy}, discount=DISCOUNT, horizon=3, estimator=estimator)
    assert_right(report["it"], true_value(np.eye(2), 3), 0.02)
    assert report.self_check.observed == pytest.approx((DISCOUNT**frame.step * frame.reward).sum() / 6000)


def test_missing_rows_bias_no_value_and_rule_out_reweighting():
    frame = customers("date", 8000)
    frame = frame[(frame.step == 0) | (np.random.default_rng(1).random(len(frame)) > 0.1)]
    assert_right(value(frame, "logged", estimator="auto"), true_value(0.5))
    with pytest.raises(InputError, match="steps are missing.*--estimator=auto"):
        value(frame, estimator="wis")


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_cut_steps_whose_actions_were_lost_are_corrected_too(name, tmp_path):
    """This is all that version 1 of the saved log kept of them."""
    log = load_dataset(customers("limit"))
    dataclasses.replace(log, cut_steps=None).save(tmp_path / "whole.parquet")
    rows = pd.read_parquet(tmp_path / "whole.parquet").assign(tail_reward=0.0)
    rows.loc[log.last_rows[log.cut_steps.episodes], "tail_reward"] = log.cut_steps.rewards
    (rows.to_csv if name == "log.csv" else rows.to_parquet)(tmp_path / name, index=False)
    old = load_dataset(tmp_path / name)
    assert old.returns(0.9) == pytest.approx(log.returns(0.9))
    assert_right(value(old), true_value(np.eye(2)))


def test_a_stream_counts_its_cut_steps(monkeypatch):
    monkeypatch.setattr(stream, "_SAMPLE_ROWS", 8000)
    monkeypatch.setattr(stream, "PART_BYTES", 200_000)
    log = DatasetStream.of(load_dataset(frame := customers("date", 12_000)))
    assert log.num_transitions + log.num_cut_steps == len(frame)
    assert_right(value(log), true_value(np.eye(2)))


@pytest.mark.parametrize("as_stream", [False, True])
def test_learners_see_the_true_churn_and_the_true_next_states(as_stream):
    log = load_dataset(frame := customers("random", 20_000))
    batches = (DatasetStream.of(log) if as_stream else log).as_tf_dataset(200_000)
    batch = tree.map_structure(np.asarray, next(iter(batches)))
    assert (batch.discount == 0).mean() == pytest.approx(frame.terminated.mean(), rel=0.06)
    np.testing.assert_allclose(batch.next_observation[:, 1], batch.observation[:, 1], atol=1e-6)
    went_on = (batch.discount > 0) & (batch.observation[:, 0] == 0) & (batch.action == 0)
    assert batch.next_observation[went_on, 0].mean() == pytest.approx(SOURS[0, 0], abs=0.02)


def test_a_selection_takes_its_share_of_the_steps_that_are_alone():
    log = load_dataset(customers("date"))
    north = log.observations[log.first_rows, 1] > 0
    one, other = log.select(north).cut_steps, log.select(~north).cut_steps
    assert len(one) + len(other) == len(log.cut_steps)
    assert (one.observations[one.alone, 1] > 0).mean() > 0.99


def test_the_constructor_takes_cut_steps():
    arrays = {"observations": [[0.0]], "actions": [0], "rewards": [1], "next_observations": [[1.0]], "num_actions": 2}
    cut = CutSteps(episodes=[0, -1], observations=[[1.0], [0.0]], actions=[1, 0], rewards=[2, 4])
    assert Dataset(**arrays, episode_lengths=[1], terminated=[False], cut_steps=cut).returns(0.5).tolist() == [2]
    with pytest.raises(InputError, match="none may follow a true end"):
        Dataset(**arrays, episode_lengths=[1], terminated=[True], cut_steps=cut)


def clock_log():
    steps = np.tile(np.arange(6), 60)
    return {"episode": np.repeat(np.arange(60), 6), "obs": steps, "action": np.arange(360) // 7 % 2, "reward": steps}


def test_a_clock_needs_a_horizon():
    with pytest.raises(InputError, match="clock.*--horizon=6"):
        value(clock_log(), "uniform")
    assert value(clock_log(), "uniform", discount=1, horizon=6).value == pytest.approx(15, abs=0.2)
    assert train("bc", data=clock_log(), steps=10).evaluation.horizon == 6


def test_shuffled_rows_train_but_give_no_value_even_once_saved(tmp_path):
    frame = pd.DataFrame(clock_log()).assign(next_obs=lambda x: x.obs + 1, terminated=lambda x: x.obs == 5)
    load_dataset(frame.drop(columns="episode").sample(frac=1, random_state=0)).save(path := tmp_path / "log.parquet")
    with pytest.raises(InputError, match="shuffled"):
        value(path, "uniform")
    with pytest.warns(InputWarning, match="trained, but not evaluated"):
        assert train("bc", data=path, steps=10).evaluation is None


@pytest.mark.parametrize("role", ["duration", "step_discount"])
def test_steps_of_unequal_length(role):
    """Action 1 pays twice as much and lasts three times as long."""
    actions = np.random.default_rng(0).integers(2, size=3000)
    days = 1 + 2 * actions
    log = {"episode": np.arange(3000) // 4, "action": actions, "action_prob": np.full(3000, 0.5), "reward": 1 + actions}
    log["days"] = days if role == "duration" else 0.8 ** (days - 1)
    columns = {role: "days", "observation": ""}
    found = value(
        log, lambda x: np.ones(len(x), int), discount=0.8, columns=columns, estimator="fqe,dr,wis,tabular,linear,model"
    )
    for name in found.estimates:
        assert found.estimates[name].value == pytest.approx(2 / (1 - 0.8**3), rel=0.02)


@pytest.mark.parametrize(
    "network", [None, {"layers": [{"type": "linear", "kwargs": {"output_size": 32}}, {"type": "relu"}]}]
)
def test_a_blank_is_told_from_every_number(network):
    rng = np.random.default_rng(0)
    income, actions = np.where(rng.random(4000) < 0.2, np.nan, rng.integers(-1, 2, 4000)), rng.integers(2, size=4000)
    log = {"obs": income, "action": actions, "reward": 10.0 * (actions == np.isnan(income))}
    found = value(log, lambda x: np.isnan(x[:, 0]).astype(int), network=network, estimator="fqe")
    assert found.value == pytest.approx(10, abs=0.1)
