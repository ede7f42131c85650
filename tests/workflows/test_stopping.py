import concurrent.futures
import signal
import subprocess
import sys

import pytest

from acme_ext.workflows.runtime import stopping


@pytest.fixture(autouse=True)
def default_handlers():
    before = signal.signal(signal.SIGINT, signal.default_int_handler), signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGINT, before[0]), signal.signal(signal.SIGTERM, before[1])


@pytest.mark.parametrize(("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_and_its_echo_wait_for_a_safe_moment_and_the_handlers_come_back(number, error):
    reached = []
    with pytest.raises(error), stopping.on_signals(), stopping.deferred():
        signal.raise_signal(number), signal.raise_signal(number)
        reached.append("deferred")
        with stopping.interruptible():
            reached.append("interruptible")
    assert reached == ["deferred"]
    assert not stopping.is_asked()
    assert [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)] == [signal.default_int_handler, 0]


def test_a_programs_own_handler_and_other_threads_are_left_alone():
    def job():
        with stopping.on_signals(), stopping.deferred():
            return "done"

    heard = []
    signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    with pytest.raises(KeyboardInterrupt), stopping.on_signals(), stopping.deferred():
        signal.raise_signal(signal.SIGTERM), signal.raise_signal(signal.SIGINT)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            heard.append(pool.submit(job).result())
    assert heard == [signal.SIGTERM, "done"]


def test_a_second_signal_ends_the_command_at_once():
    script = """
import signal, time
from acme_ext.workflows.runtime import stopping
with stopping.on_signals(second_exits=True), stopping.deferred():
    try:
        signal.raise_signal(signal.SIGTERM), time.sleep(0.15), print("waited", flush=True)
        signal.raise_signal(signal.SIGTERM)
    finally:
        print("cleaned up")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (143, "waited\n")
