from acme.types import Transition

from acme_ext.agents.parts import Shapes
from acme_ext.agents.settings import Settings, find_algorithm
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
