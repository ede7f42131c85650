from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import pytest

from acme_ext.cli import flags
from acme_ext.errors import InputError


def job(
    data: NotImportedAtRunTime,  # noqa: F821
    *,
    time_limit: int | None = None,
    rate: float = 0.5,
    method: Literal["a", "b"] = "a",
    sizes: tuple[int, ...] = (8, 8),
    progress: bool = False,
    out: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
):
    """Does a job.

    Args:
      data: Not a flag.
      time_limit: Steps.
      rate: A share, up to 100%,
        note: on two lines.
      method: How.
      sizes: Layers.
      progress: A bar.
      out: Where.
      columns: Roles.

    Returns:
      rate: Not a parameter.
    """


@pytest.fixture
def parser():
    parser = flags.Parser(prog="job")
    flags.add_keywords(parser, job, progress=True)
    return parser


def test_only_given_flags_and_changed_defaults_are_passed_on(parser):
    assert vars(parser.parse_args([])) == {"progress": True}


def test_values_take_their_annotated_types(parser):
    line = "--time_limit=1_000 --rate 1e-3 --method=b --sizes=4,2 --progress=false --out=7"
    assert vars(parser.parse_args([*line.split(), "--columns=observation=x,v=1", "--columns=done="])) == {
        "time_limit": 1000,
        "rate": 0.001,
        "method": "b",
        "sizes": (4, 2),
        "progress": False,
        "out": "7",
        "columns": {"observation": ["x", "v=1"], "done": []},
    }


def test_help_comes_from_the_docstring(parser):
    text = " ".join(parser.format_help().split())
    assert "--rate X A share, up to 100%, note: on two lines. Default: 0.5." in text
    assert "A bar. Default: true." in text
    assert "--data" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--time=3", "unknown argument --time=3"),
        ("--time-limit=3", "did you mean --time_limit"),
        ("--time_limit=2.5", "--time_limit: expected a whole number, not '2.5'"),
        ("--method=c", "one of a, b"),
        ("--sizes=4,x", "each a whole number"),
        ("--progress=maybe", "true or false"),
        ("--columns=x", "expected NAME=A,B"),
        ("--columns=a=x --columns=a=y", "given twice"),
    ],
)
def test_bad_flags(parser, line, message):
    with pytest.raises(InputError, match=message):
        parser.parse_args(line.split())
