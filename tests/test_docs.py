"""The manual's examples run, its commands parse, and its links lead somewhere.

A page's Python blocks run in order, in a folder with `log.csv` and `mine.py`. One that follows the line
`<!-- needs: PACKAGE -->` is left out where that package is missing.
"""

import importlib
import importlib.util
import re
import shlex
from pathlib import Path

import pytest

import acme_ext
from acme_ext.agents import algorithms
from acme_ext.cli import flags
from acme_ext.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SLOW = {"README", "components", "evaluating", "onnx", "training"}
MINE = """
import numpy as np

def cautious(observations):
    return np.where((observations[:, 2] + observations[:, 3] > 0)[:, None], [0.4, 0.6], [0.6, 0.4])
"""


def blocks(page, language):
    found = re.findall(rf"(?s)(?:<!-- needs: (\S+) -->\n)?```{language}\n(.*?)```", PAGES[page].read_text("utf-8"))
    return [code for needed, code in found if not needed or importlib.util.find_spec(needed)]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("acme-ext ")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(algorithms, "_registry", dict(algorithms._registry))  # A page registers one.
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    acme_ext.rollout("gymnasium:CartPole-v1", "uniform", episodes=30, save="log.csv")
    return tmp_path


def check_learners(names):
    for name in ("dfiv", "fqe"):
        assert names["start_value"](names[name]) == pytest.approx(sum(0.9**step for step in range(5)), rel=0.02)

    assert names["policy"](names["log"].observations[:5]).tolist() == [1] * 5


def check_training(names):
    assert names["truth"].value > 0.5  # Acting at random earns about -0.55.
    assert names["estimate"].value == pytest.approx(names["truth"].value, abs=0.06)


def check_readme(names):
    assert names["report"]["cautious"].value > names["report"]["old"].value  # It leans the right way.


CHECKS = {"learners": check_learners, "training": check_training, "README": check_readme}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page in SLOW)) for page in PAGES if blocks(page, "python")],
)
def test_the_examples_run(page, folder):
    names = {"__name__": "__main__"}
    for number, code in enumerate(blocks(page, "python"), 1):
        exec(compile(code, f"{page}.md, block {number}", "exec"), names)
    if page in CHECKS:
        CHECKS[page](names)


@pytest.mark.slow
def test_the_readmes_commands_run(folder):
    for words in commands("README"):
        assert main(words if words[0] in ("inspect", "recommend") else [*words, "--steps=50"]) == 0
    assert (folder / "runs/first/report.html").is_file()
    assert (folder / "runs/better/snapshots/policy").is_dir()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_parse(page):
    for name, *words in commands(page):
        parser = flags.Parser()
        importlib.import_module(f"acme_ext.cli.{name}").add_flags(parser)
        assert vars(parser.parse_args(words))


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page].read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/(\w+)\.md", PAGES["README"].read_text("utf-8"))) == PAGES.keys() - {"README"}
