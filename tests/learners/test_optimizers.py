import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.learners import Adam
from acme_ext.learners.common.optimizers import annealed
from acme_ext.learners.common.soap import Soap


def test_adam_follows_sonnets():
    ours, theirs = tf.Variable(tf.ones([2, 3])), tf.Variable(tf.ones([2, 3]))
    adam, reference = Adam([ours], 0.05, beta1=0.5, beta2=0.9), snt.optimizers.Adam(0.05, beta1=0.5, beta2=0.9)
    for gradient in tf.constant(np.random.default_rng(0).normal(size=(20, 2, 3)), tf.float32):
        adam.apply([gradient])
        reference.apply([gradient], [theirs])
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_weight_decay_shrinks_only_matrices_that_have_a_gradient():
    matrix, bias, unused = tf.Variable([[2.0]]), tf.Variable([2.0]), tf.Variable([[2.0]])
    Adam([matrix, bias, unused], 0.5, weight_decay=0.5).apply([tf.zeros([1, 1]), tf.zeros([1]), None])
    assert [variable.numpy().item() for variable in (matrix, bias, unused)] == [1.5, 2, 2]


def test_the_annealed_rate_holds_falls_and_starts_again():
    np.testing.assert_allclose(annealed(2.0, 100)(tf.constant([0.0, 50, 75, 100])), [2, 2, 1.02, 2], rtol=1e-6)


def test_stacked_members_move_as_each_would_alone():
    gradients = tf.constant(np.random.default_rng(0).normal(size=(12, 2, 4, 4)), tf.float32)
    stack, alone = tf.Variable(tf.ones([2, 4, 4])), [tf.Variable(tf.ones([4, 4])) for _ in range(2)]
    together, apart = Soap([stack], 0.05, period=5, stacked=True), Soap(alone, 0.05, period=5)
    for gradient in gradients:
        together.apply([gradient])
        apart.apply(tf.unstack(gradient))
    np.testing.assert_allclose(stack, tf.stack(alone), atol=1e-4)
    assert np.abs(stack - 1).max() > 0.05
