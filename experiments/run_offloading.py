"""Trains DeepQNetwork on edge offloading, and sets its drop rate and delay beside those of fixed rules.

python experiments/run_offloading.py --episodes=300 --devices=50 --crowd=0

Devices share agents. Each shows its agent an edge of its own to favour, or all would pick the same one and swamp it.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tqdm
from absl import app, flags
from scipy import stats
from tasks import offloading

from acme_ext.agents import DeepQNetwork

flags.DEFINE_integer("devices", 20, "Devices that get tasks.", lower_bound=1)
flags.DEFINE_integer("edges", 5, "Edge nodes.", lower_bound=1)
flags.DEFINE_integer("slots", 100, "Slots with arrivals in an episode.", lower_bound=1)
flags.DEFINE_float("crowd", 80, "Other users' queues at an edge, at the peak of a wave.", lower_bound=0)
flags.DEFINE_integer("agents", 1, "Agents, among which the devices are dealt. At most one a device.", lower_bound=1)
flags.DEFINE_integer("episodes", 60, "Episodes of training. Exploration falls over the first half.", lower_bound=1)
flags.DEFINE_integer("test_episodes", 10, "Fresh episodes, the same for every policy.", lower_bound=1)
flags.DEFINE_integer("seeds", 3, "How many times to train and test.", lower_bound=1)
FLAGS = flags.FLAGS

LEARNED = "DeepQNetwork"
HISTORY = 4
SIZE_UNIT, LOAD_UNIT, REWARD_UNIT = 5, 40, 10  # The network learns best from numbers of about 1.
SETTINGS: dict[str, Any] = {"learning_rate": 1.5e-3, "reward_decay": 0.5, "batch_size": 128, "N_L1": 64, "N_lstm": 32}


def new_world(rng: np.random.Generator) -> offloading.Offloading:
    """Draws an episode."""
    crowds = offloading.draw_crowds(rng, FLAGS.edges, FLAGS.slots, FLAGS.crowd)
    return offloading.Offloading(offloading.draw_tasks(rng, FLAGS.devices, FLAGS.slots), FLAGS.edges, crowds)


def observe(world: offloading.Offloading) -> np.ndarray:
    """Returns each device's own queues, and its favoured edge."""
    return np.hstack([world.observe() / SIZE_UNIT, np.eye(world.edges)[np.arange(world.devices) % world.edges]])


def act(agents: Sequence[DeepQNetwork], world: offloading.Offloading, *_: object, explore: bool = True) -> np.ndarray:
    """Shows each agent the latest load, and asks it about all its devices that have a task."""
    observations, actions = observe(world), np.zeros(world.devices, int)
    (busy,) = observations[:, 0].nonzero()
    for index, agent in enumerate(agents):
        if world.time == 0:
            agent.lstm_history.clear()
        agent.update_lstm(world.load / LOAD_UNIT)
        devices = busy[busy % len(agents) == index]
        actions[devices] = agent.choose_action(observations[devices], explore=explore)
    return actions


def train(seed: int) -> list[DeepQNetwork]:
    """Learns in every slot. A device decides only when it has a task, so a transition leads from one to the next."""
    count, steps = min(FLAGS.agents, FLAGS.devices), FLAGS.slots + offloading.DEADLINE
    sizes = {"n_actions": 1 + FLAGS.edges, "n_features": 3 + 2 * FLAGS.edges, "n_lstm_features": FLAGS.edges}
    sizes |= {"n_time": steps, "n_lstm_step": HISTORY, "memory_size": 600 * FLAGS.devices // count}
    make = functools.partial(DeepQNetwork, **sizes, **SETTINGS, e_greedy_increment=2 / (FLAGS.episodes * steps))
    agents, rng = [make(seed=seed * count + index) for index in range(count)], np.random.default_rng([seed, 0])
    for _ in tqdm.trange(FLAGS.episodes, desc=f"seed {seed}", disable=None):
        world, states, loads = new_world(rng), [], [np.zeros(FLAGS.edges)] * (HISTORY - 1)
        while not world.done:
            states.append(observe(world))
            loads.append(world.load / LOAD_UNIT)
            world.step(act(agents, world))
            for agent in agents:
                agent.learn()
        rewards = world.rewards / REWARD_UNIT
        for device in range(world.devices):
            for t, later in itertools.pairwise(world.sizes[:, device].nonzero()[0]):
                now, following = ((states[x][device], loads[x : x + HISTORY]) for x in (t, later))
                agents[device % count].store_transition(*now, world.actions[t, device], rewards[t, device], *following)
    return agents


def measure(policy: offloading.Policy, seed: int) -> tuple[float, float]:
    """Returns the percentage of tasks that are dropped, and the mean delay in slots of the others."""
    arrivals, choices = np.random.default_rng([seed, 1]).spawn(2)
    worlds = [new_world(arrivals) for _ in range(FLAGS.test_episodes)]
    for world in worlds:
        while not world.done:
            world.step(policy(world, choices))
    dropped, delays = np.hstack([np.stack([world.dropped, world.delays])[:, world.sizes > 0] for world in worlds])
    return 100 * dropped.mean(), delays[dropped == 0].mean()


def with_interval(values: np.ndarray) -> str:
    """Writes the mean over the seeds, and Student's 95% interval if there are several."""
    margin = f" ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}" if len(values) > 1 else ""
    return f"{values.mean():.2f}{margin}"


def main(argv: Sequence[str]) -> None:
    """Prints each policy's figures, and the agent's less those of the rule that drops the fewest."""
    results = collections.defaultdict(list)
    for seed in range(FLAGS.seeds):
        learned: offloading.Policy = functools.partial(act, train(seed), explore=False)
        for name, policy in {**offloading.BASELINES, LEARNED: learned}.items():
            results[name].append(measure(policy, seed))
    rows = {name: np.array(each) for name, each in results.items()}
    best = min(offloading.BASELINES, key=lambda name: rows[name][:, 0].mean())
    print(f"{'policy':24}{'dropped, %':>20}{'mean delay, slots':>20}")
    for name, figures in {**rows, f"less {best}": rows[LEARNED] - rows[best]}.items():
        print(f"{name:24}" + "".join(f"{with_interval(column):>20}" for column in figures.T))


if __name__ == "__main__":
    app.run(main)
