"""Proposes roles for the columns of a table whose names are its own, for the user to check and paste."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Sequence

import numpy as np

from acme_ext.data.notes import Notes, listing
from acme_ext.data.parsing.columns import actions, categories, clock
from acme_ext.data.parsing.roles import propensity
from acme_ext.data.parsing.roles.names import Roles, hinted_role, normalize
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

# Within a role, earlier words win.
_WORDS = {
    "action_prob": "propensity pscore prob probability chance likelihood p",
    "terminated": "churned churn cancelled canceled closed ended died death dead lost left finished final end",
    "reward": "reward profit margin net payoff outcome revenue sales gain return converted conversion clicked click",
    "action": "action treatment decision offer arm choice intervention variant campaign dose promo coupon command",
}
_OUTCOMES = {
    *_WORDS["reward"].split(),
    "cost",
    "next",
    "after",
    "new",
    "end",
    "closing",
}  # As features, they would give the future away.
_MOST_CATEGORIES = 50


def missing_roles(table: Table, roles: Roles, missing: list[str], settled: set[str]) -> InputError:
    """Returns the one error that names every missing role, with a line that fills them and any others it can."""
    used = {name for names in roles.values() for name in names}
    free = {name: normalize(name).split("_") for name in table.columns if name not in used}
    proposed: dict[str, list[str]] = {}
    settled = settled | ({"action_prob"} if "treatment_prob" in roles else set())

    def propose(role: str, names: list[str], suits: Callable[[str], object] = lambda _: True) -> None:
        if role not in settled and (name := next((x for x in names if _holds(suits, x)), None)):
            proposed[role] = [name]
            del free[name]

    def distinct(name: str) -> int:
        return len(table.ranks(name, sort=False)[1])

    ids = [name for name in free if hinted_role(name) == "episode"]
    propose("episode", sorted(ids, key=lambda x: -_holds(distinct, x)), lambda x: distinct(x) < table.num_rows)
    clocks = [name for name in free if clock.holds_dates(table.columns.get(name)) or hinted_role(name) == "step"]
    if "step" not in settled:
        owner = proposed.get("episode") or roles.get("episode")
        propose("time", clocks, lambda name: not owner or _varies_within(table, name, owner[0]))
    suits: dict[str, Callable[[str], object]] = {
        "action_prob": lambda name: (abs(table.scalars(name) - 0.5) <= 0.5).all(),
        "terminated": lambda name: np.isin(table.scalars(name), (0, 1)).all(),
        "reward": lambda name: table.scalars(name).size,
        "action": lambda _: True,
    }
    for role, words in _WORDS.items():
        propose(role, [name for word in words.split() for name in free if word in free[name]], suits[role])
    doubt = ""
    if "action_prob" in proposed and (taken := proposed.get("action") or roles.get("action")):
        readings = _readings(table, proposed["action_prob"][0], taken, roles.get("sample_weight", ()))
        if propensity.TAKEN not in readings:
            proposed = {role.replace("action_prob", "treatment_prob"): names for role, names in proposed.items()}
        elif len(readings) > 1:
            doubt = f"{propensity.question(proposed.pop('action_prob')[0])} "
    if "observation" in missing:
        proposed["observation"] = [
            name
            for name, words in free.items()
            if not (name in ids or clock.holds_dates(table.columns.get(name)) or _OUTCOMES.intersection(words))
            and not (categories.holds_text(table.columns.get(name)) and _holds(distinct, name) > _MOST_CATEGORIES)
        ]
    proposed |= {role: ["NAME"] for role in missing if role not in proposed}
    line = " ".join(shlex.quote(f"--columns={role}={','.join(names)}") for role, names in proposed.items())
    return InputError(
        f"The log has no {' and no '.join(f'{role} column' for role in missing)}. Its columns are "
        f"{listing(table.columns, 30)}. Check this reading, and add it to the command:\n\n  {line}\n\n"
        f"{doubt}The observation must hold only what was known before the action. "
        "In Python, pass columns={ROLE: [NAME, ...]}."
    )


def _readings(table: Table, name: str, taken: Sequence[str], weights: Sequence[str]) -> list[int | None]:
    """Returns what a column of chances may be the chance of."""
    chances = propensity.Survey(name, taken, weights)
    choices = actions.Survey("discrete", None)
    with contextlib.suppress(InputError):  # The actions may be anything.
        choices.add(table, taken)
        chances.add(table, np.arange(table.num_rows))
        return chances.readings(choices.decide(Notes()))
    return [propensity.TAKEN]


def _holds(test: Callable[[str], object], name: str) -> int:
    with contextlib.suppress(InputError):  # A column may hold anything.
        return int(test(name))  # type: ignore[call-overload]
    return 0


def _varies_within(table: Table, name: str, episode: str) -> bool:
    """Returns whether a column tells the rows of an episode apart, as a date of signing up does not."""
    (ids, episodes), (ranks, values) = table.ranks(episode, sort=False), table.ranks(name, sort=False)
    return 2 * len(np.unique(ids * len(values) + ranks)) > table.num_rows + len(episodes)
