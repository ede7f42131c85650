"""The algorithms by name. Each has a module of that name, with its hyperparameters, its networks and its builder."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from dm_env import specs

from acme_ext._utils import source
from acme_ext.agents.algorithms import (
    actor_critic,
    auto,
    awac,
    bc,
    constant,
    continuous_cql,
    cql,
    crr,
    ddpg,
    dqn,
    fpi,
    fqi,
    iql,
    pg,
    rebrac,
    sac,
    td3,
    td3_bc,
    tree,
)
from acme_ext.agents.algorithms.base import Actions, Algorithm
from acme_ext.errors import InputError, check_choice, check_keywords

_Kind = TypeVar("_Kind", bound=type[Algorithm])

AlgorithmSpec = str | type[Algorithm]
"""A name, `file.py:Name`, or the class itself."""

_ONLINE = (dqn.DQN, ddpg.DDPG, pg.PG, actor_critic.ActorCritic, sac.SAC, td3.TD3)
_FOR_TABLES = (constant.Constant, tree.Tree, fqi.FQI, fpi.FPI)
_OFFLINE = (auto.Auto, *_FOR_TABLES, cql.CQL, td3_bc.TD3BC, iql.IQL, crr.CRR, bc.BC, awac.AWAC, rebrac.ReBRAC)
_CONTINUOUS_FORMS: dict[type[Algorithm], type[Algorithm]] = {cql.CQL: continuous_cql.ContinuousCQL}
_BUILT_IN: tuple[type[Algorithm], ...] = (*_ONLINE, *_OFFLINE, *_CONTINUOUS_FORMS.values())
_registry: dict[str, type[Algorithm]] = {kind.name: kind for kind in (*_ONLINE, *_OFFLINE)}


def register(algorithm: _Kind) -> _Kind:
    """Lets `train` and `make_agent` take this class by its name. It returns the class, so it can decorate one."""
    _registry[_checked(algorithm, "register's argument").name] = algorithm
    return algorithm


def known() -> list[type[Algorithm]]:
    """Returns the built-in algorithms and the registered ones, in each of their forms."""
    return [form for kind in _registry.values() for form in forms(kind)]


def forms(kind: type[Algorithm]) -> list[type[Algorithm]]:
    """Returns the algorithm, and any other that goes by its name on continuous actions."""
    return [kind, _CONTINUOUS_FORMS[kind]] if kind in _CONTINUOUS_FORMS else [kind]


def for_actions(kind: type[Algorithm], spec: specs.Array) -> type[Algorithm]:
    """Returns the form that these actions call for."""
    return kind if isinstance(spec, specs.DiscreteArray) else forms(kind)[-1]


def label(kind: type[Algorithm]) -> str:
    """Returns a name that tells an algorithm's forms apart."""
    return f"continuous {kind.name}" if kind in _CONTINUOUS_FORMS.values() else kind.name


def is_built_in(kind: type[Algorithm]) -> bool:
    """Whether it is one of ours."""
    return kind in _BUILT_IN


def names(where: Callable[[type[Algorithm]], object] = lambda kind: True, between: str = ", ") -> str:
    """Lists some of them for a message."""
    return between.join(dict.fromkeys(kind.name for kind in known() if where(kind)))


def find(spec: AlgorithmSpec) -> type[Algorithm]:
    """Returns the algorithm with this name, the one that `file.py:Name` defines, or the very one that is given."""
    if not isinstance(spec, str):
        return _checked(spec, "algorithm")
    if spec in _registry:
        return _registry[spec]
    if match := source.REFERENCE.fullmatch(spec):
        return _checked(source.load_object(match["location"], match["name"]), spec)
    raise InputError(f"algorithm is {spec!r}. Choose one of {names()}, or give file.py:Name.")


def hyperparameters(*kinds: type[Algorithm]) -> set[str]:
    """Returns the names that any of these takes."""
    return {field.name for kind in kinds for field in dataclasses.fields(kind)}


def configure(kind: type[Algorithm], given: Mapping[str, Any], online: bool, observations: Any = None) -> Algorithm:
    """Fills in the defaults, which may depend on the specs of the `observations`, and refuses an idle setting."""
    if online and not kind.online:
        raise InputError(f"{kind.name} learns from a log. Give --data, or choose {names(lambda x: x.online, ' or ')}.")
    if kind.on_policy and not online:
        others = names(lambda other: not other.online)
        raise InputError(f"{kind.name} learns only by acting. Give --env, or choose from {others}.")
    check_keywords(given.keys() - hyperparameters(*known()), kind)
    chosen = {name: value for name, value in given.items() if value is not None}
    if idle := [
        name for name in chosen if name not in hyperparameters(kind) or (name in kind.online_only and not online)
    ]:
        where = "in an environment" if online else "on a log"
        is_constant = hasattr(kind, idle[0]) and idle[0] not in hyperparameters(kind)
        remedy = "Annotate it with its type, to make it a field" if is_constant else "Leave it out"
        raise InputError(f"{idle[0]} has no effect on {label(kind)} {where}. {remedy}.")
    needed = [name for name, each in inspect.signature(kind).parameters.items() if each.default is each.empty]
    if lacking := [name for name in needed if name not in chosen]:
        raise InputError(f"{kind.name} has no default for {lacking[0]}. Give --{lacking[0]}.")
    return kind(**kind.complete(chosen, observations))


def check_actions(kind: type[Algorithm], spec: specs.Array, online: bool) -> None:
    """Refuses actions of the other kind."""
    found = "discrete" if isinstance(spec, specs.DiscreteArray) else "continuous"
    if kind.actions not in (found, "any"):
        others = names(lambda other: other.actions in (found, "any") and other.online == online)
        raise InputError(f"{kind.name} needs {kind.actions} actions, and these are {found}. Choose from {others}.")


def _checked(found: Any, given: str) -> type[Algorithm]:
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(f"{given} is {found!r}. Give a name, or a subclass of acme_ext.agents.Algorithm.")
    if is_built_in(found):
        return found
    name = getattr(found, "name", None)
    if not (isinstance(name, str) and name.isidentifier()) or any(name == kind.name for kind in _BUILT_IN):
        raise InputError(f"{found.__name__} has the name {name!r}. Set `name` to one word that is not one of ours.")
    check_choice(f"{found.__name__}.actions", found.actions, Actions)
    if inspect.get_annotations(found) and "__dataclass_fields__" not in vars(found):
        raise InputError(f"{found.__name__} has fields. Decorate it with dataclass(frozen=True, kw_only=True).")
    return found
