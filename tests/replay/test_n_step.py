import dm_env
import numpy as np
import pytest

from acme_ext.errors import InputError
from acme_ext.replay.n_step import NStepAdder
from tests.replay.episodes import play


@pytest.mark.parametrize("last", [0.0, 1.0], ids=["terminated", "time_limit"])
def test_three_step_returns_match_a_hand_calculation(last):
    written = []
    adder = NStepAdder(written.append, n_step=3, discount=0.5)
    for _ in range(2):
        play(adder, [1.0, 10.0, 100.0, 1000.0], terminal=not last)
    assert [transition[:5] for transition in written] == 2 * [
        (0, 1, 1, 1, 1),
        (0, 1, 1 + 5, 0.5, 2),
        (0, 1, 1 + 5 + 25, 0.25, 3),
        (1, 0, 10 + 50 + 250, 0.25 * last, 4),
        (2, 1, 100 + 500, 0.5 * last, 4),
        (3, 0, 1000, last, 4),
    ]


def test_an_abandoned_episode_does_not_run_into_the_next():
    written = []
    adder = NStepAdder(written.append, n_step=3, discount=1.0)
    adder.add_first(dm_env.restart(7.0))
    adder.add(0, dm_env.transition(100.0, 8.0))
    play(adder, [1.0])
    assert [transition[:5] for transition in written] == [(7, 0, 100, 1, 8), (0, 1, 1, 0, 1)]


def test_an_environment_may_reuse_its_array():
    written, array = [], np.zeros(1)

    def observe(step):
        array[0] = step
        return array

    play(NStepAdder(written.append, n_step=2, discount=1.0), [1.0, 1.0], observe=observe)
    assert [(t.observation[0], t.next_observation[0]) for t in written] == [(0, 1), (0, 2), (1, 2)]


def test_misuse_is_refused():
    adder = NStepAdder([].append, n_step=1, discount=1.0)
    with pytest.raises(InputError, match="add_first"):
        adder.add(0, dm_env.transition(0.0, 0.0))
    adder.add_first(dm_env.restart(0.0))
    with pytest.raises(InputError, match="no extras"):
        adder.add(0, dm_env.transition(0.0, 0.0), extras={"logits": 0.0})
