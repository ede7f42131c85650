"""Which column means what."""

from __future__ import annotations

import collections
import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence

from acme_ext.data.notes import Notes, listing
from acme_ext.errors import InputError

Roles = dict[str, tuple[str, ...]]
"""The columns of each role that a log fills."""

FILE_COLUMN = "@file"
"""Stands for a column that holds the name of each row's file."""

# Each role's own name comes first, and wins over the others.
_NAMES = {
    "episode": "episode episodes episode_id episode_index episode_idx eps_id ep_id ep trajectory trajectory_id traj_id "
    "episode_number episode_num episode_no",
    "episode_start": "episode_start episode_starts",
    "step": "step steps t timestep time_step step_id step_index step_idx transition_number",
    "action_prob": "action_prob action_probs action_probability propensity propensity_score pscore "
    "action_probabilities all_action_probabilities",
    "action_log_prob": "action_log_prob action_log_probs action_logp infos_action_log_probs log_prob log_probs",
    "treatment_prob": "treatment_prob treatment_probability",
    "reward": "reward rewards rew r",
    "duration": "duration",
    "legal_actions": "legal_actions",
    "extra": "extra",
    "sample_weight": "sample_weight sample_weights",
    "cluster": "cluster",
    "step_discount": "step_discount",
    "next_unknown": "next_unknown",
    "terminated": "terminated terminateds termination terminations is_terminated terminal terminals is_terminal",
    "truncated": "truncated truncateds truncation truncations is_truncated timeout timeouts time_limit_truncated "
    "trunc timed_out is_timeout",
    "done": "done dones is_done",
    "action": "action actions act a",
    "next_observation": "next_obs next_observation next_observations next_state next_states new_obs new_state "
    "obs_next observation_next state_next next_s s_next",
    "observation": "obs observation observations state states s",
    "time": "time timestamp timestamps time_stamp datetime date_time event_time created_at logged_at ts date",
}
# These fill a role only where no column has one of the names above.
_RARER_NAMES = {
    "episode": "session_id session rollout_id trajectory_index",
    "step": "step_num step_number step_no step_nr episode_step",
}
_HINTS = {
    "step": r"(^|_)(steps?|timestep|tick|frame|turn|seq|sequence|iter|iteration|round|period)(_|$)"
    "|^(week|day|month)(_(no|nr|num|number|index))?$",
    "episode": r"(^|_)(id|uuid|episode|ep|session|rollout|traj|trajectory|trial|trip|run|game)(_|$)"
    "|^(customer|user|patient|account|client|member|subscriber)(_(no|nr|number|key))?$",
    "truncated": "time|limit|max|cut|censor|expir|trunc",
}
_VECTORS = ("action", "next_observation", "observation")
_SEVERAL = (*_VECTORS, "episode", "legal_actions", "extra", "cluster")
_SHARING = ("extra", "cluster", "treatment_prob")  # Their columns may fill another role too.
_ONLY_GIVEN = ("cluster", "treatment_prob")  # A column of such a name is like any other.
END_FLAGS = ("terminated", "truncated", "done")
_OUTCOMES = (*END_FLAGS, "action", "action_prob", "action_log_prob", "reward", "next_observation")

# Words that set two columns of one quantity apart in time, as in `state_before` and `state_after`.
_EARLIER = frozenset({"before", "prev", "previous", "old", "pre", "last"})
_PRESENT = frozenset({"t", "now", "current", "cur"})
_LATER = frozenset({"next", "after", "new", "post", "prime"})


