"""d3rlpy, through `fit`, with its logging and progress bar off."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import d3rlpy
import numpy as np

from benchmarks.speed import work as shared


def build(work: shared.Work) -> Callable[[int], None]:
    """Returns a function that makes so many more updates."""
    observations, actions, rewards = shared.episodes(work)
    episodes = [
        d3rlpy.dataset.Episode(seen[:-1], taken.reshape(len(taken), -1), paid[:, None], terminated=True)
        for seen, taken, paid in zip(observations, actions, rewards, strict=True)
    ]
    dataset = d3rlpy.dataset.create_infinite_replay_buffer(episodes)
    encoder = d3rlpy.models.VectorEncoderFactory(list(work.hidden))
    common = {"batch_size": work.batch_size, "gamma": shared.DISCOUNT}
    value = {
        "learning_rate": shared.LEARNING_RATE,
        "encoder_factory": encoder,
        "target_update_interval": shared.TARGET_PERIOD,
    }
    if work.is_continuous:
        configs = {"ddpg": d3rlpy.algos.DDPGConfig, "sac": d3rlpy.algos.SACConfig, "cql": d3rlpy.algos.CQLConfig}
        common |= {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder, "tau": shared.TARGET_RATE}
        if work.algorithm == "cql":  # Like ours, it then has a fixed weight.
            common |= {"n_action_samples": shared.ACTION_SAMPLES, "alpha_learning_rate": 0.0}
        algorithm = configs[work.algorithm](**common).create(device="cpu:0")
    else:
        algorithm = d3rlpy.algos.DQNConfig(**value, **common).create(device="cpu:0")
    algorithm.build_with_dataset(dataset)
    if work.algorithm == "fqe":
        algorithm = d3rlpy.ope.DiscreteFQE(algorithm, d3rlpy.ope.FQEConfig(**value, **common), device="cpu:0")
        algorithm.build_with_dataset(dataset)
    return lambda steps: fit(algorithm, dataset, steps)


def fit(algorithm: Any, dataset: Any, steps: int) -> None:
    """Trains as quietly as d3rlpy allows."""
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False, "save_interval": np.inf}
    algorithm.fit(dataset, n_steps=steps, n_steps_per_epoch=steps, **quiet)
