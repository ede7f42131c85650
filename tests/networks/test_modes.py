import pytest
import sonnet as snt

from acme_ext.networks import modes


class Telling(snt.Module):
    def __call__(self, inputs, is_training=None):
        return [*inputs, is_training]


class Inheriting(Telling):
    pass


class Plain(snt.Module):
    def __call__(self, inputs):
        return inputs


@pytest.mark.parametrize("is_training", [False, True])
def test_every_module_that_asks_is_told(is_training):
    network = snt.Sequential([Plain(), Telling(), list, Inheriting()])
    assert modes.call(network, [], is_training=is_training) == [is_training] * 2
