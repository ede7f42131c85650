"""The offloading task, against cases worked by hand. In a slot: 0.842 Mbit locally, 1.4 uplink, 14.07 at an edge."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from experiments.tasks import offloading
from experiments.tasks.offloading import Offloading
from tests.experiments.test_scripts import launch


def play(tasks, actions, edges=2):
    """Returns the finished world, and the observations and loads at the start of each slot."""
    world, observations, loads = Offloading(np.array(tasks), edges), [], []
    while not world.done:
        observations.append(world.observe())
        loads.append(world.load)
        world.step(np.array(actions[min(world.time, len(actions) - 1)]))
    return world, np.array(observations), np.array(loads)


def test_local_tasks_wait_their_turn_and_a_late_one_holds_the_processor_until_it_is_dropped():
    # They need 6, 5, 3 and 2 slots: 0-5, 6-10 (just in time), 11 (dropped), and 12 (dropped).
    world, observations, _ = play([[5], [4], [2], [1]], [[0]])
    assert world.rewards[:4, 0].tolist() == [-6, -10, -20, -20]
    assert observations[:5, 0, :3].tolist() == [[5, 0, 0], [4, 5, 0], [2, 9, 0], [1, 9, 0], [0, 9, 0]]


def test_one_uplink_serves_all_edges_and_leaves_the_processor_free():
    # Sent in slots 0-2 and 3-4, and run in 3 and 5. The third runs locally in 2-4.
    world, observations, loads = play([[4.2], [2], [2]], [[1], [2], [0]])
    assert world.delays[:3, 0].tolist() == [4, 5, 3]
    assert observations[3, 0].tolist() == [0, 2, 2, 4.2, 0]
    assert loads[3:8].tolist() == [[0, 0], [1, 0], [0, 0], [0, 1], [0, 0]]


def test_an_edge_is_shared_equally_among_its_busy_queues():
    # All arrive for slot 3, and get 14.07 / 4 = 3.52 Mbit. Only the first is done then.
    world, observations, loads = play([[3, 4, 4, 4, 4]], [[1, 1, 1, 1, 2]])
    assert world.delays[0].tolist() == [4, 5, 5, 5, 4]
    np.testing.assert_allclose(observations[4, :, 3], [0, 0.4815, 0.4815, 0.4815, 0], atol=1e-4)
    assert loads[4:6].tolist() == [[4, 1], [3, 0]]


def test_other_users_take_their_share_of_an_edge():
    """It is sent in slots 0-2, and then needs two slots of 14.07 / 5 Mbit."""
    world = Offloading(np.array([[4.0]]), 1, crowds=np.full((11, 1), 4))
    while not world.done:
        world.step(np.array([1]))
    assert (world.delays[0, 0], world.load[0]) == (5, 4)


def test_tasks_are_dropped_on_the_uplink_and_at_a_swamped_edge():
    assert play([[5]] * 4, [[1]])[0].rewards[:4, 0].tolist() == [-5, -8, -20, -20]
    assert not play([[5] * 16], [[1] * 16])[0].dropped.any()  # 6 slots of 14.07 / 16 are 5.28 Mbit,
    assert play([[5] * 17], [[1] * 17])[0].dropped[0].all()  # and of 14.07 / 17 they are 4.97.


@hypothesis.given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 3), st.sampled_from([*offloading.BASELINES]))
def test_every_task_ends_once_and_no_work_exceeds_capacity(seed, devices, edges, name):
    rng = np.random.default_rng(seed)
    world = Offloading(offloading.draw_tasks(rng, devices, 20), edges)
    ends, waits, busy_slots = np.zeros(world.sizes.shape), [], np.zeros(edges)
    while not world.done:
        waits.append(world.observe()[:, 1])
        for slot, device in world.step(offloading.BASELINES[name](world, rng)):
            ends[slot, device] += 1
            assert world.delays[slot, device] == world.time - slot <= 10
        busy_slots += world.load > 0
    np.testing.assert_array_equal(ends, world.sizes > 0)
    assert not world.observe().any()

    finished = (world.sizes > 0) & ~world.dropped
    for edge in range(edges):
        assert world.sizes[finished & (world.actions == edge + 1)].sum() * 0.297 <= 4.18 * busy_slots[edge]
    sent, local = finished & (world.actions > 0), (world.sizes > 0) & (world.actions == 0)
    assert (world.delays[sent] >= world.sizes[sent] / 1.4 + 1).all()
    foreseen = (waits + np.ceil(world.sizes * 0.297 / 0.25))[local]
    np.testing.assert_array_equal(world.rewards[local], np.where(foreseen > 10, -20, -foreseen))


def test_arrivals():
    tasks = offloading.draw_tasks(np.random.default_rng(0))
    assert Offloading(tasks).sizes.shape == (110, 50)
    assert (tasks > 0).mean() == pytest.approx(0.3, abs=0.02)
    assert np.quantile(tasks[tasks > 0], [0, 0.5, 1]) == pytest.approx([2, 3.5, 5], abs=0.1)


def test_an_unknown_edge_is_refused():
    with pytest.raises(ValueError, match="from 0 to 2"):
        play([[2]], [[3]])


@pytest.mark.slow
def test_the_script():
    flags = "--devices=4 --edges=2 --slots=20 --crowd=2 --episodes=2 --test_episodes=2 --seeds=1"
    rows = launch("run_offloading", *flags.split()).splitlines()[1:-1]
    drops = {row[:24].strip(): float(row[24:].split()[0]) for row in rows}
    assert list(drops) == [*offloading.BASELINES, "DeepQNetwork"]
    assert drops["sooner queue"] < drops["local only"] <= 100
