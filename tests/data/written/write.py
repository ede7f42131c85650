"""Has Minari 0.5.4 and d3rlpy 2.8.1 write the logs in this folder, and saves what they read back as NPZ.

Run it in an environment of its own, with `minari[hdf5,arrow,create]`, `pillow` and `d3rlpy` installed.
"""

import os
import shutil
import tempfile
from pathlib import Path

import d3rlpy
import gymnasium as gym
import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)


def leaves(path, value):
    if isinstance(value, dict | tuple | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{path}/{key}", part)
    elif not isinstance(value, str):
        yield path, value


def save_expected(name, episodes):
    episodes = [dict(pair for key, value in episode.items() for pair in leaves(key, value)) for episode in episodes]
    joined = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    np.savez_compressed(HERE / f"{name}.expected.npz", **joined)


def keep_minari(name):
    dataset = minari.load_dataset(f"{name}-v0")
    shutil.rmtree(HERE / name, ignore_errors=True)
    shutil.copytree(dataset.storage.data_path, HERE / name / "data")
    save_expected(
        name,
        [
            {
                **{path: leaf[:-1] for path, leaf in leaves("observations", episode.observations)},
                **{path: leaf[1:] for path, leaf in leaves("next_observations", episode.observations)},
                "actions": episode.actions,
                "rewards": episode.rewards,
                "episode_lengths": np.array([len(episode)]),
                "terminated": episode.terminations[-1:],
            }
            for episode in dataset
        ],
    )


def minari_cartpole():
    env = minari.DataCollector(gym.make("CartPole-v1", max_episode_steps=12))
    env.action_space.seed(0)
    for seed in range(3):
        env.reset(seed=seed)
        while not any(env.step(env.action_space.sample() if seed else 1)[2:4]):
            pass
    env.create_dataset("minari_cartpole-v0")
    keep_minari("minari_cartpole")


def minari_nested(storage):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (32, 32, 3), np.uint8),
        arm=spaces.Tuple([spaces.Box(-9, 9, (2, 2), np.float64), spaces.Discrete(5)]),
        mission=spaces.Text(5),
    )
    buffers = [
        EpisodeBuffer(
            observations={
                "camera": RNG.integers(256, size=(steps + 1, 2, 2, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2),
                "arm": (RNG.normal(size=(steps + 1, 2, 2)), RNG.integers(5, size=steps + 1)),
                "mission": ["fetch"] * (steps + 1),
            },
            actions=RNG.integers(2, size=steps),
            rewards=RNG.normal(size=steps).tolist(),
            terminations=[False] * (steps - 1) + [steps == 1],
            truncations=[False] * (steps - 1) + [steps != 1],
        )
        for steps in (3, 1)
    ]
    name = f"minari_{storage}"
    minari.create_dataset_from_buffers(
        f"{name}-v0", buffers, observation_space=observation_space, action_space=spaces.Discrete(7), data_format=storage
    )
    keep_minari(name)


def d3rlpy_log(name, observations, actions):
    rows = np.arange(9)
    dataset = d3rlpy.dataset.MDPDataset(observations, actions, RNG.normal(size=9), rows == 3, np.isin(rows, (6, 8)))
    with (HERE / f"{name}.h5").open("w+b") as stream:
        dataset.dump(stream)
    with (HERE / f"{name}.h5").open("rb") as stream:
        episodes = d3rlpy.dataset.ReplayBuffer.load(stream, d3rlpy.dataset.InfiniteBuffer()).episodes
    expected = []
    for episode in episodes:
        for index in range(episode.transition_count):
            step = d3rlpy.dataset.BasicTransitionPicker()(episode, index)
            # After a true end d3rlpy puts zeros, where acme_ext repeats the observation. Neither is ever used.
            following = step.observation if step.terminal else step.next_observation
            fields = {"observations": step.observation, "next_observations": following, "actions": step.action}
            expected.append({path: leaf[None] for key in fields for path, leaf in leaves(key, fields[key])})
            last = slice(int(index == episode.transition_count - 1))
            expected[-1]["rewards"] = step.reward
            expected[-1]["episode_lengths"] = np.array([episode.transition_count])[last]
            expected[-1]["terminated"] = np.array([episode.terminated])[last]
    save_expected(name, expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MINARI_DATASETS_PATH"]:
        minari_cartpole()
        for storage in ("hdf5", "arrow", "parquet"):
            minari_nested(storage)
    d3rlpy_log("d3rlpy_discrete", RNG.normal(size=(9, 3)).astype(np.float32), np.arange(9) % 3)
    images = RNG.integers(256, size=(9, 1, 4, 4), dtype=np.uint8)
    d3rlpy_log("d3rlpy_tuple", [RNG.normal(size=(9, 2)), images], RNG.normal(size=(9, 2)).astype(np.float32))
