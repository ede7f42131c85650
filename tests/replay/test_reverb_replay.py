import signal
import socket
import threading
import time

import dm_env
import numpy as np
import pytest
import tensorflow as tf
import tree

from acme_ext.errors import InputError, InputWarning, ReplayError
from acme_ext.replay import ReverbReplay, make_replay
from tests.replay.episodes import NESTED, SPEC, TABLE, nested_observation, play, rows

reverb = pytest.importorskip("reverb")
acme_adders = pytest.importorskip("acme.adders.reverb")
pytestmark = pytest.mark.filterwarnings("ignore:Reverb's server listens")

SIGNATURE = acme_adders.NStepTransitionAdder.signature(SPEC)


def serve(name=TABLE, signature=SIGNATURE):
    """Starts a server as a user of Acme would."""
    selectors = reverb.selectors
    table = reverb.Table(
        name, selectors.Prioritized(1.0), selectors.Fifo(), 100, reverb.rate_limiters.MinSize(1), signature=signature
    )
    return reverb.Server([table])


def connect(server, timeout_seconds):
    address = f"localhost:{server.port}"
    return ReverbReplay(SPEC, capacity=1, address=address, priority_exponent=1.0, timeout_seconds=timeout_seconds)


def test_starting_a_server_warns_and_closing_stops_it():
    with pytest.warns(InputWarning, match="every network interface, without authentication"):
        replay = make_replay("reverb", SPEC, capacity=3)
    host, port = replay.address.split(":")
    with replay:
        play(replay.adder(1, 0.9), [1.0] * 5)
        assert host == "localhost" and len(replay) == 3
    with pytest.raises(ReplayError, match="closed"):
        len(replay)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))


@pytest.mark.parametrize("terminal", [True, False])
@pytest.mark.parametrize(("n_step", "length"), [(1, 3), (3, 1), (3, 2), (3, 3), (3, 6)])
def test_memory_holds_what_acmes_own_adder_writes(n_step, length, terminal):
    found = []
    for where in ("memory", "reverb"):
        with make_replay(where, SPEC, capacity=100) as replay:
            adder = replay.adder(n_step, 0.9)
            for _ in range(2):
                adder.add_first(dm_env.restart(7.0))  # An episode that is abandoned.
                adder.add(0, dm_env.transition(7.0, 8.0))
                play(adder, np.arange(1.0, length + 1), terminal)
            found.append((len(replay), rows(next(iter(replay.dataset(200))))))
    tree.map_structure(lambda ours, acmes: np.testing.assert_allclose(ours, acmes, rtol=1e-6), *found)


def test_nested_batches_match_the_element_spec():
    with make_replay("reverb", NESTED, capacity=10) as replay:
        play(replay.adder(2, 0.9), [1.0, 2.0, 3.0], observe=nested_observation)
        dataset = replay.dataset(5)
        batch = next(iter(dataset))
    assert tree.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), batch) == dataset.element_spec
    np.testing.assert_array_equal(batch.data.observation["pixels"][:, 0, 0], batch.data.observation["body"][1])


def test_priorities_are_written_back_and_new_rows_get_the_highest():
    with make_replay("reverb", SPEC, capacity=10, priority_exponent=0.5) as replay:
        adder = replay.adder(1, 0.9)
        play(adder, [1.0, 2.0])
        info, data = next(iter(replay.dataset(100)))
        replay.mutate_priorities(TABLE, dict(zip(info.key, -(data.reward**2), strict=True)) | {12345: 1.0})
        play(adder, [3.0])
        info, data = next(iter(replay.dataset(100)))
    np.testing.assert_allclose(info.probability, np.where(data.reward == 1, 0.2, 0.4), rtol=1e-5)


def test_an_existing_server_is_used_and_left_running():
    server = serve()
    with make_replay(f"localhost:{server.port}", SPEC, capacity=1) as replay:
        play(replay.adder(1, 0.9), [1.0, 2.0])
    assert server.localhost_client().server_info(timeout=5)[TABLE].current_size == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": "other"}, r"only the tables \['other'\]"),
        ({"signature": None}, "no signature"),
        ({"signature": SIGNATURE._replace(action=tf.TensorSpec([3]))}, r"action float32\[3\].*action int32\[\]"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message):
    server = serve(**table)
    with pytest.raises(InputError, match=message):
        connect(server, 10)


def test_an_empty_table_raises_and_can_be_filled_afterwards():
    with ReverbReplay(SPEC, capacity=10, timeout_seconds=3) as replay:
        stream = iter(replay.dataset(2))
        with pytest.raises(ReplayError, match="empty"):
            next(stream)
        play(replay.adder(1, 0.9), [5.0])
        assert next(stream).data.reward.tolist() == [5, 5]


def test_connecting_to_a_port_without_a_server_raises():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ReplayError, match="did not answer for 0.2 s while connecting"):
            ReverbReplay(SPEC, capacity=1, address=f"127.0.0.1:{reserved.getsockname()[1]}", timeout_seconds=0.2)


@pytest.mark.parametrize("doing", ["adding", "sampling", "writing priorities", "asking for its size"])
def test_a_server_that_dies_raises_within_seconds(doing):
    server = serve()
    with connect(server, 1) as replay:
        adder, stream = replay.adder(1, 0.9), iter(replay.dataset(2))
        play(adder, [1.0])
        next(stream)
        server.stop()
        calls = {
            "adding": lambda: play(adder, [1.0]),
            "sampling": lambda: list(stream),
            "writing priorities": lambda: replay.mutate_priorities(TABLE, {1: 1.0}),
            "asking for its size": lambda: len(replay),
        }
        start = time.monotonic()
        with pytest.raises(ReplayError, match=f"(?s)localhost:{server.port} .* while {doing}"):
            calls[doing]()
    assert time.monotonic() - start < 5


def test_ctrl_c_interrupts_the_wait():
    with ReverbReplay(SPEC, capacity=1, timeout_seconds=60) as replay:
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
        timer = threading.Timer(0.5, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
        start = time.monotonic()
        try:
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                next(iter(replay.dataset(2)))
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 5
