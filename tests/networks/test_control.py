import collections
import copy

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from dm_env import specs

from acme_ext.errors import InputError
from acme_ext.networks import (
    CategoricalPolicy,
    CriticNetwork,
    GreedyPolicy,
    PolicyNetwork,
    QNetwork,
    Scaling,
    modes,
)
from acme_ext.networks.layers.actions import ActionBox
from acme_ext.networks.layers.heads import DuelingHead

OLT = collections.namedtuple("OLT", "observation legal_actions terminal")
RNG = np.random.default_rng(0)
NESTED = {"image": RNG.integers(9, size=(20, 2, 2), dtype=np.uint8), "speed": RNG.normal(size=20)}
BOX = specs.BoundedArray([3], np.float64, [-0.1, 3, 5], [0.1, 1000.7, 5])

NETWORKS = {
    "q": (lambda **options: QNetwork(4, [8], **options), (), (20, 4)),
    "policy": (lambda **options: PolicyNetwork(BOX, [8], **options), (), (20, 3)),
    "critic": (lambda **options: CriticNetwork(BOX, [8], **options), (RNG.normal(size=(20, 3)),), (20,)),
}


@pytest.mark.parametrize(("make", "action", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_networks_take_nests_follow_their_seed_copy_and_scale(make, action, shape):
    network = make()
    early = copy.deepcopy(network)
    output = network(NESTED, *action)
    assert (output.shape, output.dtype) == (shape, tf.float32)
    late = copy.deepcopy(network)
    assert not {id(variable) for variable in late.variables} & {id(variable) for variable in network.variables}
    for same in (early, late, make()):
        np.testing.assert_array_equal(same(NESTED, *action), output)
    assert not np.allclose(make(seed=1)(NESTED, *action), output)

    other_units = NESTED | {"speed": 1e9 + 50 * NESTED["speed"]}
    first, second = (make(scaling=Scaling.fit(nest))(nest, *action) for nest in (NESTED, other_units))
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-5)


def test_the_dueling_head_centres_its_advantages():
    head, features = DuelingHead(3), RNG.normal(size=(5, 4)).astype(np.float32)
    output = head(features)
    raw = features @ head.variables[1].numpy()
    np.testing.assert_allclose(output, raw[:, :1] + raw[:, 1:] - raw[:, 1:].mean(1, keepdims=True), atol=1e-6)


def test_saturated_actions_reach_the_bounds_and_pass_the_specs_own_check():
    actions = PolicyNetwork(BOX, [])(1e6 * RNG.normal(size=(20, 2))).numpy().astype(np.float64)
    for action in actions:
        BOX.validate(action)
    np.testing.assert_allclose([actions.min(0), actions.max(0)], [BOX.minimum, BOX.maximum], rtol=1e-5)
    np.testing.assert_allclose(ActionBox(BOX).to_unit([BOX.minimum, BOX.maximum]), [[-1, -1, 0], [1, 1, 0]], atol=1e-6)


@pytest.mark.parametrize(
    "spec", [specs.Array([1], "f4"), specs.BoundedArray([1], "f4", 0, np.inf), specs.DiscreteArray(3)]
)
def test_a_box_needs_finite_float_bounds(spec):
    with pytest.raises(InputError, match="finite bounds"):
        PolicyNetwork(spec)


def without_terminal(observation, legal_actions, terminal):
    return {"board": observation, "legal_actions": legal_actions}


@pytest.mark.parametrize("container", [OLT, dict, without_terminal])
def test_no_policy_takes_an_illegal_action(container):
    scores, legal = np.tile(np.log([1, 50, 3], dtype="f4"), (4000, 1)), np.tile([1.0, 0, 1], (4000, 1))
    olt = container(observation=scores, legal_actions=legal, terminal=np.zeros((4000, 1)))
    greedy, categorical = (
        kind(snt.Sequential([lambda _: tf.constant(scores)])) for kind in (GreedyPolicy, CategoricalPolicy)
    )
    for policy in (greedy, categorical):
        assert policy(olt).dtype == tf.int32
        assert (set(policy(olt).numpy()), set(policy(scores).numpy())) == ({2}, {1})
    np.testing.assert_allclose(categorical.probabilities(olt)[0], [0.25, 0, 0.75], rtol=1e-5)
    np.testing.assert_allclose(np.bincount(categorical.sample(olt, [0, 1])) / 4000, [0.25, 0, 0.75], atol=0.03)
    assert set(np.argmin(QNetwork(3)(olt), axis=1)) == {1}


def test_every_layer_that_asks_is_told_the_mode():
    def doubled_in_training(x, is_training):
        return 2 * x if is_training else x

    inner = snt.Sequential([tf.abs, doubled_in_training])
    mlp = snt.nets.MLP([1], w_init=snt.initializers.Ones())
    network = snt.Sequential([mlp, doubled_in_training, inner])
    assert [modes.call(network, tf.ones((1, 1)), is_training=mode).numpy().item() for mode in (False, True)] == [1, 4]
