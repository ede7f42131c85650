import base64
import dataclasses
import html
import json
import math
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import acme_ext
from acme_ext import Report
from acme_ext.cli import evaluate as evaluate_command
from acme_ext.cli import flags
from acme_ext.data import summarize
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.diagnostics.coverage import Coverage
from acme_ext.policies.loading import name_policies
from acme_ext.workflows.evaluate.page import plots
from acme_ext.workflows.evaluate.page.command import reproduce
from acme_ext.workflows.evaluate.page.render import render
from acme_ext.workflows.evaluate.report import Estimate, PolicyReport, SelfCheck

BROWSER = next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "google-chrome"])), None)
ODD_NAMES = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror="document.title=\'ran\'"> &amp; -->',
    r"_cost $\frac{$ {{ 7 * 7 }}",
    "方策 سياسة",
    "long" * 60,
]


def policy(name, value, width=1.0, decision="cannot_tell", warnings=()):
    estimate = Estimate(value, (value - width, value + width))
    return PolicyReport(
        name=name,
        value=value,
        interval=estimate.interval,
        decision=decision,
        difference=decision and Estimate(value - 10, (value - 10 - width, value - 10 + width)),
        warnings=warnings,
        estimator="fqe",
        reason="It was the narrower.",
        estimates={"fqe": estimate, "pdis": Estimate(3e30, (-math.inf, math.inf))},
        coverage=Coverage(0.625, 0.01, 0.0, 41.2),
    )


def page(*policies, column="x", true_values=None, metrics=(), command="acme-ext evaluate"):
    report = Report(
        discount=0.9,
        horizon=None,
        estimator="all",
        policies=policies,
        baseline=Estimate(10.0, (9.5, 10.5)),
        self_check=SelfCheck(9.75, 9.5),
    )
    if true_values:
        report = dataclasses.replace(report, scores=report.score(true_values))
    steps = {column: [0.5, 1.5, 2.5, 3.5], "action": [0, 1, 1, 1], "reward": [1, 2, 3, 4], "terminated": [0, 1, 0, 1]}
    log = acme_ext.load_dataset(steps, columns={"observation": [column]})
    return render(report, summarize(log), metrics, command, {"fqe": "fitted Q evaluation"})


def curve(name):
    return [
        {"policy": name, "estimator": "fqe", "steps": 100, "loss": 2.0},
        {"policy": name, "estimator": "fqe", "steps": 200, "loss": 0.001},
        {"policy": name, "estimator": "fqe", "steps": 200, "value": 12.0},
        {"policy": name, "estimator": "fqe", "steps": 300, "value": math.inf},
    ]


def sections(source):
    found = re.findall(r'<section id="(.+?)">(.*?)</section>', source, re.DOTALL)
    return {name: " ".join(html.unescape(re.sub("<.*?>", " ", body)).split()) for name, body in found}


def test_the_page_says_what_the_report_holds():
    source = page(
        policy("timid", 7.0, decision="worse"),
        policy("same", 10.25),
        policy("bold", 12.5, decision="better"),
        policy("wild", 30.0, width=20, warnings=(Caveat("poor_coverage", "Log more."),)),
        true_values={"bold": 12.0, "timid": 9.0},
        metrics=curve("bold") + curve("(baseline)")[:1],
    )
    text = sections(source)
    assert list(text) == "decision values estimators scores curves coverage self-check log reproduce".split()  # noqa: SIM905
    assert re.search(
        "wild Cannot tell It looks better, .* poor_coverage Log more. bold Better It earns 2.50 more .* .1.5 to .3.5. "
        "same Cannot tell It could be better or worse. .* timid Worse It earns 3.00 less",
        text["decision"],
    )
    assert "timid 7.00 6.00 to 8.00 Logging policy 10.00 9.50 to 10.50" in text["values"]
    assert (
        "from fqe . It was the narrower. fqe 12.50 11.50 to 13.50 pdis 3e+30 \N{MINUS SIGN}∞ to ∞" in text["estimators"]
    )
    assert "bold 12.50 12.00 0.50 yes timid 7.00 9.00 2.00 no Rank correlation 1 " in text["scores"]
    assert text["curves"].endswith("bold Logging policy, fitted briefly")
    assert "bold 62.5% 41 1.0% 0.0%" in text["coverage"]
    assert re.search("Passed.* earned 9.75 .* estimates 9.50", text["self-check"])
    assert "0 (25.0%), 1 (75.0%)" in text["log"]
    assert "Undiscounted return 3 5 5 7" in text["log"]
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="(.*?)"', source))


