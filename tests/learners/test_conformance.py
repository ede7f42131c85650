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
from dm_env import specs

from acme_ext import learners
from acme_ext.errors import DivergenceError, InputError
from acme_ext.learners import BCLearner, CQLLearner, DDPGLearner, DQNLearner, FQELearner, PGLearner, TD3BCLearner
from acme_ext.networks import (
    CriticNetwork,
    GaussianPolicy,
    PolicyNetwork,
    QNetwork,
    SquashedGaussianPolicy,
    StateActionFeatures,
    ValueFunction,
)
from acme_ext.networks.layers import dense
from acme_ext.networks.variables import all_variables
from acme_ext.replay import InMemoryBatches
from tests.learners.problems import coin, dfiv, random_log
from tests.networks.builders.specs import NOISY

LOG = random_log()
ROWS = next(InMemoryBatches(LOG).in_order())
BOX = specs.BoundedArray([1], np.float32, -2, 2)
CONTINUOUS_LOG = random_log(actions=np.linspace(-2, 2, 60, dtype=np.float32)[:, None], num_actions=None)


def features(seed=0):
    return StateActionFeatures(LOG, [3], seed=seed)


def make_dfiv(stage1_target, data, **options):
    return dfiv(ValueFunction(features()), features(1), coin, data, stage1_target=stage1_target, **options)


def make_game(kind, data, **options):
    return kind(ValueFunction(features()), ValueFunction(features(1)), coin, 0.9, data, **options)


def make_jackknife_dfiv(data, **options):
    return learners.JackknifeDFIVLearner(ValueFunction(features()), features(1), coin, 0.9, data, **options)


def make_deep_iv(data, **options):
    return learners.DeepIVLearner(
        ValueFunction(features()), lambda batch, seed: [batch] * 2, coin, 0.9, data, **options
    )


def q_networks(hidden=()):
    return QNetwork(2, hidden), QNetwork(2, hidden)


def make_ddpg(data, **options):
    networks = [kind(BOX, []) for _ in range(2) for kind in (PolicyNetwork, CriticNetwork)]
    optimizer = snt.optimizers.Adam(0.01)
    return DDPGLearner(*networks, 0.9, 2, data, dense.linear(2, 0), critic_optimizer=optimizer, **options)


def make_twins(kind, policy, data, **options):
    critics = [CriticNetwork(BOX, [], seed=seed) for seed in range(2)]
    return kind(policy(BOX, []), critics, 0.9, data, action_spec=BOX, **options)


def gaussian(box, hidden):
    return GaussianPolicy(PolicyNetwork(box, hidden), box)


def make_iql(data, **options):
    return learners.IQLLearner(
        QNetwork(2, []), [QNetwork(2, [], seed=1)], QNetwork(1, [], dueling=False), 0.9, data, **options
    )


def make_crr(data, **options):
    return learners.CRRLearner(QNetwork(2, []), QNetwork(2, [], seed=1), 0.9, data, **options)


# Each row builds a learner from a dataset and the shared options, with the same first weights every time.
LEARNERS = {
    "fqe": lambda data, **options: FQELearner(ValueFunction(features()), coin, 0.9, data, **options),
    "dfiv_difference": functools.partial(make_dfiv, "difference"),
    "dfiv_next_feature": functools.partial(make_dfiv, "next_feature"),
    "jackknife_dfiv": make_jackknife_dfiv,
    "agmm": functools.partial(make_game, learners.AGMMLearner),
    "deep_gmm": functools.partial(make_game, learners.DeepGMMLearner),
    "asem": functools.partial(make_game, learners.ASEMLearner),
    "brm": lambda data, **options: learners.BRMLearner(ValueFunction(features()), coin, 0.9, data, **options),
    "deep_iv": make_deep_iv,
    "bc": lambda data, **options: BCLearner(snt.Sequential([dense.linear(2, 0)]), data, **options),
    "dqn": lambda data, **options: DQNLearner(*q_networks(), 0.9, 0.4, 0.01, 2, data, **options),
    "cql": lambda data, **options: CQLLearner(*q_networks(), 0.9, data, target_update_period=2, **options),
    "ddpg": make_ddpg,
    "td3": functools.partial(make_twins, learners.TD3Learner, PolicyNetwork),
    "td3_bc": functools.partial(make_twins, TD3BCLearner, PolicyNetwork),
    "rebrac": functools.partial(make_twins, learners.ReBRACLearner, PolicyNetwork),
    "sac": functools.partial(make_twins, learners.SACLearner, SquashedGaussianPolicy),
    "continuous_cql": functools.partial(make_twins, learners.ContinuousCQLLearner, SquashedGaussianPolicy),
    "awac": functools.partial(make_twins, learners.AWACLearner, gaussian),
    "iql": make_iql,
    "crr": make_crr,
    "pg": lambda data, **options: PGLearner(QNetwork(2, []), QNetwork(1, [], dueling=False), 0.9, data, **options),
    "dqn_with_dropout": lambda data, **options: DQNLearner(*q_networks(NOISY), 0.9, 0.4, 0.01, 2, data, **options),
}
CONTINUOUS = {"ddpg", "td3", "td3_bc", "rebrac", "sac", "continuous_cql", "awac"}


