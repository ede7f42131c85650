import numpy as np
import pytest
from acme import specs
from acme.types import Transition

from acme_ext.agents.parts import Shapes
from acme_ext.agents.settings import Settings, find_algorithm
from acme_ext.errors import InputError
from acme_ext.networks import get_input_signature
from acme_ext.networks.images import thumbnails
from acme_ext.replay import InMemoryBatches
from tests.workflows.rooms import Room


def test_a_policy_that_trains_on_thumbnails_takes_whole_images():
    log = Room(4, (64, 64)).log(5, continuous=True)
    small = thumbnails(Transition(log.observations, log.actions, log.rewards, log.discounts, log.next_observations))
    parts = find_algorithm("bc").build(Shapes.of_log(log), Settings(hidden_sizes=[4]), InMemoryBatches(small))
    (signature,) = get_input_signature(parts.policy)
    assert (signature["camera"]["front"].shape[1:], signature["camera"]["front"].dtype) == ((64, 64), "uint8")


@pytest.mark.parametrize(
    ("name", "shape", "given", "encoder", "batch_size"),
    [
        ("dqn", (36, 36, 3), {}, "nature", 32),
        ("dqn", (4, 84, 84), {"batch_size": 5, "hidden_sizes": None}, "nature", 5),
        ("dqn", (4, 84, 35), {}, None, 64),
        ("dqn", (4, 84, 84), {"hidden_sizes": [8]}, None, 64),
        ("dqn", (4, 84, 84), {"encoder": "small"}, "small", 64),
        ("cql", (4, 84, 84), {}, None, 128),
        ("cql", (4, 84, 84), {"encoder": "nature", "hidden_sizes": [8]}, "nature", 32),
    ],
)
def test_large_images_get_the_nature_network_unless_another_is_asked_for(name, shape, given, encoder, batch_size):
    algorithm, observations = find_algorithm(name), {"camera": specs.Array(shape, np.uint8)}
    recorded = algorithm.read(algorithm.settle(given, False, observations), False)
    assert (recorded.get("encoder"), recorded["batch_size"]) == (encoder, batch_size)
    assert algorithm.read(algorithm.settle(recorded, False, observations), False) == recorded


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("dqn", {"encoder": "large"}, "encoder is 'large'"),
        ("dqn", {"encoder": "nature", "network": "network.json"}, "network and encoder"),
        ("ddpg", {"encoder": "nature"}, "encoder has no effect on ddpg"),
    ],
)
def test_an_encoder_that_cannot_be_used_is_refused(name, given, message):
    with pytest.raises(InputError, match=message):
        find_algorithm(name).settle(given, True)
