"""What every learner promises. A new learner is one more row of `LEARNERS`."""

import functools
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import acme
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree
from acme.tf import savers
from acme.utils import counting

from acme_ext.errors import DivergenceError, InputError
from acme_ext.learners import FQELearner
from acme_ext.learners.bc import BCLearner
from acme_ext.networks import StateActionFeatures, ValueFunction, layers
from acme_ext.networks.variables import all_variables
from acme_ext.replay import InMemoryBatches
from tests.learners.problems import coin, dfiv, random_log

LOG = random_log()
ROWS = next(InMemoryBatches(LOG).in_order())


def features(seed=0):
    return StateActionFeatures(LOG, [3], seed=seed)


def make_dfiv(stage1_target, data, **options):
    return dfiv(ValueFunction(features()), features(1), coin, data, stage1_target=stage1_target, **options)


# Each row builds a learner from a dataset and the shared options, with the same first weights every time.
LEARNERS = {
    "fqe": lambda data, **options: FQELearner(ValueFunction(features()), coin, 0.9, data, **options),
    "dfiv_difference": functools.partial(make_dfiv, "difference"),
    "dfiv_next_feature": functools.partial(make_dfiv, "next_feature"),
    "bc": lambda data, **options: BCLearner(snt.Sequential([layers.linear(2, 0)]), data, **options),
}


def state_bits(learner):
    parts = [all_variables(part) if isinstance(part, tf.Module) else [part] for part in learner.state.values()]
    return [variable.numpy().tobytes() for part in parts for variable in part]


def assert_snapshot_matches(path, network):
    inputs = [ROWS.observation, ROWS.action][: len(network._input_signature)]
    np.testing.assert_allclose(tf.saved_model.load(str(path))(*inputs), network(*inputs), rtol=1e-4, atol=1e-5)


def stream(*batches):
    return functools.reduce(tf.data.Dataset.concatenate, map(tf.data.Dataset.from_tensors, batches))


@pytest.fixture(scope="module", params=LEARNERS)
def build(request):
    def build(data=LOG, **options):
        defaults = {"jit_compile": False, "checkpoint": "directory" in options}
        return LEARNERS[request.param](data, **defaults | options)

    return build


@pytest.fixture(scope="module")
def ran(build, tmp_path_factory):
    """A learner after `run(3)`. Tests only read it."""
    folder, counter, rows = tmp_path_factory.mktemp("run"), counting.Counter(), []
    learner = build(directory=folder, counter=counter, logger=SimpleNamespace(write=rows.append))
    learner.run(3)
    snapshots = {path.name: path for path in (folder / "snapshots").iterdir()}
    return SimpleNamespace(learner=learner, folder=folder, counter=counter, rows=rows, snapshots=snapshots)


@pytest.fixture(scope="module")
def stepped(build):
    """The state before each of five single steps, and after the last."""
    learner = build()
    history = [state_bits(learner)]
    for _ in range(5):
        learner.step()
        history.append(state_bits(learner))
    return history


def test_is_an_acme_learner(ran):
    assert isinstance(ran.learner, acme.Learner)
    assert isinstance(ran.learner, savers.TFSaveable)


def test_run_equals_single_steps_with_the_same_seed(ran, stepped):
    assert state_bits(ran.learner) == stepped[3]


def test_another_seed_gives_other_weights(build, stepped):
    learner = build(seed=1)
    assert state_bits(learner) == stepped[0]
    learner.run(3)
    assert state_bits(learner) != stepped[3]


def test_resuming_equals_never_stopping(build, ran, stepped, tmp_path):
    counter = counting.Counter()
    learner = build(directory=shutil.copytree(ran.folder, tmp_path / "copy"), counter=counter)
    assert state_bits(learner) == stepped[3]
    learner.step()
    learner.step()
    assert state_bits(learner) == stepped[5]
    assert learner.num_steps == counter.get_counts()["steps"] == 5


def test_counts_and_logs(ran):
    assert ran.counter.get_counts() == {"steps": 3}
    assert ran.rows == [ran.learner.metrics | {"steps": 3}]
    assert set(ran.learner.metrics) == set(ran.learner.metric_names)
    assert all(loss > 0 for loss in ran.learner.metrics.values())


def test_get_variables_follows_the_order_of_names(ran):
    for names in (sorted(ran.snapshots), sorted(ran.snapshots, reverse=True)):
        expected = [[variable.numpy() for variable in ran.learner.state[name].variables] for name in names]
        tree.map_structure(np.testing.assert_array_equal, ran.learner.get_variables(names), expected)
    with pytest.raises(InputError, match="no network 'critic'"):
        ran.learner.get_variables(["critic"])


def test_run_ends_with_snapshots_of_the_trained_networks(ran):
    assert ran.snapshots
    for name, path in ran.snapshots.items():
        assert_snapshot_matches(path, ran.learner.state[name])


def test_works_with_acmes_own_savers(build, ran, stepped, tmp_path):
    savers.Checkpointer(ran.learner.state, directory=str(tmp_path), add_uid=False).save(force=True)
    fresh = build()
    savers.Checkpointer(fresh.state, directory=str(tmp_path), add_uid=False)
    assert state_bits(fresh) == stepped[3]

    name = max(ran.snapshots)
    snapshotter = savers.Snapshotter({name: fresh.state[name]}, directory=str(tmp_path))
    snapshotter.save(force=True)
    assert_snapshot_matches(Path(snapshotter.directory, name), ran.learner.state[name])


def test_takes_tf_datasets_of_transitions_and_of_tuples(build, stepped):
    as_columns = (ROWS.observation, ROWS.action, ROWS.reward[:, None], ROWS.discount[:, None], ROWS.next_observation)
    named, plain = build(stream(ROWS)), build(stream(as_columns))
    for learner in (named, plain):
        learner.run(3)  # Longer than the dataset, which starts again.
        assert learner.num_steps == 3
    assert state_bits(named) == state_bits(plain)
    assert state_bits(named)[:-1] != stepped[0][:-1]


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(build, ran, stepped, tmp_path):
    folder = shutil.copytree(ran.folder, tmp_path / "copy")
    spoiled = ROWS._replace(observation=ROWS.observation * np.nan)
    learner = build(stream(spoiled), directory=folder, checkpoint_interval_minutes=0)
    with pytest.raises(DivergenceError, match=r"by step 4: its \w*loss is nan"):
        learner.run(5)
    with pytest.raises(DivergenceError, match="not finite"):
        learner.run(0)
    assert state_bits(build(directory=folder)) == stepped[3]


def test_no_directory_gives_a_fresh_folder(build, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folders = {Path(build(checkpoint=True).directory) for _ in range(2)}
    assert [folder.parent for folder in folders] == [tmp_path, tmp_path]
    assert build().directory is None
