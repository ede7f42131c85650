import dataclasses

import numpy as np
import pytest

import acme_ext
from acme_ext.data import DatasetStream, load
from acme_ext.data.storage import stream
from tests import logs

CHANCES = [[0.2, 0.8], [0.9, 0.1]]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(load, "_LARGE_ROWS", 1000)
    monkeypatch.setattr(stream, "_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(stream, "PART_BYTES", 2**19)


@pytest.mark.parametrize("horizon", [None, 6])
@pytest.mark.parametrize("estimator", ["auto", pytest.param("fqe:steps=400", marks=pytest.mark.slow)])
def test_every_episode_counts_though_the_fit_sees_few(tmp_path, horizon, estimator):
    log = logs.two_states(episodes=8000, length=10)
    noisy = log.rewards + np.random.default_rng(0).normal(0, 5, log.num_transitions)
    dataclasses.replace(log, rewards=noisy).save(path := tmp_path / "log.parquet")
    options = {"discount": 0.8, "horizon": horizon, "estimator": estimator, "out": tmp_path / "run"}
    report = acme_ext.evaluate(path, {"target": logs.by_state(CHANCES)}, **options)
    low, high = report["target"].interval
    assert report.sampled_episodes == 100
    assert low < logs.two_state_value(np.array(CHANCES), 0.8, horizon or 500) < high
    assert high - low < 1.6  # From the sample alone, the noise in the rewards would make it 4.
    assert "8,000 logged episodes" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.slow
def test_training_draws_on_all_of_a_stream_and_resumes_in_a_later_pool(tmp_path, monkeypatch):
    """Only the last episodes show state 1."""
    log = logs.corridor(episodes=1000)
    states = (log.episode_indices >= 900)[:, None].astype(float)
    log = DatasetStream.of(
        dataclasses.replace(log, observations=states, next_observations=states, actions=states[:, 0])
    )
    options = {"steps": 60, "held_out": 0, "learning_rate": 0.03, "checkpoint_interval_minutes": 0}
    whole = acme_ext.train("bc", log, **options)
    assert whole(np.array([[0.0], [1.0]])).tolist() == [0, 1]

    def interrupted(self, seed, *options, pool=DatasetStream.pool):
        if seed[1] == 2:
            raise KeyboardInterrupt
        return pool(self, seed, *options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DatasetStream, "pool", interrupted)
        acme_ext.train("bc", log, out=tmp_path, **options)
    resumed = acme_ext.train("bc", log, out=tmp_path, **options)
    for ours, theirs in zip(resumed.network.variables, whole.network.variables, strict=True):
        np.testing.assert_array_equal(ours, theirs)