def state_bits(learner):
    parts = [all_variables(part) if isinstance(part, tf.Module) else [part] for part in learner.state.values()]
    return [variable.numpy().tobytes() for part in parts for variable in part]


def assert_snapshot_matches(path, network, rows):
    inputs = [rows.observation, rows.action][: len(network._input_signature)]
    np.testing.assert_allclose(tf.saved_model.load(str(path))(*inputs), network(*inputs), rtol=1e-4, atol=1e-5)


def stream(*batches):
    return functools.reduce(tf.data.Dataset.concatenate, map(tf.data.Dataset.from_tensors, batches))


@pytest.fixture(scope="module", params=LEARNERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def log(name):
    return CONTINUOUS_LOG if name in CONTINUOUS else LOG


@pytest.fixture(scope="module")
def rows(log):
    return next(InMemoryBatches(log).in_order())


@pytest.fixture(scope="module")
def build(name, log):
    def build(data=log, **options):
        defaults = {"jit_compile": False, "checkpoint": "directory" in options}
        return LEARNERS[name](data, **defaults | options)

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
    assert counter.get_counts()["walltime"] > 0


def test_counts_and_logs(ran):
    assert ran.counter.get_counts() == {"steps": 3, "walltime": 0}  # As in Acme, the clock starts after a first call.
    assert ran.rows == [ran.learner.metrics | ran.counter.get_counts()]
    assert set(ran.learner.metrics) == set(ran.learner.metric_names)
    assert all(loss != 0 for loss in ran.learner.metrics.values())


def test_get_variables_follows_the_order_of_names(ran):
    for names in (sorted(ran.snapshots), sorted(ran.snapshots, reverse=True)):
        networks = [ran.learner.state[name] for name in names]
        # DDPG serves its critic without the observation network, as Acme does.
        networks = [net.network if name == "critic" else net for name, net in zip(names, networks, strict=True)]
        expected = [[variable.numpy() for variable in network.variables] for network in networks]
        tree.map_structure(np.testing.assert_array_equal, ran.learner.get_variables(names), expected)
    with pytest.raises(InputError, match="no network 'other'"):
        ran.learner.get_variables(["other"])


def test_run_ends_with_snapshots_of_the_trained_networks(ran, rows):
    assert ran.snapshots
    for name, path in ran.snapshots.items():
        assert_snapshot_matches(path, ran.learner.state[name], rows)


def test_works_with_acmes_own_savers(build, rows, ran, stepped, tmp_path):
    savers.Checkpointer(ran.learner.state, directory=str(tmp_path), add_uid=False).save(force=True)
    fresh = build()
    savers.Checkpointer(fresh.state, directory=str(tmp_path), add_uid=False)
    assert state_bits(fresh) == stepped[3]

    name = max(ran.snapshots)
    snapshotter = savers.Snapshotter({name: fresh.state[name]}, directory=str(tmp_path))
    snapshotter.save(force=True)
    assert_snapshot_matches(Path(snapshotter.directory, name), ran.learner.state[name], rows)


def test_learns_from_a_tf_dataset_until_a_nan_and_keeps_the_last_good_checkpoint(build, rows, ran, stepped, tmp_path):
    folder = shutil.copytree(ran.folder, tmp_path / "copy")
    learner = build(stream(rows, rows._replace(observation=rows.observation * np.nan)), directory=folder)
    learner.step()
    assert state_bits(learner)[:-1] != stepped[3][:-1]
    with pytest.raises(DivergenceError, match=r"by step 5: its \w*loss is nan"):
        learner.run(5)
    with pytest.raises(DivergenceError, match="not finite"):
        learner.run(0)
    assert state_bits(build(directory=folder)) == stepped[3]


def test_no_directory_gives_a_fresh_folder(build, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folders = {Path(build(checkpoint=True).directory) for _ in range(2)}
    assert [folder.parent for folder in folders] == [tmp_path, tmp_path]
    assert build().directory is None
