"""Faults for a process of the command line to meet. Each function is called in that process before the command."""

import itertools
import os
import pathlib
import resource
import signal
import time

from acme_ext.learners import FQELearner, Learner
from acme_ext.workflows.train.online import local
from tests.agents.worlds import Doors


def _before_call(owner, name, number, fault, counts=lambda *_: True):
    original, calls = getattr(owner, name), itertools.count(1)

    def replacement(*args, **kwargs):
        if counts(*args) and next(calls) == number:
            fault()
        return original(*args, **kwargs)

    setattr(owner, name, replacement)


def _hang():
    pathlib.Path("hanging").touch()
    time.sleep(60)


def hang_in_step(number):
    _before_call(Doors, "step", number, _hang)


def raise_in_step(number, long_episode=False):
    _before_call(Doors, "step", number, lambda: 1 / 0)
    if long_episode:
        local._SECONDS_WORTH_KEEPING = 0


def die_before_replacing(name, number=1):
    """Dies when the file has been written in full under another name."""
    for method in ("replace", "rename"):
        _before_call(os, method, number, lambda: os.kill(os.getpid(), signal.SIGKILL), lambda _, to: name in str(to))


def signal_in_update(step, which):
    """Sends the signal during the call that takes FQE to this step."""

    def send():
        os.kill(os.getpid(), which)
        time.sleep(0.3)  # For the main thread to hear it.

    _before_call(FQELearner, "run", 1, send, lambda learner, steps: learner.num_steps + steps >= step)


def forbid_updates():
    FQELearner.run = None


def spoil_weights(step):
    """Makes the update that ends at this step leave NaN behind a finite loss."""
    run = Learner.run

    def spoiling(learner, steps):
        run(learner, steps)
        if learner.num_steps == step:
            weight = next(iter(learner._networks.values())).trainable_variables[0]
            weight.assign(weight * float("nan"))

    Learner.run = spoiling


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
