"""One-step decisions about rooms, whose value under any policy is a mean over the table."""

import numpy as np
import pandas as pd

FEATURES = ["obs_temp", "obs_wind", "obs_zone"]


def rooms(count=1500, seed=0, actions=("cool", "heat", "idle")):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"obs_temp": rng.normal(size=count), "obs_wind": rng.normal(size=count)})
    log = log.assign(obs_zone=rng.choice(["east", "west"], count), action=rng.choice(actions, count), terminated=True)
    return log.assign(reward=comfort(log, log.action))


def comfort(log, actions):
    actions = np.asarray(actions)
    heated = 2 * (log.obs_zone == "west") - log.obs_temp
    return np.select([actions == "cool", actions == "heat"], [log.obs_temp, heated], -1.0)


def by_zone(table):
    return np.where(table.obs_zone == "west", "heat", "cool")
