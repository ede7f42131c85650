"""The predictable part of residuals that are made up, under the target's visits."""

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.ope import EvaluationTask
from acme_ext.ope.nuisances.q.predictable import Predictable, predictable_part

COUNT = 6000
RNG = np.random.default_rng(0)
PLACE, STORE, NOISE = RNG.uniform(-1, 1, COUNT), RNG.integers(40, size=COUNT), RNG.normal(0, 0.3, COUNT)
EVERYWHERE = np.ones(COUNT)


@pytest.fixture(scope="module")
def task():
    table = pd.DataFrame({"episode": np.arange(COUNT) // 6, "reward": NOISE})
    table = table.assign(obs_place=PLACE, obs_store=[f"s{x}" for x in STORE], action_prob=0.5)
    table["action"] = np.random.default_rng(1).integers(2, size=COUNT)
    return EvaluationTask.create(acme_ext.load_dataset(table, time_limit=6), "uniform", discount=0.9)


def test_an_error_counts_only_where_the_target_goes(task):
    residuals = NOISE + np.where(PLACE > 0, np.sign(PLACE - 0.5), 0)
    assert predictable_part(task, residuals, 1.0 * (PLACE > 0)).size == pytest.approx(1, rel=0.1)
    assert predictable_part(task, residuals, 1.0 * (PLACE < 0)).size < 0.05


@pytest.mark.parametrize("noise", [0, NOISE], ids=["exact", "noisy"])
def test_the_mean_under_the_visits_is_predictable(task, noise):
    found = predictable_part(task, noise - 0.5 * EVERYWHERE, 1 + PLACE)
    assert found.size == pytest.approx(0.5, rel=0.05)
    assert not found.is_noise


def test_the_mean_and_the_rest_add_as_squares_at_any_scale_of_the_visits(task):
    residuals = NOISE + 3 + 4 * np.sign(PLACE)
    found = predictable_part(task, residuals, EVERYWHERE)
    assert found.size == pytest.approx(5, rel=0.03)
    assert predictable_part(task, residuals, 1000 * EVERYWHERE) == pytest.approx(found)


def test_only_the_visited_levels_of_a_category_count(task):
    residuals = NOISE + (STORE < 20) * (-1.0) ** STORE
    assert predictable_part(task, residuals, 1.0 * (STORE < 20)).size == pytest.approx(1, rel=0.1)
    assert predictable_part(task, residuals, 1.0 * (STORE >= 20)).size < 0.05


def test_noise_is_noise_and_no_visits_show_nothing(task):
    assert predictable_part(task, NOISE, 1 + PLACE).is_noise
    assert predictable_part(task, NOISE + 1, 0 * EVERYWHERE) == Predictable()
    assert predictable_part(task, 0 * NOISE, EVERYWHERE) == Predictable()
