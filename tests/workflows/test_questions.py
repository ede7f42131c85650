"""Metrics, segments, horizons and baselines, against dynamic programming."""

import html
import json
import shlex

import numpy as np
import pandas as pd
import pytest

import acme_ext
from acme_ext.cli.main import main
from acme_ext.errors import InputError, InputWarning

DISCOUNT, HOSTILE = 0.9, "<b>west</b>"
LEAVES = {"east": [0.3, 0.1], HOSTILE: [0.2, 0.2]}  # The chance of churning, by region and action.
COLUMNS = {"observation": "region", "reward": "profit", "terminated": "churned"}


def customers(count=3000, seed=0):
    """A week pays 10, less 2 for a gift. The export stops after eight weeks."""
    rng, rows = np.random.default_rng(seed), []
    ids, regions = np.arange(count), np.resize(list(LEAVES), count)
    for week in range(8):
        action = rng.integers(2, size=len(ids))
        churned = rng.random(len(ids)) < np.array([LEAVES[x][a] for x, a in zip(regions, action, strict=True)])
        row = {"episode": ids, "step": week, "region": regions, "action": np.array(["none", "gift"])[action]}
        rows.append(
            pd.DataFrame(row | {"action_prob": 0.5, "cost": 2 * action, "profit": 10 - 2 * action, "churned": churned})
        )
        ids, regions = ids[~churned], regions[~churned]
    return pd.concat(rows).sort_values(["episode", "step"], ignore_index=True)


def weeks(action, regions=LEAVES, horizon=500):
    return np.mean([sum((DISCOUNT * (1 - LEAVES[x][action])) ** t for t in range(horizon)) for x in regions])


@pytest.fixture(scope="module", params=["auto", "linear"])
def report(request):
    questions = {"metrics": ["cost", "churned"], "by": "region", "horizons": [1, 3], "baseline": "idle"}
    policies = {"gift": "always:gift", "idle": "always:none", "old": "logged"}
    return acme_ext.evaluate(
        customers(), policies, columns=COLUMNS, discount=DISCOUNT, estimator=request.param, **questions
    )


def test_each_question_has_its_true_answer(report):
    gift = report["gift"]
    churn = [np.mean([LEAVES[x][action] * weeks(action, [x]) for x in LEAVES]) for action in (1, 0)]
    cases = [
        (gift, 8 * weeks(1), 10 * weeks(0)),
        (gift.metrics["cost"], 2 * weeks(1), 0),
        (gift.metrics["churned"], *churn),
    ]
    cases += [(gift.segments[x], 8 * weeks(1, [x]), 10 * weeks(0, [x])) for x in LEAVES]
    cases += [(gift.horizons[h], 8 * weeks(1, horizon=h), 10 * weeks(0, horizon=h)) for h in (1, 3)]
    for answer, own, other in cases:
        assert answer.value == pytest.approx(own, rel=0.06)
        assert answer.difference.value == pytest.approx(own - other, abs=0.07 * own)
    assert [gift.segments[x].decision for x in LEAVES] == ["better", "worse"]
    assert (report["idle"].decision, report.baseline.value) == (None, report["idle"].value)
    assert report["old"].difference.value == report["old"].value - report["idle"].value


def test_shares_a_frame_and_a_notebook(report):
    assert report["gift"].action_shares == {"gift": 1, "none": 0}
    assert report.logged_action_shares == pytest.approx({"gift": 0.5, "none": 0.5}, abs=0.02)
    frame = report.to_frame().set_index(["policy", "question", "key"])
    assert frame.loc["gift", "metric", "cost"].difference_high == report["gift"].metrics["cost"].difference.interval[1]
    assert len(frame) == 3 * 7
    assert HOSTILE not in report._repr_html_() and html.escape(HOSTILE) in report._repr_html_()


