"""Trains DeepQNetwork on edge offloading, and sets its drop rate and delay beside those of fixed rules.

python experiments/run_offloading.py --agents=50 --episodes=300 --seeds=1

Devices share agents, which saves time. With too few, many devices pick the same edge at once and swamp it.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

import numpy as np
import tqdm
from absl import app, flags
from tasks import offloading

from acme_ext.agents import DeepQNetwork

flags.DEFINE_integer("devices", 50, "Devices that get tasks.", lower_bound=1)
flags.DEFINE_integer("edges", 5, "Edge nodes.", lower_bound=1)
flags.DEFINE_integer("slots", 100, "Slots with arrivals in an episode.", lower_bound=1)
flags.DEFINE_integer("agents", 10, "Agents, among which the devices are dealt. At most one a device.", lower_bound=1)
flags.DEFINE_integer("episodes", 24, "Episodes of training. Exploration falls over the first half.", lower_bound=1)
flags.DEFINE_integer("test_episodes", 10, "Fresh episodes, the same for every policy.", lower_bound=1)
flags.DEFINE_integer("seeds", 3, "How many times to train and test.", lower_bound=1)
FLAGS = flags.FLAGS

SLOTS_PER_UPDATE = 5


def new_world(rng: np.random.Generator) -> offloading.Offloading:
    """Draws an episode."""
    return offloading.Offloading(offloading.draw_tasks(rng, FLAGS.devices, FLAGS.slots), FLAGS.edges)


def act(agents: Sequence[DeepQNetwork], world: offloading.Offloading, *_: object, explore: bool = True) -> np.ndarray:
    """Shows each agent the latest load, and asks it about all its devices that have a task."""
    observations, actions = world.observe(), np.zeros(world.devices, int)
    (busy,) = observations[:, 0].nonzero()
    for index, agent in enumerate(agents):
        agent.update_lstm(world.load)
        devices = busy[busy % len(agents) == index]
        actions[devices] = agent.choose_action(observations[devices], explore=explore)
    return actions


def train(seed: int) -> list[DeepQNetwork]:
    """Stores each transition when its task ends, which is up to ten slots after its action."""
    count, steps = min(FLAGS.agents, FLAGS.devices), FLAGS.slots + offloading.DEADLINE
    sizes = {"n_actions": 1 + FLAGS.edges, "n_features": 3 + FLAGS.edges, "n_lstm_features": FLAGS.edges}
    make = functools.partial(DeepQNetwork, **sizes, n_time=steps, memory_size=500 * FLAGS.devices // count)
    increment = 2 * SLOTS_PER_UPDATE / (FLAGS.episodes * steps)
    agents = [make(e_greedy_increment=increment, seed=seed * count + index) for index in range(count)]
    rng = np.random.default_rng([seed, 0])
    for _ in tqdm.trange(FLAGS.episodes, desc=f"seed {seed}", disable=None):
        world = new_world(rng)
        states, loads = [world.observe()], [world.load]
        while not world.done:
            ended = world.step(act(agents, world))
            states.append(world.observe())
            loads.append(world.load)
            rewards = world.rewards
            for t, device in ended:
                action, reward = world.actions[t, device], rewards[t, device]
                agents[device % count].store_transition(
                    states[t][device], loads[t], action, reward, states[t + 1][device], loads[t + 1]
                )
            if world.time % SLOTS_PER_UPDATE == 0:
                for agent in agents:
                    agent.learn()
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


def main(argv: Sequence[str]) -> None:
    """Prints each policy's mean over the seeds, and its range."""
    results = collections.defaultdict(list)
    for seed in range(FLAGS.seeds):
        learned: offloading.Policy = functools.partial(act, train(seed), explore=False)
        for name, policy in {**offloading.BASELINES, "DeepQNetwork": learned}.items():
            results[name].append(measure(policy, seed))
    print(f"{'policy':14}{'dropped, %':>26}{'mean delay, slots':>26}")
    for name, rows in results.items():
        cells = (f"{column.mean():.2f} ({column.min():.2f} to {column.max():.2f})" for column in np.transpose(rows))
        print(f"{name:14}" + "".join(f"{cell:>26}" for cell in cells))


if __name__ == "__main__":
    app.run(main)