def assign_roles(names: Sequence[str], given: Mapping[str, str | Sequence[str]], notes: Notes) -> Roles:
    """Returns the columns of each role that has any: those given, and for the other roles those with a common name."""
    roles = {_role(role): _look_up(role, wanted, names) for role, wanted in given.items()}
    chosen = set(roles)
    keys = _keys(names, pair=not roles.keys() & {"observation", "next_observation"})
    for role, columns in roles.items():
        if len(columns) > 1 and role not in _SEVERAL and (len(columns) > 2 or role not in ("step", "time")):
            raise InputError(f"--columns gives {role} the columns {listing(columns)}, but it takes one.")

    def free() -> dict[str, str]:
        taken = {name for role, columns in roles.items() if role not in _SHARING for name in columns}
        return {name: key for name, key in keys.items() if name not in taken}

    roles = dict.fromkeys(("duration", "extra", *_ONLY_GIVEN), ()) | roles  # A column of such a name may be anything.
    if roles["treatment_prob"]:
        if rival := next((role for role in ("action_prob", "action_log_prob") if roles.get(role)), None):
            raise InputError(f"--columns gives both treatment_prob and {rival}, which say the same. Give one of them.")
        roles |= {"action_prob": (), "action_log_prob": ()}
    for role in _NAMES:
        if role == "action_log_prob" and (roles["action_prob"] or "action_prob" in chosen):
            continue
        if role not in roles and role not in ("next_observation", "time"):
            candidates = {name: key for name, key in free().items() if role != "observation" or not _is_next(key)}
            roles[role] = () if role == "action_prob" and "action_log_prob" in chosen else _recognize(role, candidates)
    for role, spellings in _RARER_NAMES.items():
        if not (roles[role] or role in chosen or (role == "episode" and roles["episode_start"])):
            roles[role] = tuple(name for name, key in free().items() if _spells(key, spellings))[:1]
    if not (roles["truncated"] or "truncated" in chosen):  # Such as `info/TimeLimit.truncated`.
        roles["truncated"] = tuple(name for name in free() if role_of(re.split("[/.]", name)[-1]) == "truncated")[:1]
    if not roles["observation"] and "observation" not in chosen:
        roles["observation"] = tuple(name for name, key in free().items() if _successor(key, free()))
        others = [name for name, key in free().items() if not _is_next(key) and role_of(name) != "time"]
        if roles["observation"] and others:
            notes.warn(
                f"The observation was read from {listing(roles['observation'])}, which have next values, and not "
                f"from {listing(others)}. To choose, pass --columns=observation=NAME,NAME."
            )
    _check_observation(roles, chosen, keys, is_listed="observation" in chosen and "*" not in str(given))
    if "next_observation" not in roles and roles["observation"]:
        observation = {name: keys[name] for name in roles["observation"]}
        roles["next_observation"] = _find_next(observation, free(), chosen="observation" in chosen)
    # Tools that write `terminal` with no `timeout` beside it often set it at a time limit too.
    lone = roles["terminated"] and not (roles["truncated"] or roles["done"] or "terminated" in chosen)
    if lone and "terminal" in normalize(roles["terminated"][0]):
        roles["done"] = roles.pop("terminated")
    if roles["episode"]:
        del roles["episode_start"]
    if "time" not in roles and not (roles["episode"] and roles["step"]):
        roles["time"] = best_clock(time_columns(name for name, key in free().items() if key == normalize(name)))
    order = ("episode", "episode_start", "step", "time", "observation", "action", *_NAMES)
    return {role: roles[role] for role in order if roles.get(role)}


def time_columns(names: Iterable[str]) -> list[str]:
    """Returns the columns that have a usual name for a time, the likeliest first."""
    keys = {name: normalize(name) for name in names}
    return [name for stem in _NAMES["time"].split() for name, key in keys.items() if key == stem]


def best_clock(names: Sequence[str]) -> tuple[str, ...]:
    """Returns a date and its time of day from among `time_columns`, or else the first of them."""
    by_key = {normalize(name): name for name in names}
    return (by_key["date"], by_key["time"]) if by_key.keys() >= {"date", "time"} else tuple(names[:1])


