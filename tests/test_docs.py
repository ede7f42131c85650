"""The manual's examples run, its commands parse, and its links lead somewhere.

A page's Python blocks run in order, in a folder with `log.csv`, `members.csv` and `mine.py`. One that follows the line
`<!-- needs: PACKAGE -->` is left out where that package is missing. Two pages have tests of their own, which also
check what they print: the analyst's tutorial and the page on rules.
"""

import contextlib
import importlib
import importlib.util
import re
import shlex
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import acme_ext
from acme_ext.agents import algorithms
from acme_ext.cli import flags
from acme_ext.cli.main import main
from acme_ext.errors import InputError
from docs import fitness_club

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SLOW = {"README", "components", "evaluating", "onnx", "researcher"}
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
    fitness_club.export().to_csv("members.csv", index=False)
    return tmp_path


def run_examples(page):
    names = {"__name__": "__main__"}
    for number, code in enumerate(blocks(page, "python"), 1):
        exec(compile(code, f"{page}.md, block {number}", "exec"), names)
    return names


def check_learners(names):
    for name in ("dfiv", "fqe"):
        assert names["start_value"](names[name]) == pytest.approx(sum(0.9**step for step in range(5)), rel=0.02)

    assert names["policy"](names["log"].observations[:5]).tolist() == [1] * 5


def check_researcher(names):
    assert names["truths"]["greedy"] > 0.5  # Acting at random earns about -0.55.
    for estimate in names["report"]["greedy"].estimates.values():
        assert estimate.value == pytest.approx(names["truths"]["greedy"], abs=0.08)
    assert names["mine"].value == pytest.approx(names["truths"]["greedy"], abs=0.15)


def check_readme(names):
    assert_prints(blocks("README", "text")[1:], str(names["report"]))  # The first block is the log.
    future = fitness_club.simulate(names["lapsing"], members=50_000, months=120, seed=1)
    truth = (future.margin * 0.99 ** future.groupby("member").cumcount()).sum() / 50_000
    low, high = names["report"]["lapsing"].interval
    assert low < truth < high and truth == pytest.approx(393, rel=0.015)


def assert_prints(outputs, printed):
    """The output that a page shows is what was printed, give or take the last digits."""

    def parts(line):
        return [pytest.approx(float(x), rel=0.02) if re.fullmatch(r"[\d.]+", x) else x for x in words(line)]

    def words(line):
        return re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", line)

    found = [[float(x) if x[0].isdigit() else x for x in words(line)] for line in printed.splitlines()]
    shown = [line for block in outputs for line in block.splitlines()]
    assert shown and not [line for line in shown if parts(line) not in found]


CHECKS = {"learners": check_learners, "researcher": check_researcher, "README": check_readme}
WITH_EXAMPLES = [page for page in PAGES if blocks(page, "python") and page not in ("analyst", "rules")]


@pytest.mark.parametrize("page", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW)) for x in WITH_EXAMPLES])
def test_the_examples_run(page, folder):
    names = run_examples(page)
    if page in CHECKS:
        CHECKS[page](names)


@pytest.mark.slow
def test_the_readmes_commands_run(folder):
    for words in commands("README"):
        assert main(words if words[0] in ("inspect", "recommend") else [*words, "--steps=50"]) == 0
    assert (folder / "runs/first/report.html").is_file()
    assert (folder / "runs/better/snapshots/policy").is_dir()


@pytest.mark.slow
def test_the_analysts_tutorial_prints_what_it_shows_and_learns_whom_to_call(folder, capsys):
    (folder / "rules.py").write_text(blocks("analyst", "python")[0])
    assert {main(words) for words in commands("analyst")} == {0}
    assert_prints(blocks("analyst", "text")[1:], capsys.readouterr().out)  # The first block is the log.
    assert main([*commands("analyst")[1], "--policy=runs/trained"]) == 0  # Its training episodes are left out.
    calls = pd.read_csv("calls.csv")
    assert ((calls.recommended_contact == "call") == (calls.visits < 3)).all()
    assert calls.gain[calls.visits < 3].mean() > 0

    policy, members = run_examples("analyst")["policy"], pd.read_csv("members.csv")
    assert_prints([policy.describe()], blocks("analyst", "text")[-1])
    assert blocks("analyst", "sql") == [policy.to_sql("sqlite") + "\n"]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        members.to_sql("members", database)
        chosen = [row[0] for row in database.execute(f"SELECT {policy.to_sql('sqlite')} FROM members ORDER BY rowid")]
    assert chosen == policy.recommend(members).tolist()
    assert set(chosen) == {"call", "none"}
    assert "What a budget buys" in (folder / "runs/budget/held_out/report.html").read_text("utf-8")


def test_the_page_on_rules_prints_what_it_shows(folder, capsys):
    names = run_examples("rules")
    assert names["offers"].offer.tolist() == names["policy"].recommend(names["shop"]).tolist()
    assert_prints(blocks("rules", "text"), capsys.readouterr().out)
    with pytest.raises(InputError, match="The least that is possible"):
        acme_ext.train("tree", data=names["shop"], columns=names["roles"], limits={"cost": -0.1})


def test_the_site_builds_with_a_page_for_each_module(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", f"--site-dir={tmp_path}"], cwd=ROOT, check=True)
    assert "What a reward one step later is worth" in (tmp_path / "api/acme_ext.html").read_text("utf-8")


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
