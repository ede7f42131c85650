"""Randomised trials of one step, whose best rule is known."""

import numpy as np
import pandas as pd

import acme_ext


def trial(features, effects, noise=0.5, seed=0, costs=None):
    """`effects` and `costs` give each action's mean reward and its cost, as one number or one for each row."""
    rng, rows = np.random.default_rng([seed, 7]), np.arange(len(features))
    taken = rng.integers(len(effects), size=len(rows))

    def own(by_action):
        return np.column_stack([np.broadcast_to(each, len(rows)) for each in by_action.values()])[rows, taken]

    log = features.assign(episode=rows, action=pd.Series(list(effects)).to_numpy()[taken], terminated=True)
    log = log.assign(action_prob=1 / len(effects), reward=rng.normal(own(effects), noise))
    return log.assign(**{name: own(each) for name, each in (costs or {}).items()})


def train(algorithm, features, effects, *, noise=0.5, seed=0, costs=None, **options):
    log = trial(features, effects, noise, seed, costs)
    return acme_ext.train(algorithm, log, columns={"observation": list(features)}, **{"held_out": 0, **options})


def uniform(*names, count=4000, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).random((count, len(names))), columns=names)