def test_an_undecided_policy_gets_its_first_steps_and_a_number_of_episodes_that_settles_it():
    def answer(count, seed):
        log = customers(count, seed).query("region == 'east'")
        return acme_ext.evaluate(log, {"p": "always:gift"}, columns=COLUMNS, discount=DISCOUNT)["p"]

    found = next(
        each for seed in range(20) if (each := answer(200, seed)).decision == "cannot_tell" and each.episodes_needed
    )
    assert list(found.horizons) == [4]
    assert f"About {found.episodes_needed:,} more episodes" in found.next_step
    again = [answer(200 + 2 * found.episodes_needed, seed) for seed in range(20, 25)]
    assert sum(each.decision == "better" and each.episodes_needed == 0 for each in again) >= 3


def test_the_command_line_the_page_and_its_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    customers(600).to_csv("log.csv", index=False)
    words = ["evaluate", "--data=log.csv", "--policy=always:gift", "--discount=0.9", "--out=run"]
    words += [f"--columns={role}={name}" for role, name in COLUMNS.items()]
    assert main(words) == main([*words, "--metrics=cost,churned", "--by=region", "--horizons=2,4"]) == 0
    assert "metric cost" in capsys.readouterr().out
    results = (tmp_path / "run/results.json").read_text()
    assert list(json.loads(results)["policies"][0]["horizons"]) == ["2", "4"]
    page = (tmp_path / "run/report.html").read_text()
    order = [
        "<bdi>profit</bdi>",
        "What each policy does",
        "Guardrails",
        "For whom",
        "How soon",
        "<details>",
        "Estimators",
    ]
    assert sorted(order, key=page.index) == order
    assert HOSTILE not in page
    command = html.unescape(page.split("<pre>")[1].split("</pre>")[0]).replace("\\\n", "")
    assert main(shlex.split(command)[1:]) == 0
    assert (tmp_path / "run/results.json").read_text() == results


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["region"]}, "holds text"),
        ({"metrics": ["gaps"]}, "blank or infinite in"),
        ({"metrics": ["costs"]}, "'costs', which the log lacks"),
        ({"by": "name"}, "at most 20"),
        ({"horizons": [0]}, "horizons"),
        ({"baseline": "idle"}, "the policies are"),
    ],
)
def test_a_bad_question_is_refused(options, message):
    log = customers(100).assign(
        gaps=lambda log: log.cost.where(log.cost > 0), name=lambda log: "c" + log.episode.astype(str)
    )
    with pytest.raises(InputError, match=message):
        acme_ext.evaluate(log, "uniform", columns=COLUMNS, **options)


def test_a_tiny_segment_is_warned_of_and_an_outcome_makes_no_segments():
    table = customers(200)
    table["size"] = np.where(table.episode == 0, "rare", "usual")
    with pytest.warns(InputWarning, match="segment rare: poor_coverage"):
        report = acme_ext.evaluate(table, "always:gift", columns=COLUMNS, discount=0.9, by="size")
    assert "poor_coverage" in next(line for line in str(report).splitlines() if "segment rare" in line)
    with pytest.raises(InputError, match="known before the first action"):
        acme_ext.evaluate(table, "always:gift", columns=COLUMNS, by="churned")


def test_a_metric_of_yes_and_no_and_a_saved_logs_feature_give_what_the_plain_table_does(tmp_path):
    table, call = customers(300), {"policies": {"p": "always:gift"}, "discount": DISCOUNT}
    plain = acme_ext.evaluate(table, **call, columns=COLUMNS, metrics=["churned"], by="region")["p"]
    worded = table.assign(churned=np.where(table.churned, "Yes", "no"))
    assert acme_ext.evaluate(worded, **call, columns=COLUMNS, metrics=["churned"])["p"].metrics == plain.metrics
    acme_ext.load_dataset(table, columns=COLUMNS).save(tmp_path / "log.parquet")
    assert acme_ext.evaluate(tmp_path / "log.parquet", **call, by="region")["p"].segments == plain.segments
    with pytest.raises(InputError, match="saved without the column 'cost'.*--columns=extra=cost"):
        acme_ext.evaluate(tmp_path / "log.parquet", **call, metrics=["cost"])
