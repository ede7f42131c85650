"""How the log was made: sample weights, clusters, and what the logger saw."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import acme_ext
from acme_ext.data import load
from acme_ext.data.storage import stream
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.inference.sensitivity import breaking_point
from tests.ope.processes import Process

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


def decisions(**columns):
    return pd.DataFrame(columns).assign(episode=lambda log: log.index, terminated=True)


def answer(log, policy="always:1", **options):
    return acme_ext.evaluate(log, {"p": policy}, **options)["p"]


def thinned(process):
    """Keeps the episodes that earned over 3, and one in four of the rest."""
    log = process.log(8000)
    is_rich = log.groupby("episode").reward.transform("sum") > 3
    return log.assign(sample_weight=np.where(is_rich, 1, 4))[is_rich | (log.episode % 4 == 0)]


@pytest.mark.parametrize(
    "estimator", ["auto", "linear", "kiv", "wis", "pdis", pytest.param("fqe:steps=400", marks=pytest.mark.slow)]
)
def test_sample_weights_undo_a_choice_of_episodes_by_their_outcome(estimator):
    process = Process(2)
    log, truth = thinned(process), process.value(process.target, 0.9, 3)
    options = {"estimator": estimator, "discount": 0.9, "horizon": 3}
    found = answer(log, process.policy, **options)
    assert abs(found.value - truth) < 0.75 * np.ptp(found.interval) < 0.25 * truth
    assert not found.warnings
    assert (
        estimator != "auto" or answer(log.drop(columns="sample_weight"), process.policy, **options).interval[0] > truth
    )


def test_a_stream_is_weighted_too(monkeypatch):
    monkeypatch.setattr(load, "_LARGE_ROWS", 1000)
    monkeypatch.setattr(stream, "_SAMPLE_ROWS", 4000)
    monkeypatch.setattr(stream, "PART_BYTES", 2**18)
    process = Process(2)
    log = thinned(process).assign(shop=lambda log: log.episode % 50)
    found = answer(log, process.policy, discount=0.9, columns={"cluster": "shop"}, history="none")
    assert abs(found.value - process.value(process.target, 0.9)) < 0.75 * np.ptp(found.interval) < 0.6


@pytest.mark.parametrize("estimator", ["tabular", "model"])
def test_an_estimator_that_cannot_weigh_says_so(estimator):
    with pytest.raises(acme_ext.errors.InputError, match="takes no sample weights"):
        answer(thinned(Process(2)), estimator=estimator)


def wards(count, seed):
    """Each ward has its own luck and its own treatment, which does nothing."""
    rng, ward = np.random.default_rng(seed), np.repeat(np.arange(count), 40)
    reward = rng.normal(rng.normal(size=count)[ward], 0.2)
    return decisions(obs=rng.normal(size=len(ward)), ward=ward, action=ward % 2, action_prob=0.5, reward=reward)


def test_intervals_go_by_cluster_and_few_clusters_widen_them():
    many, few = ([answer(wards(n, seed), columns={"cluster": "ward"}) for seed in range(20)] for n in (40, 8))
    assert sum(each.decision == "cannot_tell" for each in many + few) >= 36
    widths = [np.median([np.ptp(each.difference.interval) for each in group]) for group in (many, few)]
    assert widths[0] == pytest.approx(2 * 1.96 / 40**0.5, rel=0.3)
    assert widths[1] > 5**0.5 * widths[0]
    with pytest.raises(acme_ext.errors.InputError, match="all in one cluster"):
        answer(wards(8, 0).assign(ward=1), columns={"cluster": "ward"})


def shops():
    """Good shops treat more, and the treatment does nothing."""
    rng, shop = np.random.default_rng(0), np.arange(8000) % 40
    quality = rng.normal(size=40)[shop]
    action = (rng.random(8000) < 0.5 + 0.35 * np.tanh(quality)).astype(int)
    return decisions(
        obs=rng.normal(size=8000),
        shop=[f"S{x}" for x in shop],
        good=quality > 0,
        action=action,
        reward=rng.normal(quality),
    )


def test_a_logger_that_went_by_the_cluster_is_adjusted_for():
    found = answer(shops().drop(columns="good"), columns={"cluster": "shop"})
    assert (found.difference.value, found.decision) == (pytest.approx(0, abs=0.1), "cannot_tell")


@pytest.mark.parametrize(("dropped", "by"), [("shop", "good"), ("good", None)])
def test_a_column_of_segments_or_of_many_names_may_be_the_unlisted_one(dropped, by):
    log = shops()
    log["reward"] = np.random.default_rng(1).normal(2.0 * log.good)
    found = answer(log.drop(columns=dropped), by=by)
    move = float(found.warnings[0].message.split("by about ")[1].split(". ")[0])
    assert -move == pytest.approx(found.difference.value, rel=0.25)


def test_a_segment_within_one_cluster_is_about_that_cluster():
    found = answer(shops().query("shop < 'S12'").drop(columns="good"), columns={"cluster": "shop"}, by="shop")
    assert [abs(each.difference.value) < 0.25 for each in found.segments.values()] == [True] * 4


@pytest.mark.parametrize("clusters", [2, 3, 6])
def test_few_clusters_invent_no_history(clusters):
    log = triaged(steps=10)[0][["episode", "obs", "action", "noise", "terminated"]].rename(columns={"noise": "reward"})
    found = answer(log.assign(site=log.episode % clusters), columns={"cluster": "site"}, time_limit=10, discount=0.5)
    assert found.history == ()


def test_episodes_that_stand_for_nobody_lend_no_support():
    found = answer(shops().assign(sample_weight=lambda log: 1 - log.action))
    assert found.coverage.unsupported_share == pytest.approx(1)


def triaged(steps=1):
    """The logger treats the ill, who do worse. The treatment adds 1. Illness passes, and is no feature."""
    rng, count = np.random.default_rng(0), 9000
    illness = rng.normal(size=count)
    chance = np.where(illness > 0, 0.8, 0.25)
    action = (rng.random(count) < chance).astype(int)
    log = {"episode": np.arange(count) // steps, "obs": rng.normal(size=count), "illness": illness, "action": action}
    log |= {"reward": rng.normal(action - 2 * illness), "noise": rng.normal(size=count), "fee": 3 * action}
    log["terminated"] = np.full(count, steps == 1)
    return pd.DataFrame(log), np.where(action, chance, 1 - chance)


def test_logged_probabilities_undo_a_passing_cause_over_many_steps():
    log, chances = triaged(steps=10)
    found = answer(log.assign(action_prob=chances), discount=0.8, time_limit=10)
    assert abs(found.value - 1 / (1 - 0.8)) < 0.75 * np.ptp(found.interval) < 0.8
    assert (found.sensitivity, found.balance, found.warnings) == (None, {}, ())


def test_without_them_the_column_is_named_with_how_far_it_moves_the_value():
    found = answer(triaged()[0])
    [warning] = found.warnings
    assert warning.code == "unlisted_column"
    assert "'illness', which" in warning.message
    move = float(warning.message.split("by about ")[1].split(". ")[0])
    assert found.value + move == pytest.approx(1, abs=0.12)
    assert found.decision == "worse"


@pytest.mark.parametrize("seed", range(3))
def test_sensitivity_is_where_the_worst_weights_of_a_linear_program_undo_the_gain(seed):
    rng = np.random.default_rng(seed)
    residuals, exposures = rng.exponential(size=200), rng.random(200) / 200
    residuals -= np.average(residuals, weights=exposures)
    gamma = breaking_point(Estimate(0.3, (0.2, 0.4)), exposures, residuals, np.zeros(200, int))
    worst = optimize.linprog(exposures * residuals, A_eq=[exposures], b_eq=[exposures.sum()], bounds=(1 / gamma, gamma))
    assert worst.fun == pytest.approx(-0.2, abs=1e-3)


def test_the_report_states_the_sensitivity_and_the_balance(tmp_path):
    """The old are treated more. Among like people, 70% of the treated recover and 30% of the rest."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=10_000)
    action = (rng.random(10_000) < np.where(age > 0, 0.65, 0.35)).astype(int)
    log = decisions(obs_age=age, action=action, reward=1.0 * (rng.random(10_000) < 0.3 + 0.4 * action))
    report = acme_ext.evaluate(log, {"all": "always:1", "none": "always:0", "logged": "logged"}, out=tmp_path)
    assert [report[name].sensitivity for name in report] == pytest.approx([7 / 3, 7 / 3, 1], rel=0.1)
    balance = report["all"].balance["obs_age"]
    assert (balance.before, balance.after) == pytest.approx((0.3 * (2 / np.pi) ** 0.5, 0), abs=0.03)
    page = (tmp_path / "report.html").read_text()
    assert f"by a factor of {report['all'].sensitivity:.2f}" in page
    assert 'id="balance"' in page
