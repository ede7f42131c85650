"""A researcher's own estimator, made of networks and a loss."""

import csv

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tensorflow_probability as tfp

import acme_ext
from acme_ext import ope
from acme_ext.errors import InputError
from acme_ext.networks import StateActionFeatures, ValueFunction
from tests import logs

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

SEEK = np.array([[0.1, 0.9], [0.9, 0.1]])


class Sarsa(ope.NetworkEstimator):
    """With `on_policy`, it backs up the logged next action, and so values the logger whatever the target."""

    name, steps, learning_rate = "sarsa", 800, 0.01
    on_policy: bool = False

    def networks(self, data, seed):
        return {"value_func": ValueFunction(StateActionFeatures(data, [16], seed=seed))}

    def loss(self, networks, batch):
        tfp.distributions.Categorical(logits=[0.0, 0.0]).sample(seed=batch.seed)
        action = batch.logged_next_action if self.on_policy else batch.next_action
        following = networks["target_value_func"](batch.next_observation, action)[:, 0]
        errors = batch.reward + batch.discount * following - batch.value(networks["value_func"])
        is_known = batch.has_logged_next_action | (not self.on_policy)
        return tf.reduce_mean(tf.where(is_known, errors**2, 0))


def evaluate(estimator, **options):
    log = logs.two_states(episodes=300, length=20)
    return acme_ext.evaluate(log, {"p": logs.by_state(SEEK)}, estimator=estimator, discount=0.8, **options)["p"]


@pytest.mark.slow
def test_it_is_trained_saved_and_resumed(tmp_path, capsys):
    answer = evaluate([Sarsa(), Sarsa(on_policy=True, name="logger")], out=tmp_path)
    assert answer.value == pytest.approx(logs.two_state_value(SEEK, 0.8), rel=0.03)
    assert answer.decision == "better"
    assert answer.estimates["logger"].value == pytest.approx(logs.two_state_value(np.full((2, 2), 0.5), 0.8), rel=0.05)
    with (tmp_path / "metrics.csv").open() as file:
        assert {"loss", "value"} <= {key for row in csv.DictReader(file) for key, cell in row.items() if cell}
    assert (tmp_path / "snapshots/p/value_func/saved_model.pb").is_file()

    assert evaluate([Sarsa(), Sarsa(on_policy=True, name="logger")], out=tmp_path).estimates == answer.estimates
    assert "Resuming sarsa for p from step 800" in capsys.readouterr().err


@pytest.mark.slow
def test_an_untrained_one_gets_a_wide_interval_and_no_verdict():
    class Gloomy(Sarsa):
        def networks(self, data, seed):
            layer = snt.Linear(1, w_init=snt.initializers.Zeros(), b_init=snt.initializers.Constant(-2))
            return {"value_func": ByState(layer)}

    class ByState(snt.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def __call__(self, observation, action):
            return self.layer(tf.cast(observation, tf.float32))

    answer, truth = evaluate(Gloomy(steps=4, learning_rate=0)), logs.two_state_value(SEEK, 0.8)
    assert answer.difference.value < 0 < truth - answer.value
    assert answer.interval[0] < truth < answer.interval[1]
    assert answer.decision == "cannot_tell"


def test_a_list_is_a_default_and_widths_that_it_would_not_read_are_refused():
    class Wide(Sarsa):
        hidden_sizes = [32, 32]  # noqa: RUF012

    assert (Wide().hidden_sizes, Wide(hidden_sizes=[4]).hidden_sizes) == ((32, 32), (4,))
    with pytest.raises(InputError, match="would ignore hidden_sizes"):
        Sarsa(hidden_sizes=[4])


def test_any_other_estimator_that_the_score_contradicts_gets_no_verdict():
    class Zero(ope.Estimator):
        name = "zero"

        def estimate(self, task):
            return task.mean(np.zeros(task.log.num_episodes))

    answer = evaluate(Zero())
    assert (answer.decision, [each.code for each in answer.warnings]) == ("cannot_tell", ["contradicted"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"__init__": lambda self: None}, "Declare each setting"),
        ({"networks": lambda self, data, seed: {}}, "lack Q"),
        ({"loss": lambda self, networks, batch: batch.reward}, "not a scalar"),
        ({"loss": lambda self, networks, batch: {"critic": batch.reward[0]}}, "Give one for value_func"),
        ({"loss": lambda self, networks, batch: batch.reward[0]}, "does not depend on it"),
        ({"loss": lambda self, networks, batch: 1 / 0}, "'sarsa' failed: ZeroDivisionError.*test_network_estimator"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        evaluate(type("Broken", (Sarsa,), change | {"__module__": __name__})())
