"""Training honours sample weights and clusters."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import acme_ext
from acme_ext.data import stream_dataset
from acme_ext.data.storage import stream
from acme_ext.errors import InputError, InputWarning
from acme_ext.ope import EvaluationTask
from acme_ext.replay import InMemoryBatches

SAFE, RISKY = 0, 1


def gambles(rows=6000, stores=20):
    """The safe action pays 0.4, and the risky one 1 in a fifth of its tries. One failure in ten is kept."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=rows)
    reward = np.where(action == SAFE, 0.4, rng.random(rows) < 0.2)
    table = pd.DataFrame({"obs": rng.random(rows), "action": action, "action_prob": 0.5, "reward": reward})
    table = table.assign(terminated=1, sample_weight=np.where(reward, 1, 10), store=rng.integers(stores, size=rows))
    return table[(reward > 0) | (rng.random(rows) < 0.1)]


@pytest.fixture
def path(tmp_path):
    gambles().to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def choice(algorithm, data, **options):
    policy = acme_ext.train(algorithm, data=data, held_out=0, progress=False, **options)
    table = pd.DataFrame({"obs": np.linspace(0, 1, 50)})
    return policy.recommend(table).mode().item()


@pytest.mark.parametrize(
    ("algorithm", "options"), [("fpi", {}), ("cql", {"steps": 500, "hidden_sizes": (16,), "conservative_weight": 0.01})]
)
def test_ignoring_the_weights_picks_the_wrong_action(path, algorithm, options):
    assert choice(algorithm, path, **options) == SAFE
    assert choice(algorithm, path, columns={"sample_weight": ""}, **options) == RISKY


def test_every_source_of_batches_draws_by_weight(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PART_BYTES", 10_000)
    table = gambles().sort_values("reward", ignore_index=True)
    table.loc[table.action == SAFE, "sample_weight"] = 0  # Whole parts have no weight.
    for start in range(0, len(table), 200):
        table[start : start + 200].to_csv(tmp_path / f"part{start}.csv", index=False)
    log = acme_ext.load_dataset(tmp_path)
    batches = InMemoryBatches(log, 20_000)
    drawn = [next(iter(source.as_tf_dataset(20_000))) for source in (log, stream_dataset(tmp_path))]
    for batch in (*drawn, batches.sample(batches.arrays, tf.constant([0, 0]))):
        assert set(batch.action.numpy()) == {RISKY}
        assert batch.reward.numpy().mean() == pytest.approx(
            np.average(log.rewards, weights=log.sample_weights), abs=0.02
        )


def test_episodes_without_weight_cannot_be_learnt_from():
    table = gambles(100)
    log = acme_ext.load_dataset(table.assign(sample_weight=table.action))
    with pytest.raises(InputError, match="Every sample weight is 0"):
        acme_ext.train("fpi", data=log.select(log.actions == 0), held_out=0, progress=False)


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
def test_the_splits_keep_clusters_whole(path, monkeypatch):
    seen, create = [], EvaluationTask.create

    def watched(log, **options):
        seen.append(log)
        return create(log, **options)

    monkeypatch.setattr(EvaluationTask, "create", watched)
    acme_ext.train("auto", data=path, columns={"cluster": "store"}, steps=2, hidden_sizes=(4,), progress=False)
    sizes = gambles().store.value_counts()
    for log in seen:
        assert log.num_episodes == sizes[np.unique(log.clusters)].sum()
    assert {len(set(log.clusters)) for log in seen} == {4, 8, 16}  # Held out, each half, and both halves.


def test_too_few_clusters_are_not_split():
    options = {"data": gambles(500, stores=4), "columns": {"cluster": "store"}, "progress": False}
    with pytest.warns(InputWarning, match="only 4 clusters"):
        assert acme_ext.train("fpi", **options).evaluation is None
    with pytest.raises(InputError, match="needs 10 clusters"):
        acme_ext.train("auto", **options)
