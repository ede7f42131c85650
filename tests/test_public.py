"""Pins what users may rely on: the signatures in docs/api.md, and the flags in golden/flags.txt.

Those two files may gain names, and options with defaults. Any other change needs an upgrade step in CHANGELOG.md.
"""

import argparse
import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import acme_ext
from acme_ext.cli.main import COMMANDS
from docs.hooks import RETURNED, public_names

ROOT = Path(__file__).parents[1]


def find(module, name):
    return getattr(importlib.import_module(f"acme_ext.{RETURNED[name]}" if name in RETURNED else module), name)


def spell(function):
    function = function.__init__ if inspect.isclass(function) else function
    while function.__module__.startswith("sonnet"):  # It wraps a module's methods, and hides their signatures.
        function = inspect.getclosurevars(function).nonlocals["f"]
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(inspect.Signature(parameters))


def has_attribute(cls, name):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("acme_ext")]
    return hasattr(cls, name) or any(
        name in inspect.get_annotations(base) or re.search(rf"self\.{name}\b(?:[\w., ]*|: [^=\n]+) = ", source)
        for base, source in zip(ours, map(inspect.getsource, ours), strict=True)
    )


@pytest.mark.parametrize(
    "module", ["acme_ext", *(f"acme_ext.{each.name}" for each in pkgutil.iter_modules(acme_ext.__path__))]
)
def test_a_module_has_the_documented_names_and_signatures(module):
    entries = public_names().get(module, [])
    for name, method, signature, attributes in entries:
        found = find(module, name)
        if signature:
            assert spell(getattr(found, method) if method else found).startswith(signature.removesuffix("...)")), name
        for attribute in attributes.split(", ") if attributes else []:
            assert has_attribute(found, attribute), f"{name}.{attribute}"
    exported = set(getattr(importlib.import_module(module), "__all__", ()))
    assert exported >= {name for name, *_ in entries} - RETURNED.keys()
    assert exported <= {name for name, *_ in entries} | set(acme_ext.__all__ if module != "acme_ext" else ())


def command_flags(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"acme_ext.cli.{command}").add_flags(parser)
    for action in parser._actions:
        form = "{" + ",".join(action.choices) + "}" if action.choices else action.metavar
        default = re.search(r"Default: (.+?)\.(?: |$)", action.help)
        words = [*action.option_strings, form, default and f"= {default[1]}", action.required and "(required)"]
        yield " ".join([f"acme-ext {command}", *filter(None, words)])


def script_flags(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.Call) and (kind := re.fullmatch(r"flags\.DEFINE_(\w+)", ast.unparse(node.func))):
            yield f"{script.name} --{node.args[0].value} {kind[1]} = {ast.unparse(node.args[1])}"


def current_flags():
    lines = [line for command in COMMANDS for line in command_flags(command)]
    return sorted(lines + [line for script in ROOT.glob("experiments/*.py") for line in script_flags(script)])


def test_the_flags_are_the_pinned_ones():
    assert current_flags() == (ROOT / "tests/golden/flags.txt").read_text("utf-8").splitlines()
