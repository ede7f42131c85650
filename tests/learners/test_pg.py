import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners import PGLearner
from tests.learners.problems import OLT, PLAIN, Replay, linear

STATES = np.eye(2, dtype=np.float32)


def test_first_update_matches_the_formula_and_leaves_illegal_actions_out():
    seen = OLT(STATES, np.array([[1, 1, 0]] * 2, np.float32), np.zeros((2, 1), np.float32))
    logits = linear([[np.log(3), 0, 9], [0, 0, 9]])
    network, baseline = (snt.Sequential([lambda olt: olt.observation, net]) for net in (logits, linear([[0.5], [0]])))
    data = Replay(seen, np.array([0, 1]), np.array([30.0, 10.0]), np.zeros(2), seen)
    learner = PGLearner(network, baseline, 0.9, data, learning_rate=0.1, entropy_cost=0, **PLAIN)
    before = logits.w.numpy()
    learner.step()
    advantages, chances = np.array([1 - 0.5, -1]), np.array([0.75, 0.5])
    assert learner.metrics == pytest.approx(
        {
            "policy_loss": -np.mean(advantages * np.log(chances)),
            "baseline_loss": np.mean(advantages**2) / 2,
            "entropy": (np.log(2) - 0.75 * np.log(0.75) - 0.25 * np.log(0.25)) / 2,
        },
        rel=1e-3,
    )
    np.testing.assert_allclose(logits.w - before, [[0.1, -0.1, 0], [0.1, -0.1, 0]], atol=1e-5)


def test_the_baseline_bootstraps_through_a_cut_and_stops_at_a_terminal_step():
    data = Replay(STATES, np.zeros(2, np.int32), np.array([100.0, 100.0]), np.array([1.0, 0.0]), STATES)
    baseline = linear(np.zeros((2, 1)))
    learner = PGLearner(linear(np.zeros((2, 2))), baseline, 0.5, data, learning_rate=0.05, **PLAIN)
    learner.run(250)
    moments = learner.state["moments"]
    np.testing.assert_allclose(moments.mean + moments.scale() * tf.squeeze(baseline.w), [200, 100], rtol=0.02)


@pytest.mark.parametrize(
    ("actions", "values", "message"),
    [(np.zeros((2, 1), np.float32), 1, "a mean and a standard deviation"), (np.zeros(2, np.int32), 2, "baseline")],
)
def test_refuses_networks_that_do_not_fit(actions, values, message):
    data = Replay(STATES, actions, np.zeros(2), np.zeros(2), STATES)
    with pytest.raises(InputError, match=message):
        PGLearner(linear(np.zeros((2, 1))), linear(np.zeros((2, values))), 0.9, data, **PLAIN)
