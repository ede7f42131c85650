"""Tasks in MuJoCo, with noisy motors. They need the `dm_control` extra."""

from benchmarks.robots.ant import ANT
from benchmarks.robots.pendulum import PENDULUM
from benchmarks.robots.reacher import REACHER
from benchmarks.robots.swimmer import SWIMMER

ROBOTS = {"swimmer": SWIMMER, "pendulum": PENDULUM, "reacher": REACHER, "ant": ANT}
