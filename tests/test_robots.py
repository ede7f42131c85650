"""The robots of the benchmarks run on the installed MuJoCo and Gymnasium, and their candidates differ."""

import dataclasses

import numpy as np
import pytest

from benchmarks.robots import ROBOTS

pytest.importorskip("mujoco")


@pytest.mark.parametrize("name", ROBOTS)
def test_the_candidates_are_listed_from_the_best_to_the_worst(name):
    task = dataclasses.replace(ROBOTS[name], truth_episodes=20)
    values = [task.truth(policy, horizon=40) for policy in task.candidates.values()]
    assert np.all(np.diff(values) < 0)
