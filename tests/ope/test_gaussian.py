"""The model of a continuous logger against loggers that are known, and the network beneath it."""

import concurrent.futures

import numpy as np
import pytest
from sklearn import neural_network

from acme_ext import Dataset
from acme_ext.ope.nuisances import regression
from acme_ext.ope.nuisances.logger.gaussian import Gaussian
from acme_ext.ope.task import EvaluationTask

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")


def logger(states):
    """A price with a curved mean and a noise that grows, and a control with a linear mean and a noise that jumps."""
    x, y = states[:, 0], states[:, 1]
    mean = np.column_stack([100 + 20 * np.sin(2 * x), x - y])
    noise = np.column_stack([5 * np.exp(y / 2), np.where(x > 0, 0.6, 0.2)])
    return mean, noise


def states(rows, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, (rows, 3))


def task(rows, act=lambda x: np.random.default_rng(1).normal(*logger(x)), seed=0):
    x = states(rows)
    log = Dataset(
        observations=x,
        actions=act(x),
        rewards=np.zeros(rows),
        next_observations=x,
        episode_lengths=[1] * rows,
        terminated=[True] * rows,
    )
    return EvaluationTask.create(log, seed=seed)


def test_the_mean_and_the_noise_are_found_in_new_states():
    fresh = states(2000, seed=2)
    mean, noise = logger(fresh)
    found_mean, found_noise = Gaussian(task(10_000)).gaussian(fresh)
    assert (np.mean(abs(found_mean - mean) / noise, axis=0) < 0.2).all()
    assert (np.mean(abs(np.log(found_noise / noise)), axis=0) < 0.12).all()  # A constant noise gets 0.37 and 0.55.


def test_a_small_log_does_not_understate_the_noise():
    fresh = states(2000, seed=2)
    actions = np.random.default_rng(3).normal(*logger(fresh))
    mean, noise = Gaussian(task(400)).gaussian(fresh)
    assert np.std((actions - mean) / noise, axis=0) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("rows", [1, 2, 5, 300])
@pytest.mark.parametrize("act", [lambda x: x[:, :1], lambda x: np.ones((len(x), 2))])
def test_a_logger_without_noise_has_a_finite_density(rows, act):
    mean, noise = Gaussian(task(rows, act)).gaussian(1e6 * states(10))
    assert np.isfinite([mean, noise]).all()
    assert (noise > 0).all()


def test_the_seed_alone_decides_the_fit_though_threads_run_side_by_side():
    def fit(each):
        return np.array(Gaussian(each).gaussian(states(10)))

    alone = fit(task(300))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(fit, [task(300, seed=seed) for seed in (0, 0, 1)])
    assert np.array_equal(first, alone)
    assert np.array_equal(second, alone)
    assert not np.array_equal(other, alone)


@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_ctrl_c_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(neural_network.MLPRegressor, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Gaussian(task(300))


def test_the_quick_regression_finds_an_interaction_and_keeps_a_constant():
    x = states(5000).astype(np.float32)
    targets = np.column_stack([x[:, 0] * x[:, 1], np.zeros(len(x))])
    is_tested = np.arange(len(x)) % 5 == 0
    errors = np.mean((regression.predict(x, targets, is_tested) - targets[is_tested]) ** 2, axis=0)
    assert errors[0] < 0.05 * targets[:, 0].var()
    assert errors[1] == 0
