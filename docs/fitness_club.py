"""A simulated fitness club, for the tutorial. Running this file writes its export, members.csv."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd


def simulate(policy: Callable[[pd.DataFrame], np.ndarray], members: int, months: int, seed: int = 0) -> pd.DataFrame:
    """Returns a row for each member and month. Those who seldom come tend to leave, unless a coach calls them."""
    rng, rows = np.random.default_rng(seed), []
    plans = rng.choice(["full", "off-peak"], members)
    now = pd.DataFrame({"member": np.arange(members) + 1001, "plan": plans, "visits": rng.poisson(4, members)})
    for month in pd.date_range("2025-01-01", periods=months, freq="MS"):
        contact = policy(now)
        cost = 10 * (contact == "call")
        margin = np.where(now.plan == "full", 45, 20) - cost
        left = rng.random(len(now)) < np.where(now.visits < 3, np.where(contact == "call", 0.1, 0.25), 0.04)
        outcome = {"cost": cost, "margin": margin, "left": np.where(left, "yes", "no")}
        rows.append(now.assign(month=month, contact=contact, **outcome))
        now = now.assign(visits=rng.poisson(1 + 0.7 * now.visits))[~left]
    return pd.concat(rows)[["member", "month", "plan", "visits", "contact", "cost", "margin", "left"]]


def export(seed: int = 0) -> pd.DataFrame:
    """Returns a year in which the coaches called three members in ten, at random."""
    rng = np.random.default_rng([seed, 1])
    year = simulate(lambda table: rng.choice(["call", "none"], len(table), p=[0.3, 0.7]), 6000, 12, seed)
    return year.sort_values(["member", "month"])


if __name__ == "__main__":
    export().to_csv("members.csv", index=False)