def _check_observation(roles: Roles, chosen: set[str], keys: Mapping[str, str], is_listed: bool) -> None:
    """Refuses features that tell what only the step itself brings: its action, its reward, its end or its sequel."""
    remedy = (
        "The observation holds only what was known before the action. List it with --columns=observation=NAME,NAME."
    )
    for name in roles["observation"]:
        role = next((role for role in _OUTCOMES if name in roles.get(role, ())), None)
        if role or ((role := role_of(name)) in END_FLAGS and role not in chosen):
            other = f" If {name!r} is something else, pass --columns={role}= too." * (role not in chosen)
            raise InputError(f"Column {name!r} is in the observation, but has the role {role}. {remedy}{other}")
    if is_listed:
        return
    tenses = {name: _tense(key) for name, key in keys.items()}
    stems = {tenses[name][0] for name in roles["observation"]}
    for stem in stems:
        own = {name: tense for name, (other, tense) in tenses.items() if other == stem}
        swept = [name for name in own if name in roles["observation"]]
        if len({own[name] for name in swept}) > 1 or set(own.values()) == {-1, 0}:
            earlier, *_, later = sorted(own, key=own.__getitem__)
            raise InputError(
                f"{earlier!r} and {later!r} seem to be one quantity at two times. If the action came between them, "
                f"pass --columns=observation={earlier} --columns=next_observation={later}, with any other such pairs. "
                f"If not: {remedy}"
            )


def role_of(name: str) -> str | None:
    """Returns the role of which this is a common name."""
    return next((role for role, spellings in _NAMES.items() if _spells(normalize(name), spellings)), None)


def hinted_role(name: str) -> str | None:
    """Returns `episode`, `step` or `truncated` if a word in the name is often part of theirs."""
    return next((role for role, words in _HINTS.items() if re.search(words, normalize(name))), None)


def _spells(key: str, spellings: str) -> bool:
    return key.replace("_", "") in spellings.replace("_", "").split()


def _keys(names: Sequence[str], pair: bool) -> dict[str, str]:
    """Normalizes names. Beside `obs`, `obs2` and `obs'` are spelt `next_obs`, unless there is an `obs1` too.

    With `pair`, so is the later of two such as `x` and `x_new`, or `x_before` and `x_after`, and the earlier is `x`.
    """
    keys = {name: normalize(name) for name in names}
    known = {name.strip().casefold() for name in names}
    quantities: dict[str, dict[int, str]] = collections.defaultdict(dict)
    for name in names:
        if match := re.fullmatch(r"(obs|observations?|states?|s)[2'](_.+)?", name.strip().casefold()):
            stem, rest = match.groups("")
            if stem + rest in known and f"{stem}1{rest}" not in known:
                keys[name] = f"next_{normalize(stem + rest)}"
        stem, tense = _tense(keys[name])
        quantities[stem].setdefault(tense, name)
    paired = {stem: own for stem, own in quantities.items() if 1 in own and len(own) > 1}
    unpaired = {stem.partition("_")[0] for stem in quantities.keys() - paired.keys()}
    for stem, own in paired.items():
        family = stem.partition("_")[0]  # Among other features, `obs_post_tax` is just one more.
        is_member = role_of(family) not in (None, *_ONLY_GIVEN) and family in unpaired
        if pair and role_of(stem) in (None, "observation", *_ONLY_GIVEN) and not is_member:
            keys[own.get(0) or own[-1]], keys[own[1]] = stem, f"next_{stem}"
    return keys


def _tense(key: str) -> tuple[str, int]:
    """Returns a name without its word for time, and whether that word says earlier (-1), later (1) or neither (0)."""
    words = key.split("_")
    for tense, marks in ((1, _LATER), (-1, _EARLIER), (0, _PRESENT)):
        if len(words) > 1 and (mark := next((word for word in words if word in marks), None)):
            words.remove(mark)
            return "_".join(words), tense
    return key, 0


