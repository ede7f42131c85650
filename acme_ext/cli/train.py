"""`acme-ext train`."""

from __future__ import annotations

import argparse
import collections
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acme_ext.agents import Algorithm, algorithms
from acme_ext.cli import flags, shared
from acme_ext.errors import InputError
from acme_ext.workflows.train.workflow import find_algorithm, train


def add_flags(parser: flags.Parser) -> None:
    """Adds the command's flags, and later those of any algorithm of the user's own that the arguments name."""
    about = flags.describe_parameters(train)["algorithm"]
    name = flags.checked_by(find_algorithm)
    parser.add_argument("--algorithm", required=True, type=name, metavar="NAME", help=about)
    parser.add_argument("--env", metavar="ID", help="An environment to act in, such as gymnasium:CartPole-v1.")
    shared.add_log_flags(parser, required=False)
    flags.add_keywords(parser, train, progress=True)
    group = parser.add_argument_group("hyperparameters", conflict_handler="resolve")
    _add_hyperparameters(group, list(filter(algorithms.is_built_in, algorithms.known())))

    def on_arguments(arguments: Sequence[str]) -> None:
        scout = flags.Parser(prog=parser.prog, add_help=False)
        scout.add_argument("--algorithm", action="append", default=[])
        named = map(find_algorithm, scout.parse_known_args(arguments)[0].algorithm)
        _add_hyperparameters(group, [kind for kind in named if not algorithms.is_built_in(kind)])

    parser.on_arguments = on_arguments


def _add_hyperparameters(group: argparse._ArgumentGroup, kinds: Sequence[type[Algorithm]]) -> None:
    for name in dict.fromkeys(name for kind in kinds for name in inspect.signature(kind).parameters):
        _add_hyperparameter(group, name, [kind for kind in kinds if name in algorithms.hyperparameters(kind)])


def _add_hyperparameter(group: argparse._ArgumentGroup, name: str, kinds: Sequence[type[Algorithm]]) -> None:
    """Adds the flag of a field, with what it means and its default for each of the algorithms that have it."""
    owners = [base for kind in kinds for base in kind.__mro__ if name in inspect.get_annotations(base)]
    texts = dict.fromkeys(flags.describe_parameters(owner).get(name, "") for owner in owners)
    users = collections.defaultdict(list)
    for kind in kinds:
        users[flags.spell(getattr(kind, name, None))].append(algorithms.label(kind))
    for_all = len(users) == 1 and name in algorithms.hyperparameters(Algorithm)
    defaults = (
        next(iter(users))
        if for_all
        else "; ".join(f"{default} for {', '.join(names)}" for default, names in users.items() if default != "None")
    )
    text = " ".join(filter(None, [*texts, defaults and f"Default: {defaults}."]))
    annotation = flags.resolve(inspect.get_annotations(owners[0])[name], owners[0])
    flags.add_flag(group, name, annotation, text, default=argparse.SUPPRESS)


def run(**options: Any) -> str:
    """Returns what was chosen, how good the policy is, and where it lies."""
    if "out" not in options:
        raise InputError("Give --out, a folder for the trained policy.")
    policy = train(**options)
    saved = f"The policy is in {Path(options['out'], 'snapshots', 'policy')}."
    rule = None if policy.tree is None else policy.describe()
    parts = (policy.selection, rule, policy.evaluation, policy.test, saved)
    return "\n\n".join(str(part) for part in parts if part is not None)
