"""The settings of the network estimators, and choosing them by held-out loss."""

import json

import numpy as np
import pytest
import tensorflow as tf

import acme_ext
from acme_ext import ope
from acme_ext.errors import InputError
from acme_ext.ope.diagnostics import held_out
from tests import logs

SEEK = np.array([[0.2, 0.8], [0.8, 0.2]])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("dfiv:stage1_reg=1e-5", "jackknife would ignore stage1_reg"),
        ("dfiv:recipe=paper:learning_rate=0.1", "paper would ignore learning_rate"),
        ("dfiv:recipe=papers", "jackknife, paper"),
        ("dfiv:recipe=paper:stage2_reg=-1", "stage2_reg is -1"),
        ("dfiv:recipe=paper:value_iter=0.5", "whole number"),
        ("dfiv:stage_1_reg=1", "Did you mean stage1_reg"),
        ("agmm:last_layer=mine", "own, lstd"),
        ("asem:alpha=big", "alpha is 'big'"),
        ("fqe:hidden_sizes=64x0", "hidden_sizes is 0"),
        ("dice:batch_size=1", "batch_size is 1"),
    ],
)
def test_a_bad_setting_is_refused_before_any_fit(spec, message):
    with pytest.raises(InputError, match=message):
        ope.find(spec)


def test_text_and_keywords_make_the_same_estimator():
    made = ope.DFIV(recipe="paper", stage1_reg=1e-7, hidden_sizes=[32, 8], instrumental_hidden_sizes=[16], name="p")
    assert ope.find("dfiv:name=p:recipe=paper:stage1_reg=1e-7:hidden_sizes=32x8:instrumental_hidden_sizes=16") == made
    assert ope.find(made.spec) == made


@pytest.mark.parametrize(
    ("spec", "last_layer"),
    [
        ("dfiv", "lstd"),
        ("fqe", "lstd"),
        ("dfiv:recipe=paper", "own"),
        ("agmm", "own"),
        ("asem:last_layer=lstd", "lstd"),
    ],
)
def test_which_last_layer_answers(spec, last_layer):
    assert ope.find(spec).get_settings()["last_layer"] == last_layer


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
def test_the_papers_recipe_answers_with_its_two_stage_weights(tmp_path):
    """A heavy penalty on stage 2 shrinks them to 0, which leaves the logger's value. No later solve may undo that."""
    light, heavy = (ope.DFIV(recipe="paper", steps=8, stage2_reg=x, name=f"reg_{x:.0f}") for x in (1e-7, 1e4))
    log, policy = logs.two_states(episodes=200, length=20), logs.by_state(SEEK)
    answer = acme_ext.evaluate(log, {"p": policy}, estimator=[light, heavy], discount=0.9, out=tmp_path)["p"]
    truth = logs.two_state_value(SEEK, 0.9)
    assert answer.value == pytest.approx(truth, rel=0.03)
    shrunk = answer.estimates["reg_10000"]
    assert shrunk.value == pytest.approx(log.rewards.mean() / 0.1, rel=0.01)
    assert shrunk.interval[0] < truth < shrunk.interval[1]

    settings = json.loads((tmp_path / "results.json").read_text())["policies"][0]["settings"]["reg_0"]
    assert (settings["recipe"], settings["last_layer"], settings["stage1_reg"]) == ("paper", "own", 1e-5)
    q, starts = tf.saved_model.load(str(tmp_path / "snapshots/p/value_func")), log.observations[log.first_rows]
    values = np.column_stack([q(starts, np.full(len(starts), action, log.actions.dtype)) for action in (0, 1)])
    assert np.mean(np.sum(policy(starts) * values, 1)) == pytest.approx(answer.value, rel=1e-4)


def test_the_held_out_loss_is_the_mean_square_of_the_bellman_error():
    """These residuals have the mean a·(1 + x·y), whose mean square is 1. Their noise must add nothing to that."""
    log = logs.saddle(episodes=6000)[0]

    class Known(ope.Linear):
        def held_out_loss(self, task, part):
            noise = np.random.default_rng(0).normal(0, 2, part.log.num_transitions)
            return held_out.bellman_loss(task, part, part.log.actions + part.log.rewards + noise)

    task = ope.EvaluationTask.create(log, "uniform", discount=0.5)
    [(_, loss)] = ope.tune(task, Known(name="known"), {"features": [8]}).trials
    assert loss == pytest.approx(1, rel=0.15)


def test_tuning_picks_the_setting_with_the_least_true_error():
    log, policy, truth = logs.saddle()
    task = ope.EvaluationTask.create(log, policy, discount=0.5)
    tuning = ope.tune(task, "kiv", {"features": [16, 512, 64]})
    errors = [abs(ope.KIV(**settings).estimate(task).value - truth) for settings, _ in tuning.trials]
    assert tuning.settings == {"features": 512} and tuning.estimator == ope.KIV(features=512)
    assert np.argsort([loss for _, loss in tuning.trials]).tolist() == np.argsort(errors).tolist()


def test_a_setting_that_was_given_is_not_tuned_away():
    assert list(ope.DFIV(recipe="paper", stage2_reg=0.1).grid) == ["value_learning_rate"]


@pytest.mark.parametrize(
    ("episodes", "estimator", "grid", "message"),
    [
        (40, "kiv", {"width": [1]}, "no setting 'width'"),
        (40, "kiv", {"features": 8}, "Give a list"),
        (3, "kiv", {"features": [8]}, "under 4 episodes"),
        (40, "tabular", {"name": ["a"]}, "no held-out loss"),
    ],
)
def test_what_cannot_be_tuned(episodes, estimator, grid, message):
    with pytest.raises(InputError, match=message):
        ope.tune(ope.EvaluationTask.create(logs.corridor(episodes), "uniform"), estimator, grid)