def normalize(name: str) -> str:
    """Spells ` Next Obs[0]` and `nextObs0` as `next_obs_0`, and `x(t+1)` as `x_next`."""
    name = re.sub(r"(?i)(?<![a-z])t(\s*\+\s*|_?plus_?|p)1(?!\d)", "next", name)
    name = re.sub(r"(?i)(?<![a-z])t(\s*-\s*|_?minus_?|m)1(?!\d)", "prev", name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", "_", name)
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def _role(name: str) -> str:
    if role := role_of(name):
        return role
    raise InputError(f"--columns names the role {name!r}. The roles are {listing(_NAMES, 30)}.")


def _look_up(role: str, wanted: str | Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Returns the columns that the user means: by exact name, by loosely spelt name, or by a pattern."""
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in names else wanted.split(",")
    columns: list[str] = []
    items = list(filter(None, map(str, wanted)))
    while items:
        size = next((size for size in range(min(len(items), 8), 1, -1) if ",".join(items[:size]) in names), 1)
        item, items = ",".join(items[:size]), items[size:]  # A name may hold commas.
        if item in names:
            matches = [item]
        elif "*" in item:
            matches = [name for name in names if fnmatch.fnmatchcase(name, item.strip())]
        else:
            matches = [name for name in names if normalize(name) == normalize(item)]
        if not matches:
            raise InputError(
                f"--columns gives {role} the column {item!r}, which the log lacks. It has {listing(names, 30)}."
            )
        columns += matches
    return tuple(columns)


def _recognize(role: str, free: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the columns whose names say that they fill a role."""
    stems = _NAMES[role].split()
    readings: list[tuple[str, ...]] = []
    for stem in stems:
        readings += [(name,) for name, key in free.items() if _spells(key, stem) and (name,) not in readings]
        numbered: tuple[str, ...] = ()
        named: tuple[str, ...] = ()
        if role in (*_VECTORS, "legal_actions"):
            numbered = _family(rf"{stem}_(\d+)", free)
            # `obs_speed` is part of an observation, but `action_logp` beside `action` is no part of an action.
            named = _family(rf"{stem}_(\D.*)", free) if len(stem) > 1 and role != "action" else ()
            readings += [family for family in (numbered, named) if family]
        if stem == stems[0] and readings and not named:  # `obs_count` proves less than `obs_0`.
            break
    if len(readings) > 1:
        options = " or ".join(f"[{listing(reading, 4)}]" for reading in readings)
        raise InputError(f"The {role} could be {options}. Say which columns to use with --columns={role}=NAME.")
    return readings[0] if readings else ()


def _family(pattern: str, free: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the columns that match, in the order of their numbers if they have any."""
    suffixes = {name: match[1] for name, key in free.items() if (match := re.fullmatch(pattern, key))}
    if not suffixes or not all(suffix.isdecimal() for suffix in suffixes.values()):
        return tuple(suffixes)
    family = sorted(suffixes, key=lambda name: int(suffixes[name]))
    for number, name in enumerate(family, start=min(1, int(suffixes[family[0]]))):
        if int(suffixes[name]) != number:
            raise InputError(
                f"The columns {listing(family)} are not numbered in a row: {name!r} stands where number {number} "
                "belongs. Add what is missing, or list the columns to use with --columns."
            )
    return tuple(family)


def _is_next(key: str) -> bool:
    return "next" in key.split("_")


def _successor(key: str, free: Mapping[str, str]) -> str | None:
    spellings = (f"next_{key}", f"{key}_next", f"new_{key}", key.replace("_", "_next_", 1) if "_" in key else "")
    return next((other for other, spelling in free.items() if spelling and spelling in spellings), None)


def _find_next(observation: Mapping[str, str], free: Mapping[str, str], chosen: bool) -> tuple[str, ...]:
    """Returns the next observation's columns, in the order of the observation's."""
    successors = {name: _successor(key, free) for name, key in observation.items()}
    found = tuple(filter(None, successors.values()))
    remedy = "Name them with --columns=next_observation=NAME,NAME, or use none with --columns=next_observation=."
    if found and len(found) < len(observation):
        lacking = [name for name, successor in successors.items() if not successor]
        raise InputError(f"The log has {listing(found, 4)}, but no next value of {listing(lacking)}. {remedy}")
    if found and chosen:
        return found
    recognized = _recognize("next_observation", free)
    if recognized and len(recognized) != len(observation):
        raise InputError(
            f"The observation is {listing(observation)}, which does not pair up with the next observation, "
            f"{listing(recognized)}. Is a column missing? {remedy}"
        )
    if found or len(recognized) < 2:
        return found or recognized
    # Different stems, such as `state_x` and `next_obs_x`, pair up by their endings.
    endings = {free[name].rsplit("_", 1)[-1]: name for name in recognized}
    paired = tuple(endings.pop(normalize(name).rsplit("_", 1)[-1], "") for name in observation)
    if not all(paired):
        raise InputError(f"It is unclear how {listing(observation)} pair up with {listing(recognized)}. {remedy}")
    return paired
