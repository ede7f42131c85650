import re

import numpy as np
import pytest
import tensorflow as tf
from dm_env import specs

from acme_ext.errors import InputError
from acme_ext.learners import BCLearner, FQELearner
from acme_ext.networks import CriticNetwork, QNetwork, Scaling, StateActionFeatures, ValueFunction
from acme_ext.ope import EvaluationTask
from acme_ext.ope.nuisances.neural.rows import Rows
from tests.learners.problems import coin, random_log
from tests.networks.builders.specs import NOISY, sequence, spec

FRAMES = np.random.default_rng(0).integers(256, size=(60, 2, 64, 60), dtype=np.uint8)
CONVOLUTION = spec("Conv2D", filters=2, kernel_size=4, strides=4)
SEEING = sequence(CONVOLUTION, "Flatten", spec("Dense", units=3, activation="tanh"))
BOX = specs.BoundedArray([1], np.float32, -1, 1)


def test_an_image_reaches_the_convolution_whole_and_the_rest_joins_after_it():
    observation = {"camera": FRAMES, "speed": np.arange(60.0)}
    critic = CriticNetwork(BOX, SEEING, scaling=Scaling.fit(observation))
    critic(observation, tf.zeros([60, 1]))
    assert {(4, 4, 2, 2), (16 * 15 * 2 + 1 + 1, 3)} < {tuple(variable.shape) for variable in critic.variables}
    log = random_log(observations=FRAMES, next_observations=FRAMES)
    assert Rows.of(EvaluationTask.create(log, network=SEEING)).data.observations.shape == FRAMES.shape


@pytest.mark.parametrize("name", ["Conv1D", "Conv2D"])
def test_a_small_board_is_convolved_too(name):
    network = QNetwork(3, sequence(spec(name, filters=2), "Flatten"))
    assert network(tf.ones([4, 10, 5])).shape == [4, 3]


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        (spec("sonnet.Linear", output_size=2), "may name no code"),
        (spec("eval"), "no known layer"),
        (spec("Dropout"), "no layer that could learn"),
        (sequence(CONVOLUTION, "Flatten"), "End it with Flatten and Dense"),
        (sequence("Flatten", CONVOLUTION), "network.kwargs.layers[1], a Conv2D, cannot take rows of shape (7681,)"),
        (sequence(spec("Conv2D", kernel_size=99)), "layers[0], a Conv2D, cannot take rows of shape (64, 60, 2)"),
    ],
)
def test_layers_that_cannot_work_are_refused(hidden, message):
    with pytest.raises(InputError, match=re.escape(message)):
        CriticNetwork(BOX, hidden)(FRAMES[:1], tf.zeros([1, 1]))


@pytest.mark.parametrize("learner", ["bc", "fqe"])
def test_learners_penalise_constrain_and_keep_statistics(learner):
    log, options = random_log(), {"learning_rate": 0.02, "checkpoint": False, "jit_compile": False}
    dense = spec("Dense", units=4, kernel_regularizer=spec("L2", l2=100), bias_constraint="UnitNorm")
    hidden = sequence(dense, NOISY)
    if learner == "bc":
        BCLearner(network := QNetwork(2, hidden), log, **options).run(150)
    else:
        FQELearner(network := ValueFunction(StateActionFeatures(log, hidden)), coin, 0.9, log, **options).run(150)
    (dense,) = (module for module in network.submodules if getattr(module, "output_size", 0) == 4)
    assert abs(dense.w.numpy()).max() < 0.25  # They start at up to 1, and end jittering by a few steps of 0.02.
    assert np.linalg.norm(dense.b) == pytest.approx(1, abs=1e-5)
    assert [module.batches for module in network.submodules if hasattr(module, "batches")] == [150]


def test_fqe_can_stop_running_its_network_as_in_training():
    log = random_log()
    network = ValueFunction(StateActionFeatures(log, NOISY))
    FQELearner(network, coin, 0.9, log, is_training=lambda step: step < 3, checkpoint=False).run(5)
    assert [module.batches for module in network.submodules if hasattr(module, "batches")] == [3]