def test_the_logging_policy_alone_with_a_failed_self_check():
    text = sections(page(policy("logged", 10.0, decision=None, warnings=(Caveat("self_check_failed", "Look."),))))
    assert "This is what the others are judged against. self_check_failed Look." in text["decision"]
    assert text["values"].count("10.00") == 1
    assert "Failed." in text["self-check"]
    assert not {"scores", "curves"} & text.keys()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("value", "width", "shown"),
    [(1.7e308, math.inf, "1.7e+308"), (math.inf, 1.0, "∞"), (math.nan, 1.0, "undefined"), (0.0, 0.0, "0.00")],
)
def test_extreme_numbers_are_shown_and_drawn(value, width, shown):
    source = page(policy("p", value, width))
    assert f"p {shown} " in sections(source)["values"]
    for picture in map(base64.b64decode, re.findall('base64,(.*?)"', source)):
        paths = [element.get("d", "") for element in ElementTree.fromstring(picture).iter()]
        assert not re.search("nan|inf", " ".join(paths))


def test_a_wild_interval_does_not_stretch_the_axis():
    scale = plots.value_scale([Estimate(10, (9, 11)), Estimate(12, (8, 14)), Estimate(11, (-1e9, math.inf))])
    assert 7 < scale.low < 8
    assert 14 < scale.high < 15


def test_a_shell_and_the_parser_read_the_command_back(tmp_path):
    name = "it's $(echo x) `y` 方策"
    options = {
        "discount": 0.9,
        "seed": np.int64(3),
        "warm_start": False,
        "true_values": {name: -1.5},
        "columns": {"observation": ["a b", "$c"], "step": []},
        "out": "-my run",
    }
    command = reproduce(Path("logs/*.csv"), {name: "uniform"}, [name], options | {"horizon": None})
    echo = command.replace("acme-ext evaluate", r"printf '%s\n'", 1)
    words = subprocess.run(["sh", "-c", echo], cwd=tmp_path, capture_output=True, encoding="utf-8", check=True).stdout
    parser = flags.Parser()
    evaluate_command.add_flags(parser)
    parsed = vars(parser.parse_args(words.splitlines()))
    assert list(name_policies(parsed.pop("policy"))) == [name]
    assert parsed == options | {"data": "logs/*.csv", "progress": True, "as_json": False}


@pytest.mark.parametrize(
    ("data", "policies", "options"),
    [
        ({"reward": [1]}, ["uniform"], {}),
        ("log.csv", {"two\nlines": abs}, {"seed": 1}),
        ("log.csv", {"two\nlines": "uniform"}, {}),
        ("log.csv", {"lr=0.1": "uniform"}, {}),
        ("log.csv", ["uniform"], {"columns": {"reward": "profit, net"}}),
    ],
)
def test_python_says_what_flags_cannot(monkeypatch, data, policies, options):
    calls = []
    monkeypatch.setattr(acme_ext, "evaluate", lambda *args, **kwargs: calls.append((args, kwargs)))
    exec(reproduce(data, policies, list(policies), options), {"log": data, "policies": policies})
    assert calls == [((data, policies), options)]


# Opens the page in a frame as wide as a phone, and prints what the browser made of it.
PROBE = """<meta charset="utf-8"><iframe src="report.html" width="360" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector('output').textContent = JSON.stringify({
    title: page.title,
    scripts: all('script, [onerror]').length,
    pictures: all('img').map(image => image.naturalWidth > 0),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    names: Object.fromEntries(all('section').map(s => [s.id, all(`#${s.id} bdi`).map(name => name.textContent)])),
    command: page.querySelector('pre').textContent,
  })"></iframe><output></output>"""


@pytest.mark.skipif(BROWSER is None, reason="No Chromium is installed. On Debian: apt install chromium-headless-shell")
def test_names_stay_text_in_a_browser(tmp_path):
    warnings = (Caveat("not_converged", ODD_NAMES[0]),)
    policies = [policy(name, 20.0 - rank, warnings=warnings) for rank, name in enumerate(ODD_NAMES)]
    command = reproduce("</pre>.csv", ODD_NAMES, ODD_NAMES, {})
    source = page(
        *policies,
        column=ODD_NAMES[1],
        true_values=dict.fromkeys(ODD_NAMES, 1.0),
        metrics=[curve(name)[0] for name in ODD_NAMES],
        command=command,
    )
    (tmp_path / "report.html").write_text(source, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE, encoding="utf-8")
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    local = ["--no-sandbox", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    arguments = [
        BROWSER,
        "--headless",
        "--disable-gpu",
        *offline,
        *local,
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout

    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
    assert (seen["title"], seen["scripts"], seen["overflow"]) == ("Policy evaluation", 0, 0)
    assert seen["pictures"] == [True] * (3 * len(ODD_NAMES) + 2)
    assert [name for name in seen["names"]["decision"] if name != "reward"] == ODD_NAMES
    for section in ("values", "estimators", "scores", "curves", "coverage"):
        assert seen["names"][section] == ODD_NAMES
    assert ODD_NAMES[1] in seen["names"]["log"]
    assert seen["command"] == command
